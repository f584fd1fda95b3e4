"""The tables of results, as text cells that every format shares."""

from collections.abc import Sequence

from ..gate.decision import Decision, Result
from ..gate.rule import Status
from . import figures
from .advice import status_tone
from .changes import gain, likely_direction
from .figures import NONE, about, percent, points
from .layout import Column, Tone
from .stopping import has_figures, is_left_open, mark

Table = tuple[list[Column], list[list[str]], list[Tone]]


def listed_results(decision: Decision) -> list[Result]:
    """Categories that stop the release first, then regressed, then blocking ones; then pools."""
    ordered = sorted(
        decision.categories,
        key=lambda r: (status_tone(r) != "bad", not r.shown, not r.settings.blocking, gain(r)),
    )
    pools = [decision.overall] if decision.overall else []
    return [*ordered, *pools, *[decision.total] * decision.total_says_more]


def status_word(decision: Decision, result: Result) -> str:
    """The total's status matters only as a warning that it regressed."""
    if result is decision.total and result.status is not Status.REGRESSED:
        return ""
    if is_left_open(result):
        return "stopped early"
    if result.status is not Status.UNDERPOWERED:
        word = result.status.value
        word = word.upper() if status_tone(result) in ("bad", "warning") else word
    elif direction := likely_direction(result):
        word = "likely better" if direction > 0 else "LIKELY WORSE"
    elif abs(gain(result)) > result.settings.margin and has_figures(decision, result):
        word = f"{'up' if gain(result) > 0 else 'down'}, may be noise"
    else:
        word = "no clear change"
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
        Column("allowed", spare=4),
        Column("broke/fixed", spare=3),
        Column("status", numeric=False),
    ]
    rows = [
        [
            result.name,
            f"{result.paired:,}",
            *_rates(decision, result),
            _allowed(decision, result),
            f"{result.broken:,}/{result.fixed:,}" if result.paired else NONE,
            status_word(decision, result),
        ]
        for result in results
    ]
    return columns, rows, [row_tone(decision, result) for result in results]


def _rates(decision: Decision, result: Result) -> tuple[str, str, str]:
    before, after = result.baseline_rate, result.candidate_rate
    if before is None or after is None or not has_figures(decision, result):
        return percent(before), NONE, NONE
    was, now = figures.percents_apart(before, after)
    return was, mark(result) + now, mark(result) + points(result.change, signed=True)


def has_margin(decision: Decision, result: Result) -> bool:
    """Whether a margin bears on the status that the row shows."""
    return result.shown if result is decision.total else result.settings.rule != "must_pass"


def _allowed(decision: Decision, result: Result) -> str:
    return points(-result.settings.margin) if has_margin(decision, result) else NONE


def statistics_table(decision: Decision, results: Sequence[Result]) -> Table:
    """What a statistician checks."""
    cells = {
        Column("category", numeric=False): [result.name for result in results],
        Column("severity", numeric=False): [
            "" if result is decision.total else result.settings.severity for result in results
        ],
        Column(f"{decision.policy.confidence * 100:g}% interval"): [
            figures.interval(result.interval) for result in results
        ],
        Column("adj. p"): [
            NONE
            if not result.paired or result.status is Status.IMPROVED
            else mark(result) + figures.p_value(result.p_adjusted)
            for result in results
        ],
        Column("detects"): [points(result.detectable_drop) for result in results],
        Column("needs"): [about(r.cases_needed) if r.cases_needed else NONE for r in results],
    }
    if any(result.noise_floor is not None for result in results):
        cells[Column("noise")] = [
            NONE if r.noise_floor is None else f"+/-{points(r.noise_floor)}" for r in results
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
            result.name,
            change.name,
            *figures.numbers_apart(change.baseline, change.candidate),
            "{} [{}, {}]".format(
                *(figures.number(value, signed=True) for value in (change.change, *change.interval))
            ),
        ]
        for result in listed_results(decision)
        for change in result.numbers
    ]
    return columns, rows, []
