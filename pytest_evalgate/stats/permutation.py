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

# Up to these sizes the whole distribution is convolved.
_MOST_UNITS = 400
_GRID = 1 << 14
_MOST_CELLS = _MOST_UNITS * _GRID
# If this many units hold most of the variance, the total is too lumpy for the saddlepoint.
_FEW_UNITS = 100
_FEWEST_CELLS = 8  # for a unit to be worth convolving among many
_FINEST_STEP = 1e-7
_CERTAIN = 8  # standard deviations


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
    deals[~(deals <= observed * (1 + _FINEST_STEP))] = np.inf
    deals /= observed
    step = _common_step(deals)
    if step and len(deals) / step <= _MOST_CELLS:
        return _convolved(deals / step, chances)
    if len(deals) <= _MOST_UNITS:
        return _convolved(deals * _GRID, chances)
    # The rest is the chance of a low total, given that no unit has one of the deals left out.
    possible = np.isfinite(deals)
    counts = possible.sum(axis=1)
    means = deals.mean(axis=1, where=possible)
    variances = np.where(possible, deals, means[:, None]).var(axis=1) * deals.shape[1] / counts
    largest = np.argsort(variances)[-_FEW_UNITS:]
    if 2 * variances[largest].sum() >= variances.sum():
        tail = _partly_convolved(deals, means, variances, largest, step / 2)
    else:
        tail = _saddlepoint(deals, 1 + step / 2)
    return min(tail, 1.0) * math.exp(np.log(chances * counts).sum())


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
    mass = _masses(deals, chances, int(np.rint(deals[:, 0]).sum()))
    return min(1.0, float(f"{mass.sum():.11e}"))


def _masses(deals: Floats, chances: Floats, most: int) -> Floats:
    """The chance of each whole total up to `most`. Every term is positive, so none is lost."""
    steps: Ints = np.rint(np.minimum(deals, most + 1)).astype(np.int64)
    mass = np.zeros(most + 1)
    mass[0] = 1.0
    for row, chance in zip(steps.tolist(), chances.tolist(), strict=True):
        before, mass = mass * chance, np.zeros(most + 1)
        for step in row:
            mass[step:] += before[: most + 1 - step]
    return mass


def _partly_convolved(
    deals: Floats, means: Floats, variances: Floats, largest: Ints, half_step: float
) -> float:
    """The largest units are convolved, and the sum of the many small ones is taken as normal."""
    large = np.zeros(len(deals), dtype=bool)
    large[largest] = 2 * np.sqrt(variances[largest]) * _GRID >= _FEWEST_CELLS
    cells, small_total = deals[large] * _GRID, (deals[~large, 0].sum() + half_step) * _GRID
    large_total = int(np.rint(cells[:, 0]).sum())
    mass = _masses(cells, 1 / np.isfinite(cells).sum(axis=1), large_total + int(small_total))
    if not (deviation := math.sqrt(variances[~large].sum()) * _GRID):
        return float(mass.sum())
    room = large_total - np.arange(len(mass)) + small_total - means[~large].sum() * _GRID
    return float(mass @ ndtr(room / deviation))


def _saddlepoint(deals: Floats, observed: float) -> float:
    """The approximation of Lugannani and Rice (1980), whose relative error is small in the tail."""
    possible = np.isfinite(deals.T)
    values = np.ascontiguousarray(np.where(possible, deals.T, 0))
    counts = possible.sum(axis=0)

    def cumulants(tilt: float) -> tuple[float, float, float]:
        exponents = tilt * values
        peak = exponents.max(axis=0)
        weights = np.exp(exponents - peak) * possible
        totals = weights.sum(axis=0)
        means = (weights * values).sum(axis=0) / totals
        variance = ((weights * (values - means) ** 2).sum(axis=0) / totals).sum()
        return float((peak + np.log(totals / counts)).sum()), float(means.sum()), float(variance)

    _, mean, variance = cumulants(0.0)
    # So far above the mean the tail is all but certain, and at the very top the formula fails.
    if observed - mean > _CERTAIN * math.sqrt(variance):
        return 1.0
    near, far = 0.0, math.copysign(1 / math.sqrt(variance), observed - mean)
    while (observed - cumulants(far)[1]) * far > 0 and abs(far) < 1e12:
        near, far = far, 8 * far
    low, high = sorted((near, far))
    tilt = crossing(lambda t: cumulants(t)[1] - observed, low, high, abs(far) * 1e-6)
    log_scale, _, tilted_variance = cumulants(tilt)
    root = math.copysign(math.sqrt(max(0, 2 * (tilt * observed - log_scale))), tilt)
    tail = float(ndtr(root))
    if abs(root) > 0.01 and tilted_variance:
        density = math.exp(-root * root / 2) / math.sqrt(2 * math.pi)
        tail += density * (1 / root - 1 / (tilt * math.sqrt(tilted_variance)))
    return max(tail, 0.0)
