"""From each member's paired values to its status: test, correct, and ask its rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import numpy as np

from ..policy.model import Policy, Settings
from ..stats.answers import Paired
from ..stats.arrays import Ints
from ..stats.comparison import Comparison, PairedValues
from ..stats.corrections import benjamini_hochberg, bonferroni, is_significant
from ..stats.intervals import Interval
from .breaks import Breaks
from .metrics import PASS_FAIL, Measure
from .rules import Cause, Rule, rule_of
from .status import Facts, Shortfall, status_of
from .status import Status as Status

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Values = TypeVar("Values", bound=PairedValues, default=Paired)
else:
    from typing import TypeVar

    Values = TypeVar("Values")

MOST_UNPAIRED = Fraction(1, 5)
NO_CASES: Ints = np.zeros(0, dtype=np.int32)
# A score that equals its margin or its floor must not cross it by a rounding error.
_ROUNDING = 1e-9


class Level(NamedTuple):
    """The candidate's rate or mean over all its answered cases, for a floor or a ceiling."""

    seen: float
    at_worst: float  # with a bad value for each missing sample


@dataclass(frozen=True)
class Member(Generic[Values]):
    """One test in the family: a measure, on a category or on a pool of categories."""

    name: str
    settings: Settings
    paired: Values
    category: str = ""
    measure: Measure = PASS_FAIL
    cases: Ints = field(default_factory=lambda: NO_CASES)  # which of the baseline's it holds
    in_family: bool = True  # False where the baseline has nothing to test against
    is_pool: bool = False
    tolerates_missing: bool = False  # a default pool, whose categories answer for their own
    # For a rule that also covers the cases that have no baseline to pair with.
    unpaired_wrong: int = 0
    unpaired_missing: int = 0
    crashed: int = 0  # new cases without an answer, where most of an eval's are so
    level: Level | None = None
    breaks: Breaks | None = None

    @property
    def rule(self) -> Rule:
        return rule_of(self.settings)

    @cached_property
    def comparison(self) -> Comparison:
        return self.paired.compared()

    @property
    def missing(self) -> int:
        return self.paired.missing_samples + self.unpaired_missing

    @property
    def unpaired(self) -> int:
        return self.paired.unpaired_cases

    @property
    def wrong_answers(self) -> int:
        if not isinstance(self.paired, Paired):
            return 0
        answers = self.paired.candidate
        return int((answers.counts - answers.passes).sum()) + self.unpaired_wrong

    def crossed_limit(self) -> Cause | None:
        floor, ceiling = self.settings.floor, self.settings.ceiling
        if self.level and floor is not None and _exceeds(floor, self.level.seen):
            return "floor"
        if self.level and ceiling is not None and _exceeds(self.level.seen, ceiling):
            return "ceiling"
        return None

    def missing_as_failures(self) -> "Member[Any]":
        if self.tolerates_missing or not (self.missing or self.level):
            return self
        return replace(
            self,
            paired=self.paired.at_worst() if self.missing else self.paired,  # type: ignore[arg-type]
            unpaired_wrong=self.unpaired_wrong + self.unpaired_missing,
            unpaired_missing=0,
            level=self.level and self.level._replace(seen=self.level.at_worst),
        )


def _exceeds(value: Fraction | float, limit: Fraction | float) -> bool:
    return value - limit > _ROUNDING * abs(float(limit))


@dataclass(frozen=True)
class Finding(Generic[Values]):
    """What one member's values show, taking them as they are."""

    member: Member[Values]
    policy: Policy
    p_adjusted: float
    family_level: float
    family_size: int

    @property
    def test_level(self) -> float:
        return self.family_level * self.member.rule.level_share / self.family_size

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
        margin = float(self.member.settings.margin)
        return self.member.comparison.is_powered(margin, self.test_level, self.policy.power)

    @cached_property
    def violations(self) -> tuple[Cause, ...]:
        """The plain requirements that aren't met. They need no significance and no power."""
        found = self.member.rule.violation(self.member), self.member.crossed_limit()
        return tuple(cause for cause in found if cause)

    @cached_property
    def drop_shown(self) -> bool:
        member = self.member
        return (
            member.rule.has_margin
            and is_significant(self.p_adjusted, self.family_level * member.rule.level_share)
            and _exceeds(-member.comparison.change, member.settings.margin)
        )

    @property
    def shown(self) -> bool:
        return bool(self.violations) or self.drop_shown

    @cached_property
    def drop_blocks(self) -> bool:
        settings = self.member.settings
        if not (settings.blocking and self.drop_shown):
            return False
        if settings.when_underpowered == "block":
            return True
        warns = settings.when_underpowered == "warn"
        return self.powered_for(settings.margin if warns else -self.member.comparison.change)

    @property
    def blocks_on_regression(self) -> bool:
        return (self.member.settings.blocking and bool(self.violations)) or self.drop_blocks

    @property
    def lacks_proof(self) -> bool:
        member = self.member
        must_prove = member.settings.blocking and member.rule.demands_proof and member.in_family
        return must_prove and not self.rules_out_margin

    @property
    def blocks(self) -> bool:
        return self.blocks_on_regression or self.lacks_proof

    @property
    def causes(self) -> tuple[Cause, ...]:
        """Why it blocks or, if it doesn't, why it warns."""
        if self.drop_blocks or (self.drop_shown and not self.blocks_on_regression):
            return (*self.violations, "drop")
        return self.violations or (("not ruled out",) if self.lacks_proof else ())


