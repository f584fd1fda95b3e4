"""What the plans for a check and for a score share: the size and noise of a future comparison."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Protocol

from scipy.special import ndtr

if TYPE_CHECKING:
    from typing_extensions import Self

Alarms = Callable[[Any], bool]  # whether a planned comparison blocks, or warns


class AlarmChances(Protocol):
    def chances(self, drops: Sequence[float]) -> list[float]:
        """The chance of an alarm at each true drop."""


@dataclass(frozen=True)
class Layout(ABC):
    """What is known of a comparison before it is run. Higher values are better."""

    cases: int
    rerun_variance: float  # of the difference between two samples of one case
    baseline_repeats: int = 1
    repeats: int = 1
    design_effect: float = 1.0
    clusters: int | None = None
    cluster_size: float = 1.0
    mean: float = 1.0

    @property
    def averaged_samples(self) -> float:
        return 2 / (1 / self.baseline_repeats + 1 / self.repeats)

    def with_cases(self, cases: int) -> "Self":
        """New cases come in clusters like the old ones."""
        clusters = self.clusters and max(1, round(self.clusters * cases / self.cases))
        return replace(self, cases=cases, clusters=clusters)

    def with_repeats(self, repeats: int) -> "Self":
        return replace(self, repeats=repeats, baseline_repeats=max(repeats, self.baseline_repeats))

    def chance_of_gap(self, gap: float, known_samples: float) -> float:
        """The chance that a rerun's mean is over `gap` to one side of `mean`.

        It is the normal prediction interval, as `mean` came from `known_samples` samples a case.
        """
        averaging = (1 / self.repeats + 1 / known_samples) / 2
        error = math.sqrt(self.rerun_variance * averaging * self.design_effect / self.cases)
        return float(ndtr(-gap / error)) if error else float(gap < -1e-9 * abs(self.mean))

    def chance_below(self, limit: float, known_samples: float) -> float:
        return self.chance_of_gap(self.mean - limit, known_samples)

    def chance_above(self, limit: float, known_samples: float) -> float:
        return self.chance_of_gap(limit - self.mean, known_samples)

    @property
    @abstractmethod
    def largest_drop(self) -> float: ...

    @abstractmethod
    def dropped(self, drop: float) -> Any:
        """The planned comparison that a true drop gives on average."""

    @property
    @abstractmethod
    def expected(self) -> Any:
        """The planned comparison with no change, for its power and the cases that it needs."""

    @abstractmethod
    def boundary(self, alarms: Alarms) -> AlarmChances:
        """A worse result must never turn `alarms` off."""

    @abstractmethod
    def chance_of_raw_drop(self, margin: Fraction) -> float:
        """How often noise alone gives a drop of `margin` or more."""


class NothingMissing:
    """A planned comparison has no missing samples, so it also serves as its own paired values."""

    missing_samples = unpaired_cases = 0

    def compared(self) -> "Self":
        return self

    def at_worst(self) -> "Self":
        return self


def first_true(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The first of low..high from which `holds` is true, or else a number past `high`.

    The answer is usually near `low`, so this is a galloping search from there.
    """
    stride = 1
    while low <= high and not holds(probe := min(low + stride - 1, high)):
        low, stride = probe + 1, stride * 2
    if low > high:
        return low
    while low < probe:
        middle = (low + probe) // 2
        low, probe = (low, middle) if holds(middle) else (middle + 1, probe)
    return low
