"""Forecasts, from a baseline, of which of a candidate's samples will fail.

They use a beta-binomial model of the cases. They set the order of an early-stopped run and the size
of its bets, so they affect how soon it stops, and not how often the stop is wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from .answers import Answers
from .arrays import Floats, Ints

# Changes in the failure rate that are bet on, each with its share of the bets on a regression.
_RISES = {
    -0.3: 0.005,
    -0.1: 0.005,
    -0.03: 0.005,
    0.01: 0.015,
    0.02: 0.04,
    0.04: 0.14,
    0.07: 0.22,
    0.11: 0.26,
    0.18: 0.14,
    0.3: 0.07,
    0.5: 0.05,
    0.9: 0.05,
}
# A baseline without repeats can't show how alike a case's samples are, so these are all tried.
_UNKNOWN_CORRELATIONS = {0.6: 0.35, 0.95: 0.35, 0.2: 0.3}
# A case that never failed may still be the one that breaks, so it keeps a share of the draws.
_LEAST_VARIANCE = 0.01
_SHIFTS = np.linspace(-14, 20, 137)


class Forecasts(NamedTuple):
    """Rows of failure chances, a column for each case, and two ways to weigh the rows."""

    chances: Floats
    if_healthy: Floats
    if_regressed: Floats


def forecasts(baseline: Answers) -> Forecasts:
    """Forecast an unchanged candidate, and candidates whose failure rate has moved."""
    correlations = _correlations(baseline)
    unchanged = [_failure_chances(baseline, correlation) for correlation in correlations]
    changed = _shifted(unchanged[0], unchanged[0].mean() + np.array(list(_RISES)))
    beliefs = np.array(list(correlations.values()))
    return Forecasts(
        np.vstack((*unchanged, changed)),
        if_healthy=np.append(0.94 * beliefs, np.full(len(_RISES), 0.06 / len(_RISES))),
        if_regressed=np.append(0.02 * beliefs, 0.98 * np.array(list(_RISES.values()))),
    )


def likeliest_chances(baseline: Answers) -> Floats:
    """Each case's chance of failing if nothing has changed."""
    return _failure_chances(baseline, next(iter(_correlations(baseline))))


def draw_weights(baseline: Answers, repeats: Ints) -> Floats:
    """Neyman's allocation: each sample is drawn in proportion to its standard deviation."""
    chances = likeliest_chances(baseline)
    deviations = np.sqrt(chances * (1 - chances) + _LEAST_VARIANCE)
    return np.repeat(deviations / np.maximum(repeats, 1), repeats)


def _shifted(chances: Floats, means: Floats) -> Floats:
    """For each of `means`, the chances moved equally on the logit scale to about that mean."""
    levels, level, copies = np.unique(chances, return_inverse=True, return_counts=True)
    reached = expit(logit(levels) + _SHIFTS[:, None]) @ copies / len(chances)
    shifts = np.interp(np.clip(means, 1e-4, 0.99), reached, _SHIFTS)
    return np.asarray(expit(logit(levels) + shifts[:, None])[:, level])


def _failure_rate(baseline: Answers) -> float:
    return float(((1 - baseline.rates).sum() + 0.5) / (len(baseline) + 1))


def _correlations(baseline: Answers) -> dict[float, float]:
    """Values for the correlation between two samples of one case, and the belief in each."""
    if (flip_rate := baseline.flip_rate) is None:
        return _UNKNOWN_CORRELATIONS
    rate = _failure_rate(baseline)
    measured = min(max(1 - flip_rate / (2 * rate * (1 - rate)), 0.02), 0.98)
    # Another model agrees with the baseline less than the baseline does with itself.
    return {measured: 0.97, measured / 4: 0.03}


def _failure_chances(baseline: Answers, correlation: float) -> Floats:
    """The beta-binomial posterior mean: a case's own rate, shrunk towards its category's."""
    trust = baseline.counts * correlation / (1 + (baseline.counts - 1) * correlation)
    return np.asarray(trust * (1 - baseline.rates) + (1 - trust) * _failure_rate(baseline))
