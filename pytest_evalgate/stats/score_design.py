"""The plan for a comparison of scores that has not been run yet.

It takes the cases' differences to be normal, and a true drop to move them all alike. Student's
t test then stands in for the gate's sign-flip test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import chdtri, ndtr, stdtr

from .arrays import Floats
from .comparison import FEWEST_CHANGES
from .intervals import Interval
from .layout import Alarms, Layout, NothingMissing, first_true
from .scores import ScorePower, interval_reach

_SPREADS = 5  # the points of the Gauss-Hermite sum over the spread that a run may show
_STEPS_PER_ERROR = 64
_MOST_STEPS = 1 << 48


@dataclass(frozen=True)
class ScoreDesign(Layout):
    changing_share: float = 1.0  # of the cases, between two samples
    value_range: float = 0.0
    worst_value: float = -math.inf

    @property
    def units(self) -> int:
        return self.clusters or self.cases

    @property
    def deviation(self) -> float:
        """The standard deviation of a case's change, allowing for repeats and clusters."""
        return math.sqrt(self.rerun_variance / self.averaged_samples * self.design_effect)

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.cases)

    @property
    def largest_drop(self) -> float:
        return self.mean - self.worst_value

    @property
    def expected(self) -> "PlannedScore":
        return self.dropped(0.0)

    def dropped(self, drop: float, spread: float = 1.0) -> "PlannedScore":
        """`spread` is the deviation that the run shows, as a multiple of the true one."""
        deviation = self.deviation * spread
        # The gate estimates the noise from the gains alone, and a drop leaves fewer of them.
        shift = -drop * math.sqrt(self.cases / self.units) / deviation if deviation else 0.0
        density = math.exp(-shift * shift / 2) / math.sqrt(2 * math.pi)
        gains = max(0.0, 2 * ((1 + shift * shift) * float(ndtr(shift)) + shift * density))
        samples = self.cases / self.units * max(self.baseline_repeats, self.repeats)
        changed = self.units * (1 - (1 - self.changing_share) ** samples)
        few_change = (self.units if drop else changed) < FEWEST_CHANGES
        return PlannedScore(
            cases=self.cases,
            units=self.units,
            deviation=deviation * math.sqrt(gains),
            fall=max(self.value_range, abs(self.mean)) * few_change,
            change=Fraction(-drop),
            error=self.error * spread,
        )

    def boundary(self, alarms: Alarms) -> "ScoreBoundary":
        points, weights = hermegauss(_SPREADS)
        freedom = max(self.units - 1, 1)
        spreads = np.sqrt(chdtri(freedom, ndtr(-points)) / freedom)
        step = self.error / _STEPS_PER_ERROR or abs(self.mean) * 1e-6 or 1e-9

        def alarms_at(spread: float, steps: int) -> bool:
            return alarms(self.dropped(steps * step, spread))

        lowest = -8 * _STEPS_PER_ERROR
        least = [first_true(partial(alarms_at, s), lowest, _MOST_STEPS) for s in spreads.tolist()]
        return ScoreBoundary(self.error, (np.array(least) - 0.5) * step, weights / weights.sum())

    def chance_of_raw_drop(self, margin: Fraction) -> float:
        return float(ndtr(-float(margin) / self.error)) if self.error else 0.0


@dataclass(frozen=True, kw_only=True)
class PlannedScore(ScorePower, NothingMissing):
    """A comparison known only by its mean difference and that mean's standard error."""

    change: Fraction
    error: float

    def __len__(self) -> int:
        return self.cases

    @property
    def n(self) -> int:
        return self.cases

    @property
    def broken_cases(self) -> int:
        return round(self.cases * float(ndtr(-self._t / math.sqrt(self.cases))))

    @property
    def fixed_cases(self) -> int:
        return self.cases - self.broken_cases

    @property
    def _t(self) -> float:
        if not self.change:
            return 0.0
        return self.change / self.error if self.error else math.copysign(math.inf, self.change)

    @property
    def p_worse(self) -> float:
        return self._p_value(self._t)

    @property
    def p_better(self) -> float:
        return self._p_value(-self._t)

    def _p_value(self, t: float) -> float:
        return max(0.5**self.units, float(stdtr(max(self.units - 1, 1), t)))

    def interval(self, confidence: float, *, bootstrap: bool = False) -> Interval:
        reach = interval_reach(self.error, self.units, self.fall, confidence)
        return Interval(self.change - reach, self.change + reach)


@dataclass(frozen=True)
class ScoreBoundary:
    """For each spread that a run may show, the least measured drop that raises an alarm."""

    error: float
    least: Floats
    weights: Floats

    def chances(self, drops: Sequence[float]) -> list[float]:
        beyond = np.array(drops)[:, None] - self.least
        tails = ndtr(beyond / self.error) if self.error else beyond > 0
        return [min(1.0, float(chance)) for chance in tails @ self.weights]
