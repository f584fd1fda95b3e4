"""A plan's tables."""

from collections.abc import Sequence
from typing import Any

from ..analysis.planned_test import MARGINS, PlannedTest
from ..analysis.planning import Plan
from ..gate.metrics import Measure
from .figures import NONE, about, number, percent
from .layout import Column
from .study import Table, amount_cell, level_cell, measure_name, measure_title, unit_words

Test = PlannedTest[Any]


def by_measure(plan: Plan) -> dict[Measure, list[Test]]:
    """Each measure's tests: the blocking categories, the advisory ones, and then the pool."""
    groups: dict[Measure, list[Test]] = {test.measure: [] for test in plan.members}
    for test in sorted(plan.members, key=lambda t: (t.is_pool, not t.settings.blocking, t.name)):
        groups[test.measure].append(test)
    return groups


def is_too_small(test: Test) -> bool:
    return test.rule.needs_power and not test.detects_margin


def chance(share: float) -> str:
    if share < 0.0005:
        return "<0.1%"
    return ">99%" if share > 0.995 else f"{share:.1%}" if share < 0.095 else f"{share:.0%}"


def alarm_word(test: Test) -> str:
    return "a block" if test.settings.blocking else "a warning"


def noise_cell(test: Test) -> str:
    """A check's flip rate, or the standard deviation of a score's change between two runs."""
    design = test.design
    return percent(design.flip_rate) if test.measure.kind == "check" else number(design.deviation)


def calls_cell(calls: float) -> str:
    return "under 1" if calls < 0.95 else f"{calls:,.0f}"


def _repeats(test: Test) -> str:
    before, after = test.design.baseline_repeats, test.design.repeats
    return f"{after:,}" if before == after else f"{before:,} vs {after:,}"


def size_table(measure: Measure, tests: Sequence[Test]) -> Table:
    def amounts(values: Sequence[Any]) -> list[str]:
        shown = (v if t.rule.has_margin else None for t, v in zip(tests, values, strict=True))
        return [amount_cell(measure, value) for value in shown]

    columns = {
        Column("category", numeric=False): [test.category for test in tests],
        Column("cases", spare=1): [f"{test.design.cases:,}" for test in tests],
        Column("repeats", spare=5): [_repeats(test) for test in tests],
        Column("flips" if measure.kind == "check" else "noise", spare=4): [
            noise_cell(test) + "?" * (test.noise_source == "assumed") for test in tests
        ],
    }
    if any(test.design.clusters for test in tests):
        columns[Column("design effect", spare=6)] = [
            f"{test.design.design_effect:.2f}" if test.design.clusters else NONE for test in tests
        ]
    columns |= {
        Column("margin", spare=2): amounts([test.settings.margin for test in tests]),
        Column("detects"): amounts([test.detectable_drop for test in tests]),
        Column("needs cases"): [about(t.cases_needed) if t.cases_needed else NONE for t in tests],
        Column("or repeats", spare=3): [str(test.repeats_needed or NONE) for test in tests],
    }
    title = f"{measure_title(measure)}, with changes {unit_words(measure)}"
    return Table.of(title, columns, ["warning" if is_too_small(t) else "plain" for t in tests])


def chance_table(measure: Measure, tests: Sequence[Test]) -> Table:
    tests = [test for test in tests if test.chances]
    columns = {
        Column("category", numeric=False): [test.category for test in tests],
        Column("result", numeric=False): [alarm_word(test) for test in tests],
    }
    for index, times in enumerate(MARGINS):
        title = {0.0: "no change", 1.0: "1 margin"}.get(times, f"{times:g} margins")
        columns[Column(title, spare=2 * (times == 1.5))] = [
            chance(test.chances[index]) if index < len(test.chances) else NONE for test in tests
        ]
    title = f"The chance of each result, by how far {measure_name(measure)} truly gets worse"
    return Table.of(title, columns)


def retest_table(plan: Plan) -> Table:
    found = [(test, test.retests) for test in plan.members if test.retests]
    columns = {
        Column("category", numeric=False): [test.name for test, _ in found],
        Column("in use", numeric=False): ["yes" if t.rule.retests else "no" for t, _ in found],
        Column("baseline repeats"): [f"{each.baseline_repeats:,}" for _, each in found],
        Column("protects cases", spare=1): [f"{each.protected:,.0f}" for _, each in found],
        Column("extra calls a run"): [calls_cell(each.calls) for _, each in found],
    }
    title = "`rule: no_new_failures` blocks when even one reliable case breaks. It would take about"
    return Table.of(title, columns)


def limit_table(plan: Plan) -> Table:
    found = [(test, *limit) for test in plan.members for limit in test.limit_chances.items()]
    columns = {
        Column("category", numeric=False): [test.name for test, _, _ in found],
        Column("today"): [level_cell(test.measure, test.rate) for test, _, _ in found],
        Column("limit", numeric=False): [
            f"{name} {level_cell(test.measure, float(getattr(test.settings, name)))}"
            for test, name, _ in found
        ],
        Column("causes", numeric=False, spare=1): [alarm_word(test) for test, _, _ in found],
        Column("chance"): [chance(crossed) for _, _, crossed in found],
    }
    return Table.of("How often noise alone crosses a floor or a ceiling", columns)


def costs(test: Test) -> dict[str, float | None]:
    design = test.design
    return {
        "today": test.cost(design.cases, design.repeats),
        "with_cases": test.cost(test.cases_needed, design.repeats),
        "with_repeats": test.cost(design.cases, test.repeats_needed),
    }


def cost_table(measure: Measure, tests: Sequence[Test]) -> Table:
    rows = [
        [test.category, *(NONE if cost is None else number(cost) for cost in costs(test).values())]
        for test in tests
        if test.sample_cost is not None
    ]
    titles = ("today", "with those cases", "with those repeats")
    title = f"The recorded cost of one run, at the sizes that {measure_name(measure)} needs"
    return Table(title, [Column("category", numeric=False), *map(Column, titles)], rows, [])
