"""What picking the best of several variants gains by luck alone."""

import numpy as np

from .arrays import Floats, Ints

_DRAWS = 20_000


def expected_maximum(covariance: Floats) -> float:
    """Of normal variables with mean zero, by seeded simulation."""
    variances, axes = np.linalg.eigh(covariance)
    # The symmetric root doesn't depend on which axes the solver happens to pick.
    root = (axes * np.sqrt(variances.clip(0))) @ axes.T
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(root))) @ root
    # By symmetry it is half the expected range, in which all that the variables share cancels.
    return float(np.ptp(draws, axis=1).mean() / 2)


def selection_bias(differences: Floats, cluster: Ints | None) -> float:
    """The best variant's expected gain if none were better. A row holds a variant's differences.

    The variants share a baseline, and maybe more, so their covariance is measured and not assumed.
    """
    cases = differences.shape[1]
    sums = differences - differences.mean(axis=1, keepdims=True)
    if cluster is not None and cluster.max() > 0:
        sums = np.array([np.bincount(cluster, row) for row in sums])
    units = sums.shape[1]
    return expected_maximum(sums @ sums.T * units / max(1, units - 1) / cases**2)
