"""Root finding, here because importing scipy.optimize takes longer than most decisions."""

from collections.abc import Callable


def crossing(rising: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """Where an increasing function reaches zero, held within [low, high].

    The Illinois method (Dowell and Jarratt 1971).
    """
    below, above = rising(low), rising(high)
    if below >= 0:
        return low
    if above <= 0:
        return high
    last_moved = 0
    while high - low > tolerance:
        guess = (low * above - high * below) / (above - below)
        guess = min(max(guess, low + tolerance / 2), high - tolerance / 2)
        value = rising(guess)
        if value < 0:
            low, below = guess, value
            above /= 2 if last_moved < 0 else 1
            last_moved = -1
        else:
            high, above = guess, value
            below /= 2 if last_moved > 0 else 1
            last_moved = 1
        if value == 0:
            break
    return high
