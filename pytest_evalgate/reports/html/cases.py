"""The changed cases, as data for the page's script, which draws only those in view."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from ...files.secrets import masker
from ...gate.decision import CaseChange, Decision
from ...runs.records import Detail
from ..cases import case_summary, new_failures, rerun_command, worse_cases
from ..documents import behind_alarms
from ..figures import number, printable, shortened
from ..summary import listed_results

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
    blocks: bool  # so it is always printed
    cases: list[Case]


class PageCases(NamedTuple):
    groups: list[Group]
    cut_at: int | None  # the characters kept of each text, where all wouldn't fit


def case_list(decision: Decision) -> PageCases:
    """The cases behind an alarm, then new failures, other broken cases and fixed ones."""
    results, alarming = listed_results(decision), behind_alarms(decision)
    names = {result.name for result in alarming}
    others = [result for result in results if result.name not in names]
    lists = [*map(worse_cases, alarming), *new_failures(decision), *map(worse_cases, others)]
    found = [(each.name, each.word, each.cases) for each in lists]
    found += [(result.name, "fixed", result.fixed_cases) for result in results]
    blocking = {r.measure for r in decision.blocked}
    printed = {result.name for result in alarming if result.measure in blocking}
    lengths = [len(text) for *_, cases in found for case in cases for text in _texts(case)]
    longest = limit = max(lengths, default=0)
    while limit > _SHORTEST_CUT and sum(min(n, limit) for n in lengths) > MOST_CHARACTERS:
        limit = max(limit * 2 // 3, _SHORTEST_CUT)
    mask = masker()

    def shown(text: str) -> str:
        return printable(shortened(mask(text), limit).replace("\r\n", "\n"), keep="\n\t")

    groups = [
        Group(
            printable(name),
            kind,
            kind != "fixed" and name in printed,
            [_case(case, shown) for case in cases],
        )
        for name, kind, cases in found
        if cases
    ]
    return PageCases(groups, limit if limit < longest else None)


def _recorded_text(value: float | str) -> str:
    return value if isinstance(value, str) else number(value, digits=12)


def _input(case: CaseChange) -> str:
    return next((d.input for d in (case.detail, case.baseline_detail) if d and d.input), "")


def _texts(case: CaseChange) -> Iterator[str]:
    yield _input(case)
    for detail in filter(None, (case.detail, case.baseline_detail)):
        yield detail.message
        yield from map(_recorded_text, detail.recorded.values())


def _case(case: CaseChange, shown: Callable[[str], str]) -> Case:
    return Case(
        key=printable(case.key),
        summary=case_summary(case),
        input=shown(_input(case)),
        rerun=printable(rerun_command(case)),
        baseline=_side(case.baseline_detail, shown),
        candidate=_side(case.detail, shown),
        unpaired=not case.baseline_samples,
    )


def _side(detail: Detail | None, shown: Callable[[str], str]) -> Side | None:
    if detail is None:
        return None
    recorded = tuple(
        (printable(name), shown(_recorded_text(value))) for name, value in detail.recorded.items()
    )
    return Side(shown(detail.message), recorded)
