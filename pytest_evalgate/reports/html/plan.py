"""A plan's page."""

from typing import NamedTuple

from ...analysis.planning import Plan
from .. import plan as words
from .. import plan_tables as tables
from ..figures import categories, counted
from ..study import Table, unit_words
from .page import render
from .plots import Axis

MOST_CURVES_IN_VIEW = 12
_TERMS = {
    "repeats": "The answers to each case in a run. In 3 vs 1, the baseline has 3.",
    "flips": "The share of cases that pass in one run and fail in another, with nothing changed.",
    "noise": "How far a case's value typically moves between two runs (the standard deviation).",
    "design effect": "How many of these related cases are worth one independent case.",
    "margin": "How far the policy lets a result get worse.",
    "detects": "The smallest change for the worse that today's cases reliably reveal.",
    "needs cases": "The cases that it takes to detect a change the size of the margin.",
    "or repeats": "The repeats that would do the same with today's cases.",
}


class Curve(NamedTuple):
    test: tables.Test
    axis: Axis
    line: str  # SVG points, in a box of 100 by 100
    caption: str


class Section(NamedTuple):
    """All that the page says about one measure."""

    axis_title: str
    curves: list[Curve]
    sizes: Table
    others: list[Table]


def page(plan: Plan) -> bytes:
    sections = [
        Section(
            f"true {'rise' if measure.lower_is_better else 'drop'}, {unit_words(measure)}",
            [_curve(test) for test in tests if test.curve],
            tables.size_table(measure, tests),
            [tables.chance_table(measure, tests), tables.cost_table(measure, tests)],
        )
        for measure, tests in tables.by_measure(plan).items()
    ]
    titles = {column.title for section in sections for column in section.sizes.columns}
    return render(
        "plan.html",
        assets=["study.css", "plan.css"],
        headline=words.headline(plan),
        facts=[
            words.runs_line(plan),
            categories(plan.copies * len(plan.calls_by_category)),
            f"{counted(plan.calls, 'call')} a run",
        ],
        notes=words.notes(plan),
        sections=sections,
        terms=[(term, meaning) for term, meaning in _TERMS.items() if term in titles],
        most_in_view=MOST_CURVES_IN_VIEW,
        retests=tables.retest_table(plan),
        limits=tables.limit_table(plan),
        alarm_word=tables.alarm_word,
    )


def _curve(test: tables.Test) -> Curve:
    scale = 100 if test.measure.kind == "check" else 1
    axis = Axis.covering(0, test.curve[-1][0], lambda drop: f"{drop * scale:g}", least_span=0)
    line = " ".join(
        f"{axis.place(drop).rstrip('%')},{100 * (1 - chance):.1f}" for drop, chance in test.curve
    )
    return Curve(test, axis, line, f"{counted(test.design.cases, 'case')} {words.reach(test)}.")
