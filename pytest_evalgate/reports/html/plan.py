"""A plan's page."""

from typing import NamedTuple

from ...analysis.planning import CategoryPlan, Plan
from .. import plan as words
from ..figures import categories, counted, points
from .page import render
from .plots import Axis

MOST_CURVES_IN_VIEW = 12


class Curve(NamedTuple):
    member: CategoryPlan
    axis: Axis
    line: str  # SVG points, in a box of 100 by 100
    caption: str


def page(plan: Plan) -> bytes:
    curves = [_curve(member) for member in words.listed_members(plan) if member.curve]
    return render(
        "plan.html",
        assets=["plan.css"],
        headline=words.headline(plan),
        facts=[
            categories(plan.copies * len(plan.categories)),
            f"{counted(plan.calls, 'call')} a run",
        ],
        in_view=curves[:MOST_CURVES_IN_VIEW],
        folded=curves[MOST_CURVES_IN_VIEW:],
        notes=words.notes(plan),
        sizes=words.size_table(plan)[:2],  # a tone would mark only the last column
        costs=words.cost_table(plan),
        chances=words.chance_table(plan),
        words=words,
    )


def _curve(member: CategoryPlan) -> Curve:
    axis = Axis.covering(0, member.curve[-1][0], lambda drop: f"{drop * 100:g}")
    line = " ".join(
        f"{axis.place(drop).rstrip('%')},{100 * (1 - chance):.1f}" for drop, chance in member.curve
    )
    sees = f"sees {points(member.detectable_drop)}" if member.detectable_drop else "sees no drop"
    cases, margin = counted(member.design.cases, "case"), points(member.settings.margin)
    return Curve(member, axis, line, f"{cases}; margin {margin}; {sees}")
