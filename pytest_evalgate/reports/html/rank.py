"""A ranking's page."""

from ...analysis.ranking import Ranking
from .. import rank
from ..figures import counted
from ..layout import Column
from ..study import measure_name, unit_words
from .page import render
from .plots import IntervalRow, change_axis

_TERMS = (
    ("worse/better", "How many cases got worse than in the baseline, and how many got better."),
    ("adj. p", "The chance that noise alone would give one of so many variants such a gain."),
    ("the gate", "What the gate would do with this variant, over every category and metric."),
)


def page(ranking: Ranking) -> bytes:
    measure = ranking.measure
    luck = -ranking.selection_bias if measure.lower_is_better else ranking.selection_bias
    rows = [
        IntervalRow(
            variant.name,
            variant.change,
            variant.interval,
            (change.strip(), rank.gate_cell(variant)),
            tone=rank.tone_of(ranking, variant),
            limit=luck if len(ranking.variants) > 1 else None,
            lower_is_better=measure.lower_is_better,
        )
        for variant, change in zip(ranking.variants, rank.change_cells(ranking), strict=True)
    ]
    return render(
        "rank.html",
        assets=["study.css"],
        headline=rank.headline(ranking),
        facts=[
            rank.runs_line(ranking),
            counted(len(rows), "variant"),
            counted(ranking.cases, "case"),
        ],
        axis=change_axis(rows, in_points=measure.kind == "check"),
        axis_title=f"change in {measure_name(measure)}, {unit_words(measure)}",
        columns=[
            Column(title, numeric=False) for title in (rank.interval_title(ranking), "the gate")
        ],
        rows=rows,
        notes=rank.notes(ranking),
        figures=rank.rank_table(ranking),
        terms=_TERMS,
    )
