"""The members for one measure: a category's paired values, and what else its settings ask about."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ..policy.model import Metric, Policy, Settings
from ..runs.pairing import Pairing
from ..stats.arrays import Ints
from ..stats.checks import Paired
from ..stats.scores import MISSING_PERCENTILE, PairedScores
from ..stats.values import Values
from .member import NO_CASES, Level, Member
from .metrics import (
    PASS_FAIL,
    Measure,
    measure_of,
    metric_settings,
    refuse_other_numbers,
)
from .rules import rule_of


def unpaired_cases(pairing: Pairing, name: str, cases: Ints) -> Ints:
    """The candidate's cases in a category that are new, edited, or paired in another category."""
    edited = pairing.match[cases[pairing.edited[cases]]]
    own = np.setdiff1d(pairing.candidate_groups.get(name, NO_CASES), pairing.match[cases])
    return np.concatenate((own, edited))


class Measured:
    """One metric's values in both runs. With no name, the tests' own passes and failures."""

    def __init__(self, pairing: Pairing, policy: Policy, metric: str = "") -> None:
        self._pairing, self._policy, self._metric = pairing, policy, metric
        self._sides: dict[Measure, Any] = {PASS_FAIL: pairing.paired}

    @cached_property
    def baseline(self) -> Values:
        return self._pairing.baseline.values(self._metric)

    @cached_property
    def candidate(self) -> Values:
        """For each of the candidate's own cases."""
        return self._pairing.candidate.values(self._metric)

    @cached_property
    def aligned(self) -> Values:
        """The candidate's values, for each of the baseline's cases."""
        return self._pairing.aligned(self.candidate)

    @cached_property
    def _missing(self) -> Ints:
        paired = self._pairing.paired
        return paired.missing + paired.candidate.counts - self.aligned.counts

    def paired(self, measure: Measure, cases: Ints, margin: Fraction | float = 0) -> Any:
        """A `Paired` for a check and a `PairedScores` for a score, with higher values better."""
        if measure not in self._sides:
            sides, rest = (
                (self.baseline, self.aligned),
                (self._pairing.paired.clusters, self._missing),
            )
            if measure.kind == "check":
                before, after = (side.as_answers(measure.passing) for side in sides)
                self._sides[measure] = Paired(before, after, *rest)
            else:
                first, second = (s.negated() if measure.lower_is_better else s for s in sides)
                self._sides[measure] = PairedScores(first, second, *rest)
        paired = self._sides[measure].take(cases)
        return replace(paired, margin=float(margin)) if measure.kind == "score" else paired

    def pass_fail_member(self, category: str, *, judged: bool) -> Member | None:
        """None for a new category in which nothing can be judged."""
        pairing, settings = self._pairing, self._policy.settings(category)
        cases = pairing.groups.get(category, NO_CASES)
        member = self._member(category, category, settings, PASS_FAIL, cases, judged)
        return member if member.in_family or _has_requirement(settings) else None

    def metric_member(self, category: str, metric: Metric, *, judged: bool) -> Member[Any] | None:
        pairing, policy = self._pairing, self._policy
        cases = pairing.groups.get(category, NO_CASES)
        cases = cases[self.baseline.counts[cases] > 0]
        own = pairing.candidate_groups.get(category, NO_CASES)
        if not (len(cases) or self.candidate.counts[own].any()):
            return None
        measure = measure_of(metric, pairing)
        settings = metric_settings(policy, category, metric, measure, self.baseline.take(cases))
        if measure.kind == "check" and len(cases):
            for run, values in (
                (pairing.baseline, self.baseline.take(cases)),
                (pairing.candidate, self.aligned.take(cases)),
                (pairing.candidate, self.candidate.take(own)),
            ):
                refuse_other_numbers(policy, metric, values.in_order, run.source)
        member = self._member(
            f"{category}:{metric.name}", category, settings, measure, cases, judged
        )
        return member if member.in_family or _has_requirement(settings) else None

    def is_new_in(self, category: str) -> bool:
        pairing = self._pairing
        stored = self.baseline.counts[pairing.groups.get(category, NO_CASES)].any()
        own = pairing.candidate_groups.get(category, NO_CASES)
        return bool(not stored and self.candidate.counts[own].any())

    def _member(
        self,
        name: str,
        category: str,
        settings: Settings,
        measure: Measure,
        cases: Ints,
        judged: bool,
    ) -> Member[Any]:
        held = cases if judged else NO_CASES
        paired = self.paired(measure, held, settings.margin)
        member = Member(name, settings, paired, category, measure, held, in_family=len(cases) > 0)
        if not (judged and _has_requirement(settings)):
            return member
        others = unpaired_cases(self._pairing, category, cases)
        if settings.has_limit:
            member = replace(member, level=self._level(measure, cases, others))
        if member.rule.covers_new_cases or member.lacks_level:
            edited = self._pairing.match[cases[self._pairing.edited[cases]]]
            member = replace(
                member,
                unpaired_wrong=int((self.candidate.take(others).in_order != measure.passing).sum()),
                unpaired_missing=int(self._pairing.unanswered[np.setdiff1d(others, edited)].sum()),
            )
        return member

    def _level(self, measure: Measure, cases: Ints, others: Ints) -> Level | None:
        cases = cases[~self._pairing.edited[cases]]
        parts = self.aligned.take(cases), self.candidate.take(others)
        sums, counts = (np.concatenate([getattr(p, n) for p in parts]) for n in ("sums", "counts"))
        missing = np.concatenate((self._missing[cases], self._pairing.unanswered[others]))
        if not len(means := sums[counts > 0] / counts[counts > 0]):
            return None
        bad = 1 - measure.passing
        if measure.kind == "score":
            worst = 100 - MISSING_PERCENTILE if measure.lower_is_better else MISSING_PERCENTILE
            bad = float(np.percentile(means, worst))
        planned = counts + missing
        at_worst = (sums + bad * missing)[planned > 0] / planned[planned > 0]
        return Level(float(means.mean()), float(at_worst.mean()))


def _has_requirement(settings: Settings) -> bool:
    """Whether something is asked of its cases even where they have no baseline."""
    return settings.has_limit or rule_of(settings).covers_new_cases


def crashed_new_cases(pairing: Pairing) -> Counter[str]:
    """By category, the new cases that only errored, where those are most of an eval's cases."""
    run, crashed = pairing.candidate, Counter[str]()
    errors = np.bincount(run.cases.of_row[run.with_outcome("error")], minlength=len(run.cases))
    if pairing.baseline.with_outcome("scored").any():
        # In tables of scores, a row that is blank in both runs is one that no metric applies to.
        errors[pairing.match[pairing.match >= 0]] = 0
    answered = run.cases.answers.counts > 0
    for category, cases in pairing.new.items():
        if not len(failed := cases[(errors[cases] > 0) & ~answered[cases]]):
            continue
        own = pairing.candidate_groups[category]
        bad, good = (
            Counter(_eval_name(run.cases.keys[case]) for case in part.tolist())
            for part in (failed, own[answered[own]])
        )
        crashed[category] = sum(count for name, count in bad.items() if count > good[name])
    return +crashed


def _eval_name(key: str) -> str:
    """Empty for a table's ids, which name no eval."""
    return key.partition("[")[0] if "[" in key else ""
