"""Comparing scores: a permutation test, Student's interval, and power from the normal model."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from . import intervals, power
from .answers import cluster_index, design_effect
from .arrays import Bools, Floats, Ints
from .comparison import FEWEST_CHANGES
from .intervals import Interval
from .permutation import permutation_p
from .values import Values

# The worst difference would be too harsh for a missing score: one outlier in a cost would decide.
MISSING_PERCENTILE = 10
_MOST_OTHER_DEALS = 10
_ROUNDING = 1e-12


@dataclass(frozen=True)
class PairedScores:
    """The same cases in two runs. Each has a baseline value; the candidate may have none."""

    baseline: Values
    candidate: Values
    clusters: Ints  # a number for each cluster, and -1 for a case in none
    missing: Ints  # planned candidate samples without a value

    @classmethod
    def complete(
        cls, baseline: Values, candidate: Values, clusters: Ints | None = None
    ) -> "PairedScores":
        none = np.zeros(len(baseline), dtype=np.int32)
        return cls(baseline, candidate, none - 1 if clusters is None else clusters, none)

    def __len__(self) -> int:
        return len(self.baseline)

    def take(self, cases: Ints | Bools) -> "PairedScores":
        sides = self.baseline.take(cases), self.candidate.take(cases)
        return PairedScores(*sides, self.clusters[cases], self.missing[cases])

    @property
    def missing_samples(self) -> int:
        return int(self.missing.sum())

    @property
    def unpaired_cases(self) -> int:
        return int(np.count_nonzero(self.missing[self.candidate.counts == 0]))

    def compared(self) -> "ScoreComparison":
        both = self.take(self.candidate.counts > 0)
        return ScoreComparison(both.baseline, both.candidate, cluster_index(both.clusters))

    def at_worst(self) -> "PairedScores":
        seen = self.compared().differences
        bad = float(np.percentile(seen, MISSING_PERCENTILE)) if len(seen) else 0.0
        candidate = self.candidate.with_copies(self.baseline.means + bad, self.missing)
        return PairedScores.complete(self.baseline, candidate, self.clusters)


@dataclass(frozen=True)
class ScorePower:
    """What a mean of `cases` differences can show. They come in `units` independent groups."""

    cases: int
    units: int
    deviation: float  # of a case's difference with nothing changed, allowing for clusters
    rare_fall: float = 0.0  # the size of a fall that too few cases changed to rule out

    def power(self, drop: float, level: float) -> float:
        # With too few units, not even a drop in every one of them is significant.
        if 0.5**self.units > level or drop <= 0:
            return 0.0
        if not self.deviation:
            return 1.0
        return float(ndtr(drop * math.sqrt(self.cases) / self.deviation + ndtri(level)))

    def detectable_drop(self, level: float, wanted_power: float) -> float | None:
        if 0.5**self.units > level:
            return None
        drop = float(ndtri(wanted_power) - ndtri(level)) * self.deviation / math.sqrt(self.cases)
        if not self.rare_fall:
            return drop
        share = power.detectable_drop(n=self.units, noise=0.0, level=level, power=wanted_power)
        return None if share is None else max(drop, share * self.rare_fall)

    def cases_needed(self, drop: float, level: float, wanted_power: float) -> int | None:
        if drop <= 0:
            return None
        # The test has to learn the spread too, which costs about z^2 more units.
        z, size = -float(ndtri(level)), self.cases / max(self.units, 1)
        cases = ((z + float(ndtri(wanted_power))) * self.deviation / drop) ** 2 + z * z * size
        units: int | None = math.ceil(-math.log2(level))
        if self.rare_fall > drop:
            share = drop / self.rare_fall
            units = power.cases_needed(noise=0.0, drop=share, level=level, power=wanted_power)
        if units is None or cases > power.MOST_CASES:
            return None
        return math.ceil(max(cases, units * size))


@dataclass(frozen=True)
class ScoreComparison:
    """Every figure is computed when it is first read, so a simulation pays for what it uses."""

    baseline: Values
    candidate: Values
    cluster: Ints | None

    @property
    def n(self) -> int:
        return len(self.baseline)

    @property
    def clusters(self) -> int | None:
        return None if self.cluster is None else len(self._sums)

    @cached_property
    def differences(self) -> Floats:
        return _difference(self.candidate.means, self.baseline.means)

    @property
    def broken_cases(self) -> int:
        return int(np.count_nonzero(self.differences < 0))

    @property
    def fixed_cases(self) -> int:
        return int(np.count_nonzero(self.differences > 0))

    @cached_property
    def _sums(self) -> Floats:
        return self._by_cluster(self.differences)

    def _by_cluster(self, values: Floats) -> Floats:
        if self.cluster is None:
            return values
        gains, losses = (np.bincount(self.cluster, part.clip(0)) for part in (values, -values))
        return _difference(gains.astype(float), losses.astype(float))

    @cached_property
    def change(self) -> Fraction:
        return Fraction(float(self.differences.mean())) if self.n else Fraction(0)

    @cached_property
    def design_effect(self) -> float:
        largest = np.abs(self.differences).max(initial=0)
        return design_effect(self.differences / largest, self.cluster) if largest else 1.0

    @cached_property
    def p_worse(self) -> float:
        return self._p_value(1)

    @cached_property
    def p_better(self) -> float:
        return self._p_value(-1)

    def _p_value(self, sign: int) -> float:
        flipped = permutation_p(-sign * self._sums[:, None])
        if np.array_equal(self.baseline.counts, self.candidate.counts):
            return flipped
        # Unequal repeats skew the differences, which alone would break the sign-flip test's level.
        return max(flipped, permutation_p(sign * self._other_deals))

    @cached_property
    def _other_deals(self) -> Floats:
        """A case's samples are cut into stretches as long as the shorter run's.

        With nothing changed, any one of them might have been the shorter run's, in the same place
        for all the cases of a cluster.
        """
        before, after = self.baseline, self.candidate
        baseline_is_longer = before.counts.sum() >= after.counts.sum()
        sizes = np.minimum(before.counts, after.counts)
        deals = np.minimum(
            (before if baseline_is_longer else after).counts // sizes, _MOST_OTHER_DEALS
        )
        unit = np.arange(self.n) if self.cluster is None else self.cluster
        shared = np.full(len(self._sums), _MOST_OTHER_DEALS)
        np.minimum.at(shared, unit, deals)
        columns = []
        for deal in range(shared.max()):
            far = sizes * np.minimum(deal, deals - 1)
            gaps = _difference(
                before.stretch_means(far * baseline_is_longer, sizes),
                after.stretch_means(far * (not baseline_is_longer), sizes),
            )
            columns.append(
                np.where(deal < shared, self._by_cluster(gaps) * (1 + 1 / shared), np.nan)
            )
        return np.column_stack(columns)

    @cached_property
    def _rare_fall(self) -> float:
        """Where few clusters changed, how far a case might yet fall: the whole range, or to 0."""
        if not self.n or np.count_nonzero(self._sums) >= FEWEST_CHANGES:
            return 0.0
        seen = np.concatenate((self.baseline.in_order, self.candidate.in_order))
        return max(float(np.ptp(seen)), abs(float(self.baseline.means.mean())))

    def interval(self, confidence: float, *, bootstrap: bool = False) -> Interval:
        if not self.n:
            return Interval(-math.inf, math.inf)
        sizes, units, change = (
            self._by_cluster(np.ones(self.n)),
            len(self._sums),
            float(self.change),
        )
        if bootstrap and not self._rare_fall:
            return intervals.bootstrap(sums=self._sums, sizes=sizes, confidence=confidence)
        residuals = self._sums - change * sizes
        error = abs(change)
        if units > 1:
            error = math.sqrt(residuals @ residuals * units / (units - 1)) / self.n
        if self.baseline.counts.sum() > self.candidate.counts.sum():
            # The longer run has seen outliers that the shorter one may have missed by chance.
            error = max(error, self.rerun_error or 0.0)
        reach = interval_reach(error, units, self._rare_fall, confidence)
        return Interval(change - reach, change + reach)

    @cached_property
    def rerun_error(self) -> float | None:
        """The standard error of the change that the baseline's repeats predict, if it has any."""
        if (variance := self.baseline.within_variance) is None:
            return None
        shrink = np.mean(1 / self.baseline.counts + 1 / self.candidate.counts)
        return math.sqrt(variance * shrink / self.n)

    @cached_property
    def sensitivity(self) -> ScorePower:
        """The noise comes from the gains alone, so that a worse regression never looks noisier."""
        gains = self._sums.clip(0)
        deviation = math.sqrt(2 * (gains @ gains) / max(self.n, 1))
        return ScorePower(self.n, len(gains), deviation, self._rare_fall)

    def power(self, drop: float, level: float) -> float:
        return self.sensitivity.power(drop, level)

    def is_powered(self, drop: float, level: float, wanted_power: float) -> bool:
        least = self.detectable_drop(level, wanted_power)
        return least is not None and drop > 0 and least <= drop

    def detectable_drop(self, level: float, wanted_power: float) -> float | None:
        return self.sensitivity.detectable_drop(level, wanted_power)

    def cases_needed(self, drop: float, level: float, wanted_power: float) -> int | None:
        return self.sensitivity.cases_needed(drop, level, wanted_power)

    def cases_to_rule_out(self, drop: float, confidence: float, wanted_power: float) -> int | None:
        return self.cases_needed(drop, (1 - confidence) / 2, wanted_power)


def interval_reach(error: float, units: int, rare_change: float, confidence: float) -> float:
    """Half the width of Student's interval for a mean with this standard error.

    As in Wilson's interval, z^2 unseen units that change by `rare_change` are allowed for.
    """
    z = intervals.quantile(confidence)
    unseen = rare_change * z * z / (units + z * z) / 2
    return unseen + math.hypot(unseen, intervals.quantile(confidence, max(units, 2)) * error)


def _difference(one: Floats, other: Floats) -> Floats:
    """Exactly zero where the two differ only by rounding, as sums in another order do."""
    gap = one - other
    return np.where(np.abs(gap) <= _ROUNDING * np.abs(one), 0.0, gap)
