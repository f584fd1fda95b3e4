"""Sample sizes from the normal approximation."""

import math

from scipy.special import ndtri

from .intervals import tango_score
from .power import MOST_CASES


def non_inferiority_cases(*, noise: float, margin: float, level: float, power: float) -> int | None:
    """The cases at which Tango's test rules out `margin` with `power`, when nothing is worse.

    From Liu, Hsueh, Hsieh and Chen (2002). `noise` is the chance of a flip in each direction.
    """
    if margin <= 0:
        return None
    null_spread = margin / tango_score(broken=noise, fixed=noise, n=1, change=-margin)
    reach = -ndtri(level) * null_spread + ndtri(power) * math.sqrt(2 * noise)
    return math.ceil((reach / margin) ** 2) if reach / margin < math.sqrt(MOST_CASES) else None


def unpaired_cases(*, rate: float, drop: float, level: float, power: float) -> int | None:
    """The cases for each version if the two ran different cases: the pooled two-sample z test."""
    if not 0 < drop <= rate:
        return None
    after, pooled = rate - drop, rate - drop / 2
    null_spread = math.sqrt(2 * pooled * (1 - pooled))
    true_spread = math.sqrt(rate * (1 - rate) + after * (1 - after))
    root = (-ndtri(level) * null_spread + ndtri(power) * true_spread) / drop
    return math.ceil(root**2) if root < math.sqrt(MOST_CASES) else None
