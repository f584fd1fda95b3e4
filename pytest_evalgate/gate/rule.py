"""The rule: from each category's paired answers to its status."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction
from functools import cached_property

import numpy as np

from ..policy.model import Policy, Settings
from ..stats.answers import Paired
from ..stats.comparison import Comparison
from ..stats.corrections import benjamini_hochberg, bonferroni, is_significant
from ..stats.intervals import Interval

MOST_UNPAIRED = Fraction(1, 5)


class Status(str, Enum):
    BLOCKED = "blocked"
    INCOMPLETE = "incomplete"
    REGRESSED = "regressed"
    IMPROVED = "improved"
    UNDERPOWERED = "underpowered"
    PASS = "pass"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Member:
    """A category, or a pool of categories, in the family of tests."""

    name: str
    settings: Settings
    paired: Paired
    # For `must_pass`, which also holds cases that have no baseline to pair with.
    unpaired_wrong: int = 0
    unpaired_missing: int = 0
    in_family: bool = True

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison.of(self.paired)

    @property
    def missing(self) -> int:
        return int(self.paired.missing.sum()) + self.unpaired_missing

    @property
    def unpaired(self) -> int:
        """The baseline's cases that should have an answer and have none."""
        return int(np.count_nonzero(self.paired.missing[self.paired.candidate.counts == 0]))

    @property
    def wrong_answers(self) -> int:
        answers = self.paired.candidate
        return int((answers.counts - answers.passes).sum()) + self.unpaired_wrong

    def missing_as_failures(self) -> "Member":
        if not self.missing:
            return self
        return replace(
            self,
            paired=self.paired.missing_as_failures(),
            unpaired_wrong=self.unpaired_wrong + self.unpaired_missing,
            unpaired_missing=0,
        )


@dataclass(frozen=True)
class Finding:
    """One pass of the rule over one member, taking its answers as they are."""

    member: Member
    policy: Policy
    p_adjusted: float
    family_level: float
    family_size: int

    @property
    def test_level(self) -> float:
        return self.family_level / self.family_size

    @cached_property
    def interval(self) -> Interval:
        bootstrap = self.policy.interval == "bootstrap"
        return self.member.comparison.interval(self.policy.confidence, bootstrap=bootstrap)

    @property
    def rules_out_margin(self) -> bool:
        return self.interval.low >= -self.member.settings.margin

    def powered_for(self, drop: Fraction) -> bool:
        power = self.member.comparison.power(float(drop), self.test_level)
        return power >= self.policy.power

    @cached_property
    def powered(self) -> bool:
        return self.powered_for(self.member.settings.margin)

    @cached_property
    def shown(self) -> bool:
        member = self.member
        if member.settings.rule == "must_pass":
            return member.wrong_answers > 0
        significant = is_significant(self.p_adjusted, self.family_level)
        return significant and -member.comparison.change > member.settings.margin

    @cached_property
    def blocks_on_regression(self) -> bool:
        settings = self.member.settings
        if not (settings.blocking and self.shown):
            return False
        if settings.rule == "must_pass" or settings.when_underpowered == "block":
            return True
        if settings.underpowered == "warn":
            return self.powered
        return self.powered_for(-self.member.comparison.change)

    @property
    def blocks(self) -> bool:
        settings = self.member.settings
        must_show = settings.blocking and settings.rule == "non_inferiority"
        return self.blocks_on_regression or (must_show and not self.rules_out_margin)


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    status: Status


def assess(members: Sequence[Member], policy: Policy) -> list[Finding]:
    """Test and correct. Missing samples are left out, not weighed: `judge` does that."""
    return _corrected(members, policy, lambda comparison: comparison.p_worse)


def judge(members: Sequence[Member], policy: Policy) -> list[Judgement]:
    seen = assess(members, policy)
    worst = assess([member.missing_as_failures() for member in members], policy)
    # The mirrored test can't be significant where the change isn't a gain.
    mirrored = _corrected(members, policy, lambda c: c.p_better if c.change > 0 else 1.0)
    return [
        Judgement(finding, _status(finding, at_worst, mirror.p_adjusted))
        for finding, at_worst, mirror in zip(seen, worst, mirrored, strict=True)
    ]


def judge_total(total: Member, policy: Policy) -> Judgement:
    """It is a family of its own, at `alpha`."""
    return judge([total], replace(policy, correction="bonferroni"))[0]


def too_many_unpaired(member: Member) -> bool:
    return member.unpaired > MOST_UNPAIRED * len(member.paired)


def _status(seen: Finding, worst: Finding, p_better: float) -> Status:
    member = seen.member
    if seen.blocks_on_regression:
        return Status.BLOCKED
    if member.missing and (
        too_many_unpaired(member)
        or (worst.shown and not seen.shown)
        or (worst.blocks and not seen.blocks)
    ):
        return Status.INCOMPLETE
    if seen.blocks:
        return Status.BLOCKED
    if seen.shown:
        return Status.REGRESSED
    if is_significant(p_better, seen.family_level):
        return Status.IMPROVED
    if member.settings.rule == "must_pass":
        return Status.PASS
    if not seen.powered:
        return Status.UNDERPOWERED
    return Status.PASS if seen.rules_out_margin else Status.INCONCLUSIVE


def family_level(policy: Policy, *, blocking: bool) -> float:
    return policy.fdr if policy.correction == "tiered" and not blocking else policy.alpha


def _corrected(
    members: Sequence[Member], policy: Policy, p_value: Callable[[Comparison], float]
) -> list[Finding]:
    tiered = policy.correction == "tiered"
    families: dict[object, list[int]] = {}
    for index, member in enumerate(members):
        tier = tiered and member.settings.blocking
        families.setdefault(tier if member.in_family else ("alone", index), []).append(index)
    findings = {}
    for family in families.values():
        blocking = members[family[0]].settings.blocking
        adjust = benjamini_hochberg if tiered and not blocking else bonferroni
        adjusted = adjust([p_value(members[index].comparison) for index in family])
        level = family_level(policy, blocking=blocking)
        for index, p in zip(family, adjusted, strict=True):
            findings[index] = Finding(members[index], policy, p, level, len(family))
    return [findings[index] for index in range(len(members))]
