"""Which failed cases to ask again under `rule: no_new_failures`.

A category's retests begin once all its planned samples are in. So the cases that are retested
don't depend on the order in which the answers arrived.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from ..gate.family import Family
from ..gate.judging import Finding, uncorrected
from ..gate.metrics import Measure
from ..gate.scope import Scope
from ..policy.model import Policy
from ..runs.pairing import Pairing
from ..runs.records import Sample
from ..runs.run import Run
from ..stats.breaks import MOST_RETESTS, BreakTest, Standing

# Up to this many failures in a category are all retested, so that the report names every break.
_FEW_FAILURES = 10
# With more failures than that, one confirmation for each so many cases is enough.
_CASES_PER_CONFIRMATION = 64
# A case is given up after this many retests without an answer, as happens in an outage.
_MOST_UNANSWERED = 3


@dataclass
class _Case:
    """A protected case's answers for one check. None stands for a sample without an answer."""

    key: str
    place: int  # in the break test
    planned: list[bool | None] = field(default_factory=list)
    retests: dict[int, bool | None] = field(default_factory=dict)  # by sample number
    standing: Standing | None = None  # None until it is worked out for these answers


class _Check:
    """The retests for the passes of one category, or for one of its checks."""

    def __init__(self, finding: Finding[Any], pairing: Pairing, scope: Scope) -> None:
        member, candidate = finding.member, pairing.candidate.cases
        self._measure = member.measure
        self._blocking = member.settings.blocking and not scope.accepts(
            member.name, member.category
        )
        # A shard's test is the whole suite's, because the member has all the baseline's cases.
        self._test = BreakTest(member.paired.baseline, finding.test_level)
        matches = pairing.match[member.cases]
        (places,) = (
            self._test.protected & (matches >= 0) & ~pairing.edited[member.cases]
        ).nonzero()
        keys = [candidate.keys[match] for match in matches[places].tolist()]
        self.cases = {key: _Case(key, at) for key, at in zip(keys, places.tolist(), strict=True)}
        self._awaited = int(candidate.sizes[matches[places]].sum())
        self._waiting: deque[_Case] | None = None
        self._active: list[_Case] = []
        self._enough = self._confirmed = 0

    @property
    def blocked(self) -> bool:
        return self._blocking and self._confirmed > 0

    def record(self, sample: Sample) -> None:
        case, passed = self.cases[sample.case], _passed(sample, self._measure)
        case.standing = None
        if sample.retest:
            case.retests[sample.sample] = passed
        else:
            case.planned.append(passed)
            self._awaited -= 1

    def to_retest(self) -> list[str]:
        """The cases that need another answer now. No more are tried than could still be needed."""
        if self._awaited:
            return []
        if self._waiting is None:
            failed = [case for _, case in sorted(self.cases.items()) if False in case.planned]
            self._waiting = deque(failed)
            self._enough = len(failed)
            if len(failed) > _FEW_FAILURES:
                self._enough = max(1, len(self.cases) // _CASES_PER_CONFIRMATION)
        self._waiting.extendleft(reversed(self._active))
        self._active = []
        while self._waiting and len(self._active) + self._confirmed < self._enough:
            case = self._waiting.popleft()
            case.standing = case.standing or self._standing(case)
            self._confirmed += case.standing == "confirmed"
            if case.standing == "open" and _may_be_retested(case):
                self._active.append(case)
        return [case.key for case in self._active]

    def _standing(self, case: _Case) -> Standing:
        planned = [passed for passed in case.planned if passed is not None]
        retests = [passed for _, passed in sorted(case.retests.items()) if passed is not None]
        return self._test.standing(case.place, planned + retests, len(retests))


def _passed(sample: Sample, measure: Measure) -> bool | None:
    if not measure.name:
        return sample.outcome != "fail" if sample.answered else None
    column = Run.of([sample]).measure(measure.name)
    return None if column is None else bool(column[0] == measure.passing)


def _may_be_retested(case: _Case) -> bool:
    unanswered = list(case.retests.values()).count(None)
    return len(case.retests) < MOST_RETESTS and unanswered < _MOST_UNANSWERED


class Retests:
    """`pairing` has the samples that this run, or this shard of it, plans to take."""

    def __init__(self, pairing: Pairing, family: Family, policy: Policy, scope: Scope) -> None:
        self._checks_of: dict[str, list[_Check]] = defaultdict(list)
        for finding in uncorrected(family.members, policy):
            if finding.member.breaks:
                check = _Check(finding, pairing, scope)
                for key in check.cases:
                    self._checks_of[key].append(check)
        self.blocked = False
        self._changed: dict[_Check, None] = {}  # a set that keeps its order
        self._next_sample: dict[str, int] = defaultdict(int)
        self._in_flight: set[str] = set()

    def record(self, sample: Sample) -> None:
        """An error that the policy counts as a wrong answer must be given as a failure."""
        if not (checks := self._checks_of.get(sample.case)):
            return
        self._in_flight.discard(sample.case)
        self._next_sample[sample.case] = max(self._next_sample[sample.case], sample.sample + 1)
        for check in checks:
            check.record(sample)
            self._changed[check] = None

    def due(self) -> list[tuple[str, int]]:
        """The retests to take now, as a case's key and a sample number. Each is given once."""
        due = []
        for check in self._changed:
            for key in check.to_retest():
                if key not in self._in_flight:
                    self._in_flight.add(key)
                    due.append((key, self._next_sample[key]))
            self.blocked |= check.blocked
        self._changed.clear()
        return due
