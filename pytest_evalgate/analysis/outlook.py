"""What the rule would do with a comparison that has not been run. It asks the rule itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ..files import limits
from ..gate.rule import Member, assess, uncorrected
from ..policy.model import Policy, Settings
from ..stats.design import Boundary, Design, PlannedCheck, first_true


def levels_of(family: Sequence[Settings], policy: Policy) -> list[float]:
    """The level at which each member of a family is tested."""
    members = [Member("", settings, Design(1, 0.0).expected) for settings in family]
    return [finding.test_level for finding in uncorrected(members, policy)]


@dataclass(frozen=True)
class Outlook:
    design: Design
    settings: Settings
    policy: Policy
    level: float

    @property
    def detectable_drop(self) -> float | None:
        return self.design.expected.detectable_drop(self.level, self.policy.power)

    @property
    def cases_needed(self) -> int | None:
        expected, margin = self.design.expected, float(self.settings.margin)
        if self.settings.rule == "non_inferiority":
            return expected.cases_to_rule_out(margin, self.policy.confidence, self.policy.power)
        return expected.cases_needed(margin, self.level, self.policy.power)

    @property
    def sees_margin(self) -> bool:
        if self.settings.rule == "non_inferiority" or self.design.clusters:
            needed = self.cases_needed
            return needed is not None and needed <= self.design.cases
        power = self.design.expected.power(float(self.settings.margin), self.level)
        return power >= self.policy.power

    @property
    def repeats_needed(self) -> int | None:
        """With the cases that it has. None where no number of repeats is enough."""

        def enough(repeats: int) -> bool:
            return replace(self, design=self.design.with_repeats(repeats)).sees_margin

        return first_true(enough, 1, limits.REPEATS) if enough(limits.REPEATS) else None

    def alarm_chances(self, drops: Sequence[float]) -> list[float]:
        """At each true drop, the chance of a block, or for an advisory category of a warning."""
        alone = Policy(
            correction="bonferroni",
            alpha=self.level,
            power=self.policy.power,
            confidence=self.policy.confidence,
        )
        return _boundary(self.design, self.settings, alone).chances(drops)


@lru_cache(maxsize=1024)
def _boundary(design: Design, settings: Settings, policy: Policy) -> Boundary:
    def alarms(outcome: PlannedCheck) -> bool:
        (finding,) = assess([Member("", settings, outcome)], policy)
        return finding.blocks if settings.blocking else finding.shown

    return Boundary.of(design, alarms)
