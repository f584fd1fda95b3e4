"""The cases behind a result: which changed, and why some are missing."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..runs.pairing import Pairing, match_keys
from ..runs.records import Detail
from ..runs.run import Run
from ..stats.arrays import Ints
from .decision import CaseChange, Decision, Gap, Move, Result
from .family import Family
from .members import unpaired_cases
from .recorded import Numbers, cached_repeats
from .rule import NO_CASES


def with_evidence(
    decision: Decision, pairing: Pairing, family: Family, full_baseline: Run | None
) -> Decision:
    """Add what describes the run and decides nothing."""
    holdout, members = decision.scope.holdout, {m.name: m for m in family.categories}
    evidence = Evidence(pairing, full_baseline or pairing.baseline)
    recorded = evidence.full_baseline if any(pairing.candidate.details) else None
    numbers = Numbers(pairing, recorded, evidence.in_full_baseline) if recorded else None

    def with_cases(found: Result) -> Result:
        cases, new = members[found.name].cases, pairing.new.get(found.name, NO_CASES)
        covers_new = found.rule.covers_new_cases
        found = replace(
            found,
            new=len(new),
            gaps=evidence.gaps(
                cases, new if covers_new or found.crashed else NO_CASES, anonymous=holdout
            ),
            numbers=numbers.changes(cases, decision.policy.confidence) if numbers else (),
        )
        if holdout:
            return found
        broken, fixed = evidence.changed(cases)
        broken = evidence.wrong(found.name, cases) if covers_new else broken
        return replace(found, broken_cases=broken, fixed_cases=fixed)

    return replace(
        decision,
        categories=tuple(map(with_cases, decision.categories)),
        total=replace(decision.total, new=sum(map(len, pairing.new.values()))),
        moves=() if holdout else moves(pairing),
        cached_repeats=cached_repeats(pairing.candidate),
    )


class _Details:
    """For each case of a run, the detail of its first passing and of its first failing sample."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.rows = {outcome: self._first_rows(outcome) for outcome in ("pass", "fail")}

    def _first_rows(self, outcome: str) -> Ints:
        cases = self.run.cases
        first = np.full(len(cases) + 1, -1, dtype=np.int32)
        rows = cases.rows[self.run.with_outcome(outcome)[cases.rows]]
        owners, at = np.unique(cases.of_row[rows], return_index=True)
        first[owners] = rows[at]
        return first

    def of(self, cases: Ints, outcome: str) -> list[Detail | None]:
        rows = self.rows[outcome][cases].tolist()
        return [self.run.details[row] if row >= 0 else None for row in rows]


class Evidence:
    def __init__(self, pairing: Pairing, full_baseline: Run | None) -> None:
        self.pairing = pairing
        self.full_baseline = full_baseline
        self._before, self._after = (
            _Details(run) if run and any(run.details) else None
            for run in (full_baseline, pairing.candidate)
        )

    @cached_property
    def in_full_baseline(self) -> Ints:
        """Each baseline case's place in the baseline's full run, or -1."""
        keys = self.full_baseline.cases.keys if self.full_baseline else []
        return match_keys(self.pairing.baseline.cases.keys, keys)

    def changed(self, cases: Ints) -> tuple[tuple[CaseChange, ...], tuple[CaseChange, ...]]:
        """The broken and the fixed cases, the largest changes first."""
        cases = cases[self.pairing.paired.candidate.counts[cases] > 0]
        paired = self.pairing.paired.take(cases)
        differences = paired.candidate.rates - paired.baseline.rates
        broken = self._changes(cases[differences < 0], now="fail", before="pass")
        return broken, self._changes(cases[differences > 0], now="pass", before="fail")

    def wrong(self, name: str, cases: Ints) -> tuple[CaseChange, ...]:
        """Every case with a wrong answer, paired or not."""
        answers, after = self.pairing.paired.candidate, self.pairing.candidate.cases
        failing = cases[answers.passes[cases] < answers.counts[cases]]
        others = unpaired_cases(self.pairing, name, cases)
        others = others[after.answers.passes[others] < after.answers.counts[others]]
        details = self._after.of(others, "fail") if self._after else [None] * len(others)
        passes, counts = after.answers.passes, after.answers.counts
        unpaired = (
            CaseChange(after.keys[case], 0, 0, int(passes[case]), int(counts[case]), detail, None)
            for case, detail in zip(others.tolist(), details, strict=True)
        )
        return (*self._changes(failing, now="fail", before="pass"), *sorted(unpaired))

    def _changes(self, cases: Ints, *, now: str, before: str) -> tuple[CaseChange, ...]:
        paired, matched = self.pairing.paired.take(cases), self.pairing.match[cases]
        none = [None] * len(cases)
        columns: list[Any] = [
            map(self.pairing.candidate.cases.keys.__getitem__, matched.tolist()),
            paired.baseline.passes.tolist(),
            paired.baseline.counts.tolist(),
            paired.candidate.passes.tolist(),
            paired.candidate.counts.tolist(),
            self._after.of(matched, now) if self._after else none,
            self._before.of(self.in_full_baseline[cases], before) if self._before else none,
        ]
        sizes = -np.abs(paired.candidate.rates - paired.baseline.rates).round(9)
        changes = map(CaseChange._make, zip(*columns, strict=True))
        return tuple(change for _, change in sorted(zip(sizes.tolist(), changes, strict=True)))

    def gaps(self, cases: Ints, new_cases: Ints, *, anonymous: bool) -> tuple[Gap, ...]:
        """Missing samples by cause, the commonest first."""
        pairing = self.pairing
        counts: Counter[tuple[Any, str]] = Counter()
        examples: dict[tuple[Any, str], tuple[str, Detail | None]] = {}

        def count(cause: tuple[Any, str], key: str, detail: Detail | None, samples: int) -> None:
            counts[cause] += samples
            if cause not in examples or key < examples[cause][0]:
                examples[cause] = key, detail

        present = new_cases[pairing.unanswered[new_cases] > 0].tolist()
        for case in cases[pairing.paired.missing[cases] > 0].tolist():
            if pairing.match[case] >= 0 and not pairing.edited[case]:
                present.append(pairing.match[case])
            else:
                cause = ("edited" if pairing.edited[case] else "absent", "")
                key = pairing.baseline.cases.keys[case]
                count(cause, key, None, int(pairing.paired.missing[case]))
        run = pairing.candidate
        for case in present:
            key, unexplained = run.cases.keys[case], int(pairing.unanswered[case])
            for row in run.cases.rows_of(case):
                if (outcome := run.outcomes[row]) in ("error", "skip"):
                    count((outcome, _cause(run.details[row])), key, run.details[row], 1)
                    unexplained -= 1
            if unexplained:
                count(("absent", ""), key, None, unexplained)
        return tuple(
            Gap(*cause, samples, *(("", None) if anonymous else examples[cause]))
            for cause, samples in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        )


def _cause(detail: Detail | None) -> str:
    return detail.error_types[0] if detail and detail.error_types else ""


def moves(pairing: Pairing) -> tuple[Move, ...]:
    before, after = pairing.baseline.cases, pairing.candidate.cases
    codes = {name: code for code, name in enumerate(before.categories.values)}
    translated = np.array([codes.get(name, -1) for name in after.categories.values], dtype=int)
    found = np.flatnonzero(pairing.match >= 0)
    now = translated[after.categories.codes[pairing.match[found]]]
    moved = found[now != before.categories.codes[found]]
    return tuple(
        sorted(
            Move(after.keys[match], before.categories[case], after.categories[match])
            for case, match in zip(moved.tolist(), pairing.match[moved].tolist(), strict=True)
        )
    )
