"""The tables of results, as text cells that every format shares."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from operator import attrgetter

from ..gate.decision import Decision, Result
from ..gate.metrics import Measure
from ..gate.status import Status
from . import figures
from .advice import status_tone
from .changes import (
    amount,
    broke_and_fixed,
    gain,
    is_estimate,
    is_score,
    likely_direction,
    own_results,
    values,
    worst_first,
)
from .figures import NONE, about, categories
from .layout import Column, Tone
from .stopping import has_figures, is_left_open, mark

Table = tuple[list[Column], list[list[str]], list[Tone]]


_MOST_QUIET_ROWS = 2  # of one metric


def by_measure(decision: Decision) -> dict[Measure, list[Result]]:
    """The pass rates and then each metric: what stops the release first, and the pools last."""

    def place(r: Result) -> tuple[object, ...]:
        urgency = status_tone(r) != "bad", not r.shown, not r.settings.blocking
        return r.is_pool, *urgency, *worst_first(r)

    groups: dict[Measure, list[Result]] = {}
    for result in decision.gated:
        groups.setdefault(result.measure, []).append(result)
    groups = {measure: sorted(results, key=place) for measure, results in groups.items()}
    if decision.total_says_more:
        groups.setdefault(decision.total.measure, []).append(decision.total)
    return groups


def listed_results(decision: Decision) -> list[Result]:
    return [result for results in by_measure(decision).values() for result in results]


def brief_results(decision: Decision) -> list[Result]:
    """As `listed_results`, but one row stands for the categories in which a metric is quiet."""
    found = []
    for measure, results in by_measure(decision).items():
        quiet = [r for r in results if status_tone(r) == "plain" and r.paired and not r.is_pool]
        if not measure.name or len(quiet) <= _MOST_QUIET_ROWS:
            found += results
            continue
        folded = {result.name for result in quiet}
        found += (result for result in results if result.name not in folded)
        found += [] if results[-1].is_pool else [_together(quiet)]
    return found


def _together(results: list[Result]) -> Result:
    """A row for a metric that has no pool. No test stands behind it."""
    cases = sum(result.paired for result in results)
    before, after, margin = (
        sum(float(figure(result) or 0) * result.paired for result in results) / cases
        for figure in map(attrgetter, ("baseline_rate", "candidate_rate", "settings.margin"))
    )
    first, held = results[0], all(result.status is Status.PASS for result in results)
    return replace(
        first,
        name=f"{first.metric}, {categories(len(results))}",
        settings=replace(first.settings, margin=Fraction(margin)),
        status=Status.PASS if held else Status.UNDERPOWERED,
        paired=cases,
        baseline_rate=before,
        candidate_rate=after,
        change=after - before,
        interval=None,
        lost=sum(result.lost for result in results),
        gained=sum(result.gained for result in results),
        stop=None,
    )


def status_word(decision: Decision, result: Result) -> str:
    """The total's status matters only as a warning that it regressed."""
    if result is decision.total and result.status is not Status.REGRESSED:
        return ""
    unknown = is_estimate(result) and not has_figures(decision, result)
    if is_left_open(result) or (unknown and result.status is Status.UNDERPOWERED):
        return "stopped early"
    if result.status is not Status.UNDERPOWERED:
        word = result.status.value
        word = word.upper() if status_tone(result) in ("bad", "warning") else word
    elif direction := likely_direction(result):
        word = "likely better" if direction > 0 else "LIKELY WORSE"
    elif status_tone(result) == "warning":
        word = "CASES BROKE"
    elif abs(gain(result)) > result.settings.margin:
        word = f"{'up' if (result.change or 0) > 0 else 'down'}, may be noise"
    else:
        word = "no clear change" if result.broken or result.fixed else "no change"
    return f"{word.partition(',')[0]}, accepted" if result.accepted else word


def row_tone(decision: Decision, result: Result) -> Tone:
    return status_tone(result) if status_word(decision, result) else "plain"


def summary_table(decision: Decision, results: Sequence[Result]) -> Table:
    """What every reader needs. It fits 100 columns."""
    columns = [
        Column("category", numeric=False),
        Column("cases", spare=2),
        Column("baseline", spare=1),
        Column("now"),
        Column("change"),
        Column("margin", spare=4),
        Column("broke/fixed", spare=3),
        Column("status", numeric=False),
    ]
    rows = [
        [
            result.name,
            f"{result.paired:,}",
            *_rates(decision, result),
            amount(result, allowed_change(decision, result), signed=True),
            "{:,}/{:,}".format(*broke_and_fixed(result))
            if result.paired and not is_score(result)
            else NONE,
            status_word(decision, result),
        ]
        for result in results
    ]
    return columns, rows, [row_tone(decision, result) for result in results]


def _rates(decision: Decision, result: Result) -> tuple[str, str, str]:
    before, after = result.baseline_rate, result.candidate_rate
    if before is None or after is None or not has_figures(decision, result):
        # A new category has only the level that its floor or ceiling was held against.
        was, now = (NONE if v is None else values(result, v, v)[0] for v in (before, result.level))
        return was, now, NONE
    was, now = values(result, before, after)
    return was, mark(result) + now, mark(result) + amount(result, result.change, signed=True)


def allowed_change(decision: Decision, result: Result) -> float | None:
    """The margin with its sign, or None where no margin bears on the row's status."""
    applies = result.shown if result is decision.total else result.rule.has_margin
    if not (applies and result.baseline_cases):
        return None
    return float(result.settings.margin) * (1 if result.measure.lower_is_better else -1)


def _interval(result: Result) -> str:
    ends = [amount(result, end, signed=True) for end in result.interval or ()]
    return f"[{', '.join(ends)}]" if ends else NONE


def statistics_table(decision: Decision, results: Sequence[Result]) -> Table:
    """What a statistician checks."""
    cells = {
        Column("category", numeric=False): [result.name for result in results],
        Column("severity", numeric=False): [
            "" if result is decision.total else result.settings.severity for result in results
        ],
        Column(f"{decision.policy.confidence * 100:g}% interval"): list(map(_interval, results)),
        Column("adj. p"): [
            NONE
            if not result.paired or result.status is Status.IMPROVED
            else mark(result) + figures.p_value(result.p_adjusted)
            for result in results
        ],
        Column("detects"): [amount(result, result.detectable_drop) for result in results],
        Column("needs"): [about(r.cases_needed) if r.cases_needed else NONE for r in results],
    }
    if any(result.noise_floor is not None for result in results):
        cells[Column("noise")] = [
            NONE if r.noise_floor is None else f"+/-{amount(r, r.noise_floor)}" for r in results
        ]
    if any(0 < (result.clusters or 0) < result.paired for result in results):
        cells[Column("design effect")] = [
            f"{result.design_effect:.2f}" if result.clusters else NONE for result in results
        ]
    return list(cells), [list(row) for row in zip(*cells.values(), strict=True)], []


def numbers_table(decision: Decision) -> Table:
    """The means of recorded numbers that the policy doesn't name."""
    columns = [
        Column("category", numeric=False),
        Column("recorded", numeric=False),
        Column("baseline", spare=2),
        Column("now", spare=1),
        Column(figures.change_title(decision.policy.confidence), numeric=False),
    ]
    rows = [
        [
            result.category,
            change.name,
            *figures.numbers_apart(change.baseline, change.candidate),
            "{} [{}, {}]".format(
                *(figures.number(value, signed=True) for value in (change.change, *change.interval))
            ),
        ]
        for result in own_results(decision)
        for change in result.numbers
    ]
    return columns, rows, []
