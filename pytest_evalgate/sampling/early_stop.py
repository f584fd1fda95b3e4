"""Early stopping: the order in which samples run, and which of them are still wanted."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ..gate.family import NO_CASES, Family, pair_runs, unpaired_cases
from ..gate.rule import Member, assess
from ..gate.scope import Scope
from ..policy.model import Policy
from ..runs.columns import Coded
from ..runs.records import Outcome
from ..runs.run import Run
from ..runs.stops import StoredStop
from ..stats.arrays import Floats, Ints
from ..stats.completions import FAILED, MISSING, PASSED, UNKNOWN, Draws
from ..stats.confidence_sequence import weighted_order
from ..stats.forecasts import draw_weights
from .watch import Watch

PASSES = 6
_LONGEST_FIRST_PASS = 200
_CODES = {"unrun": UNKNOWN, "pass": PASSED, "fail": FAILED, "error": MISSING, "skip": MISSING}


class EarlyStop:
    """`planned` has a row for each sample of the split being judged; its outcomes are ignored.

    All that it decides follows from the seed and the outcomes, in whatever order they arrive.
    """

    def __init__(
        self, baseline: Run, planned: Run, policy: Policy, scope: Scope, seed: int
    ) -> None:
        passing = replace(planned, outcomes=Coded.constant("pass", len(planned)))
        self._pairing = pair_runs(baseline, passing, policy, holdout=scope.holdout)
        self._scope = scope
        self.family = family = Family.of(self._pairing, policy, scope)
        self.blocked = False
        self.outcomes: Ints = np.full(len(planned), UNKNOWN, dtype=np.int8)
        weights = self._draw_weights()
        # Sorted first, so that the order of collection doesn't matter.
        names = list(zip(planned.keys, planned.samples.tolist(), strict=True))
        by_name = np.array(sorted(range(len(names)), key=names.__getitem__), dtype=int)
        self._drawn = by_name[weighted_order(weights[by_name], np.random.default_rng(seed))]
        self._turns = np.argsort(self._drawn)

        self.watches: dict[int, Watch] = {}  # by place among the family's members
        # Each row's watches, with its place in their draws unless it has no baseline.
        self._places: list[list[tuple[Watch, int | None]]] = [[] for _ in names]
        blocking = sum(member.settings.blocking for member in family.members)
        for index, plan in enumerate(assess(family.members, policy)):
            member = plan.member
            if not len(self.rows_of(member)):
                continue
            rows, draws = self.draws_of(member)
            sharing = blocking if member.settings.blocking else 1
            self.watches[index] = watch = Watch(plan, draws, weights[rows], sharing)
            for place, row in enumerate(rows.tolist()):
                self._places[row].append((watch, place))
            for row in self._unpaired_rows(member).tolist():
                self._places[row].append((watch, None))

    def schedule(self, groups: Sequence[Hashable] | None = None) -> list[int]:
        """The rows in running order. Those that have no baseline come last.

        Rows of one group share fixtures, so they run together within each of a few passes.
        Every other pass runs backwards, so that one group spans the join.
        """
        unpaired = np.array([all(at is None for _, at in places) for places in self._places])
        order = self._drawn[np.argsort(unpaired[self._drawn], kind="stable")]
        if groups is None or not len(order):
            return list(map(int, order))
        numbers = Coded.of(groups).codes
        ends = np.geomspace(min(len(order) / 10, _LONGEST_FIRST_PASS), len(order), PASSES)
        return [
            int(row)
            for turn, rows in enumerate(np.split(order, ends[:-1].astype(int)))
            for row in rows[np.argsort(numbers[rows] * (-1) ** turn, kind="stable")]
        ]

    def wanted(self, row: int) -> bool:
        places = self._places[row]
        return not self.blocked and not (places and all(watch.settled for watch, _ in places))

    def record(self, row: int, outcome: Outcome) -> None:
        """An error that the policy counts as a wrong answer must be given as "fail"."""
        self.outcomes[row] = _CODES[outcome]
        for watch, place in self._places[row]:
            member = watch.plan.member
            if place is not None:
                watch.record(place, _CODES[outcome])
            if outcome == "fail" and member.settings.rule == "must_pass":
                watch.settled = "alarm"
            if watch.settled == "alarm" and member.settings.blocking:
                self.blocked |= not self._scope.accepts(member.name)

    def stops(self) -> tuple[StoredStop, ...]:
        """One for each category or pool that has a sample left."""
        return tuple(
            watch.stored()
            for watch in self.watches.values()
            if (self.outcomes[self.rows_of(watch.plan.member)] == UNKNOWN).any()
        )

    def rows_of(self, member: Member) -> Ints:
        paired = self._paired_rows(self.family.cases_of(member))
        return np.concatenate((paired, self._unpaired_rows(member)))

    def draws_of(self, member: Member) -> tuple[Ints, Draws]:
        """The member's paired rows in their drawn order, and the same as draws."""
        rows = self._paired_rows(self.family.cases_of(member))
        order = np.argsort(self._turns[rows])
        return rows[order], Draws.of(member.paired, order)

    def _paired_rows(self, baseline_cases: Ints) -> Ints:
        paired = self._pairing.paired.candidate.counts[baseline_cases] > 0
        return self._rows(self._pairing.match[baseline_cases[paired]])

    def _unpaired_rows(self, member: Member) -> Ints:
        family = self.family
        if member is family.overall or member is family.total or member.name not in family.cases:
            return NO_CASES
        return self._rows(unpaired_cases(self._pairing, member.name, family.cases[member.name]))

    def _rows(self, candidate_cases: Ints) -> Ints:
        """By case and then by repeat."""
        cases = self._pairing.candidate.cases
        sizes = cases.starts[candidate_cases + 1] - cases.starts[candidate_cases]
        offsets = cases.starts[candidate_cases] - (np.cumsum(sizes) - sizes)
        return np.asarray(cases.rows[np.repeat(offsets, sizes) + np.arange(sizes.sum())])

    def _draw_weights(self) -> Floats:
        weights = np.ones(len(self._pairing.candidate))
        for cases in self._pairing.groups.values():
            paired = self._pairing.paired.take(cases)
            own = draw_weights(paired.baseline, paired.candidate.counts)
            # Categories take equal turns, so that a small one that blocks is soon found.
            # A pool is better served by drawing on each in proportion to its size.
            weights[self._paired_rows(cases)] = own if self.family.overall else own / own.sum()
        return weights
