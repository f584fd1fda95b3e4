"""A ranking's page."""

from ...analysis.ranking import Ranking
from .. import rank
from ..figures import counted, p_value, percent
from ..layout import Column
from .page import render
from .plots import IntervalRow, change_axis


def page(ranking: Ranking) -> bytes:
    luck = ranking.selection_bias if len(ranking.variants) > 1 else None
    rows = [
        IntervalRow(
            variant.name,
            variant.change,
            variant.interval,
            (rank.change_cell(variant), p_value(variant.p_adjusted)),
            tone=rank.tone_of(ranking, variant),
            limit=luck,
        )
        for variant in ranking.variants
    ]
    return render(
        "rank.html",
        assets=["study.css"],
        headline=rank.headline(ranking),
        facts=[
            counted(len(rows), "variant"),
            counted(ranking.cases, "case"),
            f"baseline {percent(ranking.baseline_rate)}",
        ],
        axis=change_axis(rows),
        columns=[Column(rank.interval_title(ranking), numeric=False), Column("adj. p")],
        rows=rows,
        notes=rank.notes(ranking),
        figures=rank.rank_table(ranking),
    )
