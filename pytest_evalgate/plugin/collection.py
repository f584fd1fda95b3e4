"""Telling the coordinator which cases there are, and lining up the samples that it asks for."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import pytest

from ..errors import InputError
from .cases import BAD_CASE_FILE
from .conflicts import refuse_markers
from .fixture_groups import fixture_group
from .garbage import long_lived
from .identity import identify, ignored_parameters, marker_fields, refuse_duplicates
from .link import Case, Link, Manifest, Schedule, Slot
from .repeats import give_own_parameters, repeat_of


class Task(NamedTuple):
    """What an item is to the gate."""

    slot: Slot
    case: Case
    input: str
    wrong_answer_types: list[str]


TASK = pytest.StashKey[Task]()


class _Eval(NamedTuple):
    item: pytest.Function
    case: Case
    input: str
    ignored: list[str]


def find_evals(items: Sequence[pytest.Item]) -> list[_Eval]:
    evals = []
    for item in items:
        if (fields := marker_fields(item)) is not None and not _has_no_cases(item):
            assert isinstance(item, pytest.Function)
            refuse_markers(item)
            evals.append(_Eval(item, *identify(item, fields), ignored_parameters(fields)))
    return evals


def _has_no_cases(item: pytest.Item) -> bool:
    """pytest makes one placeholder item for an empty list of parameters."""
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(type(value).__name__ == "NotSetType" for value in params)


class Collection:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.deselected: list[pytest.Item] = []
        self.manifest = Manifest(
            selected=[], deselected=[], fixture_groups=[], refusal="", collection_failed=False
        )

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self.deselected += items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.manifest["collection_failed"] = True
            if report.longreprtext.startswith(BAD_CASE_FILE):
                self.manifest["refusal"] = report.longreprtext.removeprefix(BAD_CASE_FILE)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        result = yield  # every other plugin has now marked, ordered and deselected
        self._line_up(config, items)
        return result

    @long_lived()
    def _line_up(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        evals = []
        try:
            evals = find_evals(items)
            self.manifest["selected"] = [found.case for found in evals]
            if config.option.evalgate_early_stop:
                self.manifest["fixture_groups"] = [fixture_group(found.item) for found in evals]
            others = list(set(self.deselected).difference(items))
            self.manifest["deselected"] = sorted(found.case for found in find_evals(others))
            refuse_duplicates(self.manifest["selected"] + self.manifest["deselected"])
        except InputError as error:
            self.manifest["refusal"] = str(error)
        schedule: Schedule | None = self.link("plan", self.manifest)
        if schedule is None:
            items.clear()
        else:
            _apply(schedule, evals, config, items)


def _apply(
    schedule: Schedule, evals: list[_Eval], config: pytest.Config, items: list[pytest.Item]
) -> None:
    samples: dict[pytest.Item, list[pytest.Item]] = {found.item: [] for found in evals}
    repeated = {case for case, sample in schedule["slots"] if sample}
    scheduled: dict[Slot, pytest.Item] = {}
    slots = list(map(Slot._make, schedule["slots"]))
    for slot in sorted(slots):
        original, case, text, ignored = evals[slot.case]
        item = repeat_of(original, slot.sample) if samples[original] else original
        if slot.case in repeated:
            give_own_parameters(item, shared=ignored)
        item.stash[TASK] = Task(slot, case, text, schedule["wrong_answer_types"][case.category])
        samples[original].append(item)
        scheduled[slot] = item
    if unwanted := [item for item, taken in samples.items() if not taken]:
        config.hook.pytest_deselected(items=unwanted)
    if config.option.evalgate_early_stop:
        items[:] = [
            *(item for item in items if item not in samples),
            *map(scheduled.__getitem__, slots),
        ]
    else:
        items[:] = [sample for item in items for sample in samples.get(item, [item])]
