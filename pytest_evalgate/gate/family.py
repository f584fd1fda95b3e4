"""From two paired runs to the family of tests that the policy asks for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from ..policy.model import Policy, Settings
from ..runs.pairing import Pairing
from .breaks import check_repeats, find_breaks
from .comparable import incomparable_categories
from .judging import uncorrected
from .measured import Measured, crashed_new_cases
from .member import NO_CASES, Member
from .metrics import PASS_FAIL, Measure, check_limits, without_grade
from .scope import OVERALL, Scope

TOTAL = "total"


@dataclass(frozen=True)
class Family:
    """Categories outside the scope are members without cases: they keep the suite's levels."""

    categories: list[Member]  # each one's own passes and failures
    overall: Member | None
    metrics: list[Member[Any]]  # each category's metrics, and then their pools
    total: Member
    judged: frozenset[str]  # the categories in the scope
    measured: dict[str, Measured]  # by metric
    incomparable: dict[str, tuple[str, ...]]  # what changed in each category's grader

    @classmethod
    def of(cls, pairing: Pairing, policy: Policy, scope: Scope) -> "Family":
        return cls.without_breaks(pairing, policy, scope)._with_breaks(pairing, policy, scope)

    @classmethod
    def without_breaks(cls, pairing: Pairing, policy: Policy, scope: Scope) -> "Family":
        """The same tests, with no retest weighed, so the baseline may have too few repeats."""
        incomparable = incomparable_categories(pairing)
        names = sorted({*pairing.groups, *pairing.candidate_groups})
        judged = frozenset(filter(scope.judges, names))
        measured = {name: Measured(pairing, policy, name) for name in ("", *policy.metrics)}
        categories = _categories(pairing, policy, measured[""], names, judged)
        metrics = [
            member
            for name in names
            for m in policy.settings(name).metrics
            if (member := measured[m.name].metric_member(name, m, judged=name in judged))
        ]
        gated = {member.category for member in (*categories, *metrics)}
        if any(policy.settings(name).pass_fail for name in pairing.groups.keys() - gated):
            raise without_grade(pairing.baseline)
        if not scope.holdout:  # which may hold only some of the categories that an entry matches
            check_limits(policy, list(pairing.groups), [member.category for member in categories])
        pools = _Pools(policy, scope, judged, incomparable, measured)
        by_metric = defaultdict(list)
        for member in metrics:
            by_metric[member.measure.name].append(member)
        metrics += filter(None, map(pools.default, by_metric.values()))
        overall = pools.spelled_out(categories) if policy.overall else pools.default(categories)
        advisory = Settings(severity="low", margin=(policy.overall or policy.defaults).margin)
        total = pools.of(TOTAL, advisory, PASS_FAIL, categories)
        return cls(categories, overall, metrics, total, judged, measured, incomparable)

    @property
    def members(self) -> list[Member[Any]]:
        return [*self.categories, *([self.overall] if self.overall else []), *self.metrics]

    def _with_breaks(self, pairing: Pairing, policy: Policy, scope: Scope) -> "Family":
        """The retests' level depends on the size of the family, so they are weighed last."""
        members = self.members
        for index, finding in enumerate(uncorrected(members, policy)):
            member, level = finding.member, finding.test_level
            if member.rule.retests and len(member.cases):
                if not scope.accepts(member.name, member.category):
                    check_repeats(member.name, member.paired, level)
                breaks = find_breaks(pairing, member.paired, member.cases, member.measure, level)
                members[index] = replace(member, breaks=breaks)
        first_metric = len(members) - len(self.metrics)
        return replace(
            self, categories=members[: len(self.categories)], metrics=members[first_metric:]
        )


def _categories(
    pairing: Pairing, policy: Policy, grades: Measured, names: list[str], judged: frozenset[str]
) -> list[Member]:
    baseline, candidate = pairing.baseline, pairing.candidate
    graded = set(baseline.categories.take(baseline.with_outcome("pass", "fail")).used())
    ungraded = set(candidate.categories.take(candidate.with_outcome("scored")).used())
    crashed = crashed_new_cases(pairing)
    members = []
    for name in names:
        settings, member = policy.settings(name), None
        cases = pairing.groups.get(name, NO_CASES)
        if settings.pass_fail and (
            name in graded or not (name in pairing.groups or name in ungraded)
        ):
            if ungraded and not ungraded.isdisjoint(pairing.categories_now(cases)):
                raise without_grade(candidate)
            member = grades.pass_fail_member(name, judged=name in judged)
        if crashed[name] and name in judged:
            nothing = grades.paired(PASS_FAIL, NO_CASES)
            member = member or Member(name, settings, nothing, name, in_family=False)
            member = replace(member, crashed=crashed[name])
        members += [member] if member else []
    return members


def joins_default_pool(settings: Settings) -> bool:
    return settings.blocking and settings.when_underpowered != "warn"


def default_pool_settings(parts: Sequence[Settings], margin: Fraction) -> Settings:
    strict = all(part.when_underpowered == "block" for part in parts)
    return Settings(margin=margin, underpowered="block" if strict else None)


@dataclass(frozen=True)
class _Pools:
    policy: Policy
    scope: Scope
    judged: frozenset[str]
    incomparable: Collection[str]
    measured: dict[str, Measured]

    def spelled_out(self, categories: Sequence[Member]) -> Member | None:
        parts = [member for member in categories if member.in_family and member.settings.blocking]
        if not (parts and self.policy.overall):
            return None
        return self.of(OVERALL, self.policy.overall, PASS_FAIL, self._judged(parts))

    def default(self, members: Sequence[Member[Any]]) -> Member[Any] | None:
        """A pool that falls beyond its parts' mean margin holds a part that fell beyond its own."""
        alike = defaultdict(list)  # a category may give a metric another kind or direction
        for member in members:
            if member.in_family and joins_default_pool(member.settings):
                alike[member.measure].append(member)
        parts = max(alike.values(), key=len, default=[])
        if len(parts) < 2 or not self.policy.pooled:
            return None
        measure, kept = parts[0].measure, self._judged(parts)
        margins = sum((part.settings.margin * len(part.cases) for part in kept), Fraction(0))
        margin = margins / max(sum(len(part.cases) for part in kept), 1)
        settings = default_pool_settings([part.settings for part in parts], margin)
        name = f"{OVERALL}:{measure.name}" if measure.name else OVERALL
        return replace(self.of(name, settings, measure, kept), tolerates_missing=True)

    def of(
        self, name: str, settings: Settings, measure: Measure, parts: Sequence[Member[Any]]
    ) -> Member[Any]:
        cases = np.concatenate([NO_CASES, *(part.cases for part in parts)])
        paired = self.measured[measure.name].paired(measure, cases, settings.margin)
        return Member(name, settings, paired, name.partition(":")[0], measure, cases, is_pool=True)

    def _judged(self, parts: Sequence[Member[Any]]) -> list[Member[Any]]:
        """A part of the suite can't stand for the pool, and an accepted drop must not sink it."""
        if any(part.category not in self.judged for part in parts):
            return []
        return [
            part
            for part in parts
            if part.category not in self.incomparable
            and not self.scope.accepts(part.name, part.category)
        ]
