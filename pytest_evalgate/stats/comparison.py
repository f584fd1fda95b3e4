"""What the gate needs to know of a comparison, whether of checks, of scores or only planned.

Values are turned round where lower is better, so a negative change is always a change for the
worse. A drop is in the measure's own unit: a share of the cases for a check.
"""

from fractions import Fraction
from typing import Protocol

from .intervals import Interval

# With fewer changed clusters, their spread says little about the true one: with none it is zero.
FEWEST_CHANGES = 10


class Comparison(Protocol):
    @property
    def n(self) -> int:
        """The cases that have a value in both runs."""

    @property
    def change(self) -> Fraction:
        """The mean of the cases' differences."""

    @property
    def broken_cases(self) -> int:
        """The cases that got worse."""

    @property
    def fixed_cases(self) -> int: ...

    @property
    def p_worse(self) -> float: ...

    @property
    def p_better(self) -> float: ...

    def interval(self, confidence: float, *, bootstrap: bool = False) -> Interval: ...

    def power(self, drop: float, level: float) -> float:
        """The chance of finding a true drop. A worse candidate never has less of it."""

    def is_powered(self, drop: float, level: float, wanted_power: float) -> bool:
        """Whether a report may say that such a drop would have been found."""

    def detectable_drop(self, level: float, wanted_power: float) -> float | None: ...

    def cases_needed(self, drop: float, level: float, wanted_power: float) -> int | None:
        """How many cases like these, in clusters like these, it takes to find `drop`."""

    def cases_to_rule_out(self, drop: float, confidence: float, wanted_power: float) -> int | None:
        """How many it takes for the interval to rule out `drop`, when nothing is worse."""
