"""The changed cases, as data for the page's script, which draws only those in view."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ...gate.decision import CaseChange, Decision
from ...runs.records import Detail
from ..advice import case_summary, rerun_command
from ..documents import broken_word, recorded_text, results_with_cases
from ..figures import printable, shortened

MOST_CHARACTERS = 30_000_000  # of inputs, messages and recorded text, so that the page opens
_SHORTEST_CUT = 40


class Side(msgspec.Struct, omit_defaults=True, gc=False):
    message: str = ""
    recorded: tuple[tuple[str, str], ...] = ()


class Case(msgspec.Struct, omit_defaults=True, gc=False):
    key: str
    summary: str = ""
    input: str = ""
    rerun: str = ""
    baseline: Side | None = None
    candidate: Side | None = None
    unpaired: bool = False


class Group(msgspec.Struct):
    category: str
    kind: str
    cases: list[Case]


class CaseList(NamedTuple):
    groups: list[Group]
    cut_at: int | None  # the characters kept of each text, where all wouldn't fit


def case_list(decision: Decision) -> CaseList:
    """Every broken case, then every fixed one, in the order of the table."""
    results = results_with_cases(decision)
    found = [(result.name, broken_word(result), result.broken_cases) for result in results]
    found += [(result.name, "fixed", result.fixed_cases) for result in results]
    lengths = [len(text) for *_, cases in found for case in cases for text in _texts(case)]
    longest = limit = max(lengths, default=0)
    while limit > _SHORTEST_CUT and sum(min(n, limit) for n in lengths) > MOST_CHARACTERS:
        limit = max(limit * 2 // 3, _SHORTEST_CUT)
    groups = [
        Group(printable(name), kind, [_case(case, limit) for case in cases])
        for name, kind, cases in found
        if cases
    ]
    return CaseList(groups, limit if limit < longest else None)


def _input(case: CaseChange) -> str:
    return next((d.input for d in (case.detail, case.baseline_detail) if d and d.input), "")


def _texts(case: CaseChange) -> Iterator[str]:
    yield _input(case)
    for detail in filter(None, (case.detail, case.baseline_detail)):
        yield detail.message
        yield from map(recorded_text, detail.recorded.values())


def _case(case: CaseChange, limit: int) -> Case:
    return Case(
        key=printable(case.key),
        summary=case_summary(case),
        input=_shown(_input(case), limit),
        rerun=printable(rerun_command(case)),
        baseline=_side(case.baseline_detail, limit),
        candidate=_side(case.detail, limit),
        unpaired=not case.baseline_samples,
    )


def _side(detail: Detail | None, limit: int) -> Side | None:
    if detail is None:
        return None
    recorded = tuple(
        (printable(name), _shown(recorded_text(value), limit))
        for name, value in detail.recorded.items()
    )
    return Side(_shown(detail.message, limit), recorded)


def _shown(text: str, limit: int) -> str:
    return printable(shortened(text, limit).replace("\r\n", "\n"), keep="\n\t")
