"""The table of categories, as text cells that every format shares."""

from ..gate.decision import Decision, Result
from ..gate.rule import Status
from . import figures
from .advice import status_tone, status_word
from .figures import NONE, percent, points
from .layout import Column, Tone
from .stopping import mark


def listed_results(decision: Decision) -> list[Result]:
    """Categories that stop the release first, then regressed, then blocking ones; then pools."""
    ordered = sorted(
        decision.categories,
        key=lambda r: (
            status_tone(r) != "bad",
            not r.shown,
            not r.settings.blocking,
            r.change or 0,
        ),
    )
    return [*ordered, *([decision.overall] if decision.overall else []), decision.total]


def summary_table(decision: Decision) -> tuple[list[Column], list[list[str]], list[Tone]]:
    results = listed_results(decision)
    changes = [mark(result) + points(result.change, signed=True) for result in results]
    pad = max(map(len, changes))
    is_total = [result is decision.total for result in results]
    # The total's status matters only as a warning that it regressed.
    quiet = [t and r.status is not Status.REGRESSED for r, t in zip(results, is_total, strict=True)]
    cells: dict[Column, list[str]] = {
        Column("category", numeric=False): [result.name for result in results],
        Column("severity", numeric=False, spare=7): [
            "" if total else result.settings.severity
            for result, total in zip(results, is_total, strict=True)
        ],
        Column("cases", spare=2): [f"{result.paired:,}" for result in results],
        Column("baseline", spare=5): [percent(result.baseline_rate) for result in results],
        Column("now", spare=4): [
            mark(result) + percent(result.candidate_rate) for result in results
        ],
        Column(figures.change_title(decision.policy.confidence), numeric=False): [
            f"{change:>{pad}} {figures.interval(result.interval) if result.interval else ''}"
            for change, result in zip(changes, results, strict=True)
        ],
    }
    if any(result.noise_floor is not None for result in results):
        cells[Column("noise", spare=8)] = [
            NONE if r.noise_floor is None else f"+/-{points(r.noise_floor)}" for r in results
        ]
    cells[Column("broke/fixed", spare=3)] = [f"{r.broken:,}/{r.fixed:,}" for r in results]
    if any(0 < (result.clusters or 0) < result.paired for result in results):
        cells[Column("design effect", spare=9)] = [
            f"{result.design_effect:.2f}" if result.clusters else NONE for result in results
        ]
    cells[Column("adj. p", spare=6)] = [
        NONE
        if not r.paired or r.status is Status.IMPROVED
        else mark(r) + figures.p_value(r.p_adjusted)
        for r in results
    ]
    cells[Column("status", numeric=False)] = [
        "" if silent else status_word(result) for result, silent in zip(results, quiet, strict=True)
    ]
    tones: list[Tone] = [
        "plain" if silent or result.status is Status.UNDERPOWERED else status_tone(result)
        for result, silent in zip(results, quiet, strict=True)
    ]
    return list(cells), [list(row) for row in zip(*cells.values(), strict=True)], tones


def numbers_table(decision: Decision) -> tuple[list[Column], list[list[str]]]:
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
            figures.number(change.baseline),
            figures.number(change.candidate),
            "{} [{}, {}]".format(
                *(figures.number(value, signed=True) for value in (change.change, *change.interval))
            ),
        ]
        for result in listed_results(decision)
        for change in result.numbers
    ]
    return columns, rows
