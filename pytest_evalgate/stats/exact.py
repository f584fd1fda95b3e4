"""Exact one-sided tests. A small p-value says that the candidate is worse."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, gammaln

from .arrays import Floats, Ints
from .roots import crossing

# Bounds the convolution's length. Differences on a finer grid are rounded to a coarser one,
# which keeps their symmetry and so the test's level.
WIDEST_SPREAD = 2048


class Term(NamedTuple):
    """`copies` independent variables that take the ascending `values`, the first of them 0."""

    values: Ints
    log_chances: Floats
    copies: int


def mcnemar_p(*, broken: int, fixed: int) -> float:
    """The chance of so few fixed cases if each flip were as likely to go the other way."""
    return _tidy(bdtr(fixed, broken + fixed, 0.5))


def sign_flip_p(differences: Ints) -> float:
    """The chance of a sum this low if each difference were as likely to have the other sign.

    On differences of one size this is the exact McNemar test.
    """
    steps = differences[differences != 0]
    if not len(steps):
        return 1.0
    steps = steps // np.gcd.reduce(np.abs(steps))
    if np.abs(steps).max() == 1:
        return mcnemar_p(broken=int((steps < 0).sum()), fixed=int((steps > 0).sum()))
    spread = math.sqrt(np.square(steps, dtype=float).sum())
    if spread > WIDEST_SPREAD:
        rounded = np.maximum(np.rint(np.abs(steps) * (WIDEST_SPREAD / spread)), 1)
        steps = np.sign(steps) * rounded.astype(np.int64)
    sizes, copies = np.unique(np.abs(steps), return_counts=True)
    coin = np.log([0.5, 0.5])
    terms = [Term(np.array([0, size]), coin, n) for size, n in zip(sizes, copies, strict=True)]
    return _lower_tail(terms, int(steps[steps > 0].sum()))


def stratified_p(
    *, baseline_passes: Ints, baseline_counts: Ints, passes: Ints, counts: Ints
) -> float:
    """The chance of so few candidate passes if each case's answers were dealt out at random.

    The exact test for stratified 2x2 tables (Birch 1964), with a case as the stratum.
    """
    pooled, size = baseline_passes + passes, baseline_counts + counts
    mixed = (pooled > 0) & (pooled < size)
    if not mixed.any():
        return 1.0
    shape = (int(size.max()) + 1,) * 3
    tables = np.ravel_multi_index((pooled[mixed], size[mixed], counts[mixed]), shape)
    kinds, copies = np.unique(tables, return_counts=True)
    terms, observed = [], int(passes[mixed].sum())
    for good, total, drawn, n in zip(*np.unravel_index(kinds, shape), copies, strict=True):
        values = np.arange(max(0, drawn - (total - good)), min(good, drawn) + 1)
        ways = log_choose(good, values) + log_choose(total - good, drawn - values)
        terms.append(Term(values - values[0], ways - log_choose(total, drawn), n))
        observed -= int(n * values[0])
    return _lower_tail(terms, observed)


def log_choose(n: Ints | int, k: Ints | int) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def _lower_tail(terms: list[Term], observed: int) -> float:
    """P(sum of the terms <= observed), by convolution.

    The terms are first tilted towards `observed`, so that the FFT's rounding error is small
    beside the tail, however far out it lies.
    """
    copies = np.array([term.copies for term in terms])
    values = np.zeros((len(terms), max(len(term.values) for term in terms)), dtype=np.int64)
    log_chances = np.full(values.shape, -np.inf)
    for row, term in enumerate(terms):
        values[row, : len(term.values)] = term.values
        log_chances[row, : len(term.values)] = term.log_chances
    ranges = values.max(axis=1)

    def tilted(tilt: float) -> tuple[Floats, float, float]:
        exponents = log_chances + tilt * values
        log_totals = np.logaddexp.reduce(exponents, axis=1)
        chances = np.exp(exponents - log_totals[:, None])
        return chances, float(copies @ (chances * values).sum(axis=1)), float(copies @ log_totals)

    spread = math.sqrt(copies @ np.square(ranges, dtype=float))
    target = math.log(max(observed, 0.5))
    tilt = crossing(lambda t: math.log(tilted(t)[1] + 1e-300) - target, -30.0, 0.0, 0.1 / spread)
    chances, centre, log_scale = tilted(tilt)

    # By Hoeffding's bound, less than 1e-17 of the mass lies outside 4.5 spreads of the centre.
    first = max(0, math.floor(centre - 4.5 * spread))
    last = min(int(copies @ ranges), math.ceil(centre + 4.5 * spread))
    length = 1 << (last - first + 1).bit_length()
    spectrum = np.ones(length // 2 + 1, dtype=complex)
    for row, n in enumerate(copies):
        spectrum *= np.fft.rfft(np.bincount(values[row], chances[row]), length) ** int(n)
    sums = np.arange(first, min(observed, last) + 1)
    mass = np.fft.irfft(spectrum, length)[sums % length]
    tail = float(mass @ np.exp(tilt * (observed - sums)))
    return _tidy(tail * math.exp(log_scale - tilt * observed))


def _tidy(p: float) -> float:
    # A p-value of exactly 1/20 must not miss a level of 0.05 by a rounding error.
    return min(1.0, max(0.0, float(f"{p:.11e}")))
