"""Where the variation in repeated answers comes from. Every case here has two samples or more."""

from typing import NamedTuple

import numpy as np

from .answers import Answers, design_effect
from .arrays import Ints

_MOST_TURNS = 20


class Components(NamedTuple):
    between: float  # the variance of the cases' chances of passing
    within: float  # the mean variance of one case's samples, which is half the flip rate


def components(answers: Answers) -> Components:
    """Method-of-moments estimates, with each case weighed equally."""
    rates, counts = answers.rates, answers.counts
    within = rates * (1 - rates) * counts / (counts - 1)
    between = rates.var(ddof=1) - np.mean(within / counts) if len(answers) > 1 else 0.0
    return Components(max(0.0, float(between)), float(within.mean()))


def rerun_design_effect(answers: Answers, cluster: Ints | None) -> float:
    """How far a cluster's cases flip together, from the changes between successive samples."""
    if cluster is None:
        return 1.0
    effects, flips = [], []
    for turn in range(1, min(int(answers.counts.max()), _MOST_TURNS)):
        later = np.minimum(turn, answers.counts - 1)
        changes = answers.passed_at(later).astype(float) - answers.passed_at(later - 1)
        changes *= later == turn
        effects.append(design_effect(changes, cluster))
        flips.append(np.count_nonzero(changes))
    return float(np.average(effects, weights=flips)) if any(flips) else 1.0
