"""How numbers and users' text are spelled in every report."""

import math
import re
from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..stats.intervals import Interval

NONE = "-"
# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, keep: str = "") -> str:
    """With control characters spelled out, other than those in `keep`."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def points(share: float | Fraction | None, *, signed: bool = False) -> str:
    if share is None:
        return NONE
    value = float(share) * 100
    digits = 2 if 0.005 <= abs(value) < 0.095 else 1
    return f"{round(value, digits) + 0.0:{'+' if signed else ''}.{digits}f}"


def points_beyond(drop: float, margin: Fraction) -> tuple[str, str]:
    """A drop and a margin, with enough digits to tell them apart."""
    for digits in range(1, 7):
        pair = f"{drop * 100:.{digits}f}", f"{float(margin) * 100:.{digits}f}"
        if pair[0] != pair[1]:
            break
    return pair


def percent(share: float | None) -> str:
    return NONE if share is None else f"{share:.1%}"


def interval(ends: "Interval | None") -> str:
    if ends is None:
        return NONE
    return f"[{points(ends.low, signed=True)}, {points(ends.high, signed=True)}]"


def change_title(confidence: float) -> str:
    return f"change [{confidence * 100:g}% interval]"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def number(value: float, *, signed: bool = False) -> str:
    """A recorded number, whatever its scale."""
    return f"{value:{'+' if signed else ''}{',.0f' if 1000 <= abs(value) < 1e12 else '.3g'}}"


def about(size: int) -> str:
    """A needed size, rounded up to two significant digits."""
    step = 10 ** max(0, len(str(size)) - 2)
    return f"{math.ceil(size / step) * step:,}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def categories(count: int) -> str:
    return counted(count, "category", "categories")
