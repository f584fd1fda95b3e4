"""A comparison that has not been run yet, and the chances of the counts that it may give.

A case is fixed with chance `noise` and broken with chance `noise + drop`, as in `power`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from .arrays import Floats, Ints
from .checks import Counts, FlipCounts
from .exact import mcnemar_p
from .power import flip_counts

_NEGLIGIBLE = 1e-7
_MOST_SUMMED_EXACTLY = 400
_SPACED_POINTS = 24


@dataclass(frozen=True)
class Design:
    cases: int
    flip_rate: float  # between two samples of one case
    baseline_repeats: int = 1
    repeats: int = 1
    design_effect: float = 1.0
    clusters: int | None = None
    cluster_size: float = 1.0

    @property
    def averaged_samples(self) -> float:
        return 2 / (1 / self.baseline_repeats + 1 / self.repeats)

    @property
    def noise(self) -> float:
        # With clusters the test uses only as many samples as both runs have.
        shared = min(self.baseline_repeats, self.repeats)
        return self.flip_rate / 2 / (shared if self.clusters else self.averaged_samples)

    @property
    def independent_cases(self) -> int:
        return max(1, int(self.cases / self.design_effect + 1e-6))

    def with_cases(self, cases: int) -> "Design":
        """New cases come in clusters like the old ones."""
        clusters = self.clusters and max(1, round(self.clusters * cases / self.cases))
        return replace(self, cases=cases, clusters=clusters)

    def with_repeats(self, repeats: int) -> "Design":
        return replace(self, repeats=repeats, baseline_repeats=max(repeats, self.baseline_repeats))

    @property
    def expected(self) -> "PlannedCheck":
        """A comparison with this design's noise, for its power and the cases that it needs."""
        return PlannedCheck(self, 0, 0, self.noise)

    def outcome(self, *, broken: int, fixed: int) -> "PlannedCheck":
        """The comparison that gave these equivalent counts."""
        known_noise = self.noise if self.baseline_repeats > 1 else None
        return PlannedCheck(self, broken, fixed, known_noise)


@dataclass(frozen=True)
class PlannedCheck(FlipCounts):
    """A comparison known only by its counts, so that it costs the same at any size."""

    design: Design
    broken_cases: int
    fixed_cases: int
    known_noise: float | None

    @property
    def n(self) -> int:
        return self.design.cases

    @cached_property
    def clusters(self) -> int | None:
        return self.design.clusters

    @cached_property
    def cluster_size(self) -> float:
        return self.design.cluster_size

    @cached_property
    def design_effect(self) -> float:
        return self.design.design_effect

    @cached_property
    def equivalent(self) -> Counts:
        return Counts(self.broken_cases, self.fixed_cases, self.design.independent_cases)

    @cached_property
    def change(self) -> Fraction:
        return Fraction(self.fixed_cases - self.broken_cases, self.design.independent_cases)

    @cached_property
    def p_worse(self) -> float:
        least = 0.5**self.clusters if self.clusters else 0.0
        return max(least, mcnemar_p(broken=self.broken_cases, fixed=self.fixed_cases))

    @cached_property
    def rerun_noise(self) -> float | None:
        return self.known_noise

    @property
    def p_better(self) -> float:
        return replace(self, broken_cases=self.fixed_cases, fixed_cases=self.broken_cases).p_worse

    # A plan has no missing samples, so it also stands for the paired values that it foretells.
    missing_samples = unpaired_cases = 0

    def __len__(self) -> int:
        return self.n

    def compared(self) -> "PlannedCheck":
        return self

    def at_worst(self) -> "PlannedCheck":
        return self


@dataclass(frozen=True)
class Boundary:
    """For each likely number of fixed cases, the fewest broken ones that raise an alarm."""

    n: int
    noise: float
    fixed: Ints
    weights: Floats
    broken: Ints

    @classmethod
    def of(cls, design: Design, alarms: Callable[[PlannedCheck], bool]) -> "Boundary":
        """One more broken case, or one fewer fixed, must never turn `alarms` off."""
        n = design.independent_cases
        fixed, weights = _likely_fixed(n, design.noise)

        def fewest(count: int, start: int) -> int:
            return first_true(
                lambda broken: alarms(design.outcome(broken=broken, fixed=count)), start, n - count
            )

        found = [0]
        for count in fixed.tolist():
            found.append(fewest(count, found[-1]))
        return cls(n, design.noise, fixed, weights, np.array(found[1:]))

    @classmethod
    def of_raw_drop(cls, design: Design, margin: Fraction) -> "Boundary":
        """An alarm on any drop of `margin` or more, with no test."""
        n = max(1, round(design.cases * design.averaged_samples / design.design_effect))
        noise = design.flip_rate / 2
        fixed, weights = _likely_fixed(n, noise)
        return cls(n, noise, fixed, weights, fixed + max(1, math.ceil(margin * n)))

    def chances(self, drops: Sequence[float]) -> list[float]:
        """The chance of an alarm at each true drop."""
        breaks = np.minimum((self.noise + np.array(drops)) / (1 - self.noise), 1.0)
        others = self.n - self.fixed
        tails = bdtrc(np.minimum(self.broken - 1, others), others, breaks[:, None])
        return [min(1.0, float(chance)) for chance in tails @ self.weights]


def _likely_fixed(n: int, noise: float) -> tuple[Ints, Floats]:
    fixed, weights = flip_counts(n, noise)
    likely = np.flatnonzero(weights > _NEGLIGIBLE * weights.max())
    # Where there are many, the chances change so slowly that a few evenly spaced ones will do.
    likely = likely[:: 1 if len(likely) <= _MOST_SUMMED_EXACTLY else len(likely) // _SPACED_POINTS]
    return fixed[likely], weights[likely] / weights[likely].sum()


def first_true(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The first of low..high from which `holds` is true, or else a number past `high`.

    The answer is usually near `low`, so the search strides out from there.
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
