"""The permutation test for real-valued differences. A small p-value says that they are negative.

Each unit (a case or a cluster) could equally have been dealt out between the runs in a few other
ways. With one other way, this is Fisher's sign-flip test. The p-value is the chance that a random
deal of every unit gives a total as low as the observed one.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.special import ndtr

from .arrays import Floats, Ints
from .roots import crossing

# Up to these sizes the distribution is convolved. Beyond them the saddlepoint is as accurate.
_MOST_UNITS = 400
_MOST_CELLS = 20_000_000
_GRID = 1 << 14
_FINEST_STEP = 1e-7


def permutation_p(others: Floats) -> float:
    """A row holds what each other deal of one unit would add to the total, and NaN for no deal."""
    others = others[(np.nan_to_num(others) != 0).any(axis=1)]
    if not len(others):
        return 1.0
    deals = np.column_stack((np.zeros(len(others)), others))
    chances = 1 / np.count_nonzero(~np.isnan(deals), axis=1)
    deals -= np.nanmin(deals, axis=1, keepdims=True)
    if not (observed := float(deals[:, 0].sum())):
        return float(np.exp(np.log(chances * (deals == 0).sum(axis=1)).sum()))
    # A deal that exceeds the observed total by itself is out of the tail, however large it is.
    # Leaving it out is exact, and keeps one huge loss from coarsening the grid.
    deals /= observed
    deals[~(deals <= 1 + _FINEST_STEP)] = np.inf
    step = _common_step(deals)
    if step and len(deals) / step <= _MOST_CELLS:
        return _convolved(deals / step, chances)
    if len(deals) <= _MOST_UNITS:
        return _convolved(deals * _GRID, chances)
    return _saddlepoint(deals, chances, 1 + step / 2)


def _common_step(values: Floats) -> float:
    """The step of the lattice that the values lie on, as ratings do, or 0 if they lie on none."""
    values = values[np.isfinite(values) & (values > _FINEST_STEP)]
    step = float(values.min(initial=1.0))
    while step > _FINEST_STEP:
        ratios = values / step
        if not (off := np.abs(ratios - np.rint(ratios)) > 1e-6).any():
            return step
        ratio = float(ratios[off].min())
        if abs((near := Fraction(ratio).limit_denominator(1000)) - ratio) > 1e-9 * ratio:
            break
        step /= max(near.denominator, 2)
    return 0.0


def _convolved(deals: Floats, chances: Floats) -> float:
    """Only totals up to the observed one are kept, and every term is positive, so none is lost."""
    observed = int(np.rint(deals[:, 0]).sum())
    steps: Ints = np.rint(np.minimum(deals, observed + 1)).astype(np.int64)
    mass = np.zeros(observed + 1)
    mass[0] = 1.0
    for row, chance in zip(steps.tolist(), chances.tolist(), strict=True):
        before, mass = mass * chance, np.zeros(observed + 1)
        for step in row:
            mass[step:] += before[: observed + 1 - step]
    return min(1.0, float(f"{mass.sum():.11e}"))


def _saddlepoint(deals: Floats, chances: Floats, observed: float) -> float:
    """The approximation of Lugannani and Rice (1980), whose relative error is small in the tail."""
    possible = np.isfinite(deals.T)
    values = np.ascontiguousarray(np.where(possible, deals.T, 0))
    log_possible = float(np.log(chances * possible.sum(axis=0)).sum())

    def cumulants(tilt: float) -> tuple[float, float, float]:
        exponents = tilt * values
        peak = exponents.max(axis=0)
        weights = np.exp(exponents - peak) * possible
        totals = weights.sum(axis=0)
        means = (weights * values).sum(axis=0) / totals
        variance = ((weights * (values - means) ** 2).sum(axis=0) / totals).sum()
        return float((peak + np.log(totals * chances)).sum()), float(means.sum()), float(variance)

    _, mean, variance = cumulants(0.0)
    if not variance:
        return math.exp(log_possible)
    near, far = 0.0, math.copysign(1 / math.sqrt(variance), observed - mean)
    while (observed - cumulants(far)[1]) * far > 0 and abs(far) < 1e12:
        near, far = far, 8 * far
    low, high = sorted((near, far))
    tilt = crossing(lambda t: cumulants(t)[1] - observed, low, high, abs(far) * 1e-6)
    log_scale, _, tilted_variance = cumulants(tilt)
    root = math.copysign(math.sqrt(max(0, 2 * (tilt * observed - log_scale + log_possible))), tilt)
    tail = float(ndtr(root))
    if abs(root) > 0.01 and tilted_variance:
        density = math.exp(-root * root / 2) / math.sqrt(2 * math.pi)
        tail += density * (1 / root - 1 / (tilt * math.sqrt(tilted_variance)))
    return min(max(tail, 0.0), 1.0) * math.exp(log_possible)
