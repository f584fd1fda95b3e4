"""The page of an A/A test."""

from ...analysis.noise import CategoryNoise, Noise
from ...stats.intervals import Interval
from .. import noise as words
from ..figures import categories, counted, percent, points, shortened
from ..layout import Column
from .page import render
from .plots import Axis, IntervalRow, rate_label

MOST_LISTED = 5000  # in all; the JSON report has every one


def page(noise: Noise) -> bytes:
    rows = [_row(category) for category in words.listed_rows(noise)]
    rates = [rate for row in rows for rate in (row.value or 0.0, *(row.interval or ()))]
    shaky = [category for category in words.noisiest_first(noise) if category.unstable]
    most = None if len(noise.total.unstable) <= MOST_LISTED else MOST_LISTED // len(shaky) + 1
    return render(
        "noise.html",
        assets=["study.css"],
        headline=words.headline(noise),
        facts=[
            counted(noise.runs, "run"),
            f"{counted(noise.total.cases, 'case')} in {categories(len(noise.categories))}",
        ],
        axis=Axis.covering(min(min(rates), 0.98), max(rates), rate_label),
        columns=[Column("passed"), Column("gap"), Column("flips")],
        rows=rows,
        notes=words.notes(noise),
        unstable=[(category, category.unstable[:most]) for category in shaky],
        shortened=shortened,
        figures=words.noise_table(noise),
        doubling=words.doubling_table(noise),
    )


def _row(category: CategoryNoise) -> IntervalRow:
    rates = category.run_rates
    cells = percent(category.rate), points(category.gap), percent(category.flip_rate)
    spread = Interval(min(rates), max(rates)) if rates else None
    return IntervalRow(category.name, category.rate, spread, cells)