@dataclass(frozen=True)
class Judgement(Generic[Values]):
    finding: Finding[Values]
    facts: Facts
    shortfall: Shortfall | None = None

    @property
    def status(self) -> Status:
        return status_of(self.facts)


def assess(members: Sequence[Member[Values]], policy: Policy) -> list[Finding[Values]]:
    """Test and correct. Missing samples are left out, not weighed: `judge` does that."""
    return _corrected(members, policy, lambda comparison: comparison.p_worse)


def judge(members: Sequence[Member[Values]], policy: Policy) -> list[Judgement[Values]]:
    seen = assess(members, policy)
    worst = assess([member.missing_as_failures() for member in members], policy)
    # The mirrored test can't be significant where the change isn't a gain.
    mirrored = _corrected(members, policy, lambda c: c.p_better if c.change > 0 else 1.0)
    return [
        _judgement(finding, at_worst, mirror.p_adjusted)
        for finding, at_worst, mirror in zip(seen, worst, mirrored, strict=True)
    ]


def judge_total(total: Member, policy: Policy) -> Judgement:
    """The total never blocks, so it is tested alone, at `alpha`."""
    return judge([total], replace(policy, correction="bonferroni"))[0]


def too_many_unpaired(member: Member[Any]) -> bool:
    return member.unpaired > MOST_UNPAIRED * len(member.paired)


def _judgement(seen: Finding[Values], worst: Finding[Any], p_better: float) -> Judgement[Values]:
    shortfall = _shortfall(seen, worst)
    needs_power = seen.member.rule.needs_power and seen.member.in_family
    facts = Facts(
        blocks_on_regression=seen.blocks_on_regression,
        incomplete=shortfall is not None,
        blocks=seen.blocks,
        shown=seen.shown,
        improved=is_significant(p_better, seen.family_level),
        powered=not needs_power or seen.powered,
        rules_out_margin=not needs_power or (seen.powered and seen.rules_out_margin),
    )
    return Judgement(seen, facts, shortfall)


def _shortfall(seen: Finding[Any], worst: Finding[Any]) -> Shortfall | None:
    member = seen.member
    if too_many_unpaired(member):
        return "unpaired"
    if member.crashed:
        return "new cases crashed"
    if member.breaks and member.breaks.open and not member.breaks.confirmed:
        return "open failures"
    hidden = (worst.shown and not seen.shown) or (worst.blocks and not seen.blocks)
    has_gaps = member.missing or (member.level and member.level.seen != member.level.at_worst)
    return "missing" if hidden and has_gaps and not member.tolerates_missing else None


def family_level(policy: Policy, *, blocking: bool) -> float:
    return policy.fdr if policy.correction == "tiered" and not blocking else policy.alpha


def uncorrected(members: Sequence[Member[Values]], policy: Policy) -> list[Finding[Values]]:
    """Findings with each member's level but no p-value, for what is needed before a run."""
    return _corrected(members, policy, None)


def _corrected(
    members: Sequence[Member[Values]], policy: Policy, p_value: Callable[[Comparison], float] | None
) -> list[Finding[Values]]:
    tiered = policy.correction == "tiered"
    families: dict[object, list[int]] = {}
    for index, member in enumerate(members):
        tier = tiered and member.settings.blocking
        families.setdefault(tier if member.in_family else ("alone", index), []).append(index)
    findings = {}
    for family in families.values():
        blocking = members[family[0]].settings.blocking
        adjust = benjamini_hochberg if tiered and not blocking else bonferroni
        adjusted = adjust([p_value(members[i].comparison) if p_value else 1.0 for i in family])
        level = family_level(policy, blocking=blocking)
        for index, p in zip(family, adjusted, strict=True):
            findings[index] = Finding(members[index], policy, p, level, len(family))
    return [findings[index] for index in range(len(members))]
