"""The page of an A/A test."""

from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.noise import CategoryNoise, Noise
from ...gate.metrics import Measure
from ...stats.intervals import Interval
from .. import noise as words
from ..figures import categories, counted, shortened
from ..layout import Column
from ..study import Table, amount_cell, level_cell, measure_title, named_runs
from .page import render
from .plots import Axis, IntervalRow, rate_label

MOST_LISTED = 5000  # in all; the JSON report has every one


class Section(NamedTuple):
    """All that the page says about one measure."""

    title: str
    axis: Axis
    columns: list[Column]
    rows: list[IntervalRow]
    split: Table
    details: list[Table]


def page(noise: Noise) -> bytes:
    shaky = words.unstable_rows(noise)
    listed = sum(len(row.unstable) for row in shaky)
    most = None if listed <= MOST_LISTED else MOST_LISTED // len(shaky) + 1
    return render(
        "noise.html",
        assets=["study.css"],
        headline=words.headline(noise),
        facts=[
            named_runs(noise.runs),
            f"{counted(noise.total.cases, 'case')} in {categories(len(noise.categories))}",
        ],
        sections=[_section(noise, *group) for group in words.by_measure(noise).items()],
        notes=words.notes(noise),
        unstable=[(row, row.unstable[:most]) for row in shaky],
        shortened=shortened,
    )


def _section(noise: Noise, measure: Measure, rows: Sequence[CategoryNoise]) -> Section:
    seen = [rate for row in rows for rate in (row.rate, *row.run_rates)]
    if measure.kind == "check":
        axis = Axis.covering(min(*seen, 0.98), max(seen), rate_label)
    else:
        least_span = 0.02 * max(map(abs, seen)) or 1
        axis = Axis.covering(min(seen), max(seen), "{:,g}".format, least_span)
    titles = "mean" if measure.name else "passed", "widest gap", words.moved_title(measure)
    return Section(
        measure_title(measure),
        axis,
        list(map(Column, titles)),
        list(map(_row, rows)),
        words.split_table(noise, measure, rows),
        [words.noise_table(measure, rows), words.doubling_table(measure, rows)],
    )


def _row(row: CategoryNoise) -> IntervalRow:
    rates, measure = row.run_rates, row.measure
    cells = level_cell(measure, row.rate), amount_cell(measure, row.gap), words.moved_cell(row)
    return IntervalRow(
        row.category, row.rate, Interval(min(rates), max(rates)) if rates else None, cells
    )
