"""The plan for a comparison of passes and failures that has not been run yet.

The chance of an alarm is a sum over the tables of broken and fixed cases that the run may give.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import betainc

from .arrays import Floats, Ints
from .checks import Counts, FlipCounts
from .exact import mcnemar_p
from .layout import Alarms, Layout, NothingMissing, first_true
from .power import flip_counts

_NEGLIGIBLE = 1e-7
_MOST_SUMMED_EXACTLY = 400
_SPACED_POINTS = 24


@dataclass(frozen=True)
class Design(Layout):
    """The layout of a check. Its mean is the pass rate."""

    @property
    def flip_rate(self) -> float:
        return self.rerun_variance

    @property
    def noise(self) -> float:
        """The chance that a case is fixed, or that it is broken, with nothing changed."""
        # With clusters the test uses only as many samples as both runs have.
        shared = min(self.baseline_repeats, self.repeats)
        return self.flip_rate / 2 / (shared if self.clusters else self.averaged_samples)

    @property
    def independent_cases(self) -> int:
        return max(1, int(self.cases / self.design_effect + 1e-6))

    @property
    def beta_shape(self) -> tuple[float, float]:
        """The beta distribution of pass chances that has this pass rate and this flip rate."""
        rate = min(max(self.mean, 1e-6), 1 - 1e-6)
        correlation = min(max(1 - self.flip_rate / (2 * rate * (1 - rate)), 1e-3), 1 - 1e-3)
        size = 1 / correlation - 1
        return rate * size, (1 - rate) * size

    @property
    def largest_drop(self) -> float:
        return self.mean

    # A rate moves in whole samples, so the normal model needs a continuity correction.
    def chance_below(self, limit: float, known_samples: float) -> float:
        samples = self.cases * self.repeats
        fewest = math.ceil(round(limit * samples, 9))
        return super().chance_below((fewest - 0.5) / samples, known_samples) if fewest else 0.0

    def chance_above(self, limit: float, known_samples: float) -> float:
        return replace(self, mean=1 - self.mean).chance_below(1 - limit, known_samples)

    def dropped(self, drop: float) -> "PlannedCheck":
        n, noise = self.independent_cases, self.noise * (1 - _share_broken(drop, self.mean))
        return self.outcome(broken=round(n * (noise + drop)), fixed=round(n * noise))

    @property
    def expected(self) -> "PlannedCheck":
        return PlannedCheck(self, 0, 0, self.noise)

    def outcome(self, *, broken: int, fixed: int) -> "PlannedCheck":
        """The comparison that gave these equivalent counts."""
        known_noise = self.noise if self.baseline_repeats > 1 else None
        return PlannedCheck(self, broken, fixed, known_noise)

    def boundary(self, alarms: Alarms) -> "Boundary":
        n = self.independent_cases
        likely = _likely_fixed(n, self.noise)[0]
        # A true drop leaves fewer cases to be fixed by noise.
        fewer = np.linspace(0, likely[0], _SPACED_POINTS // 2, endpoint=False).astype(int)
        fixed = np.union1d(fewer, likely)

        def fewest(count: int, start: int) -> int:
            return first_true(
                lambda broken: alarms(self.outcome(broken=broken, fixed=count)), start, n - count
            )

        found = [0]
        for count in fixed.tolist():
            found.append(fewest(count, found[-1]))
        return Boundary(n, self.noise, self.mean, fixed, np.array(found[1:]))

    def chance_of_raw_drop(self, margin: Fraction) -> float:
        n = max(1, round(self.cases * self.averaged_samples / self.design_effect))
        fixed = _likely_fixed(n, self.flip_rate / 2)[0]
        broken = fixed + max(1, math.ceil(margin * n))
        return Boundary(n, self.flip_rate / 2, self.mean, fixed, broken).chances([0.0])[0]


@dataclass(frozen=True)
class PlannedCheck(FlipCounts, NothingMissing):
    """A comparison known only by its counts, so that it costs the same at any size."""

    design: Design
    broken_cases: int
    fixed_cases: int
    known_noise: float | None

    def __len__(self) -> int:
        return self.n

    @property
    def n(self) -> int:
        return self.design.cases

    @property
    def clusters(self) -> int | None:
        return self.design.clusters

    @property
    def cluster_size(self) -> float:
        return self.design.cluster_size

    @property
    def design_effect(self) -> float:
        return self.design.design_effect

    @property
    def rerun_noise(self) -> float | None:
        return self.known_noise

    @property
    def equivalent(self) -> Counts:
        return Counts(self.broken_cases, self.fixed_cases, self.design.independent_cases)

    @cached_property
    def change(self) -> Fraction:
        return Fraction(self.fixed_cases - self.broken_cases, self.design.independent_cases)

    @property
    def p_worse(self) -> float:
        least = 0.5**self.clusters if self.clusters else 0.0
        return max(least, mcnemar_p(broken=self.broken_cases, fixed=self.fixed_cases))

    @property
    def p_better(self) -> float:
        return replace(self, broken_cases=self.fixed_cases, fixed_cases=self.broken_cases).p_worse


@dataclass(frozen=True)
class Boundary:
    """For some numbers of fixed cases, the fewest broken ones that raise an alarm."""

    n: int
    noise: float
    rate: float
    fixed: Ints
    broken: Ints

    def chances(self, drops: Sequence[float]) -> list[float]:
        return list(map(self._chance, drops))

    def _chance(self, drop: float) -> float:
        """In a true drop a share of the cases always fail, and the others flip as before."""
        share = _share_broken(drop, self.rate)
        noise = self.noise * (1 - share)
        fixed, weights = _likely_fixed(self.n, noise)
        needed = np.rint(np.interp(fixed, self.fixed, self.broken))
        # A case that failed before and now always fails can't break. When every case fails,
        # that leaves exactly those that passed, and each of them is broken.
        out_of_play = share * (1 - self.rate)
        others = np.round(self.n * (1 - out_of_play) - fixed, 6)
        breaks = min(1.0, (noise + share * self.rate) / max(1 - out_of_play - noise, 1e-12))
        # This is the binomial tail, for a number of trials that need not be whole.
        tails = betainc(needed.clip(1), (others - needed + 1).clip(1e-9), breaks)
        tails = np.where(needed < 1, 1.0, tails * (needed < others + 1))
        return min(1.0, float(tails @ weights))


def _share_broken(drop: float, rate: float) -> float:
    return min(1.0, drop / rate) if rate else 0.0


def _likely_fixed(n: int, noise: float) -> tuple[Ints, Floats]:
    fixed, weights = flip_counts(n, noise)
    likely = np.flatnonzero(weights > _NEGLIGIBLE * weights.max())
    # Where there are many, the chances change so slowly that a few evenly spaced ones will do.
    likely = likely[:: 1 if len(likely) <= _MOST_SUMMED_EXACTLY else len(likely) // _SPACED_POINTS]
    return fixed[likely], weights[likely] / weights[likely].sum()
