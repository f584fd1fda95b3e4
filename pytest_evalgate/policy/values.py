"""One setting's text to its value. Each raises ValueError with the cause and the fix."""

import re
from collections.abc import Sequence
from fractions import Fraction

from ..errors import quoted, suggestion
from ..files import limits
from ..files.names import keyword

_NUMBER = re.compile(r"([+-]?(?:\d{1,30}(?:[.,]\d{0,30})?|\.\d{1,30})(?:e[+-]?\d\d?)?)\s*(%?)")


def _number(text: str) -> tuple[Fraction, bool]:
    """The number, and whether it was written as a percentage."""
    if not (found := _NUMBER.fullmatch(text.strip().lower().replace("\uff05", "%"))):
        raise ValueError(f"{quoted(text)} is not a number. Write one such as 0.02 or 2%.")
    return Fraction(found[1].replace(",", ".")), bool(found[2])


def share(text: str) -> Fraction:
    """A part of a whole, from 0 up to but not including 1: 0.02 or 2%."""
    value, percent = _number(text)
    if not percent and 1 <= value < 100:
        raise ValueError(
            f"{text} would mean {float(value * 100):g}%. For {float(value):g} in a hundred, "
            f"write {float(value):g}% or {float(value / 100):g}."
        )
    value /= 100 if percent else 1
    if not 0 <= value < 1:
        raise ValueError(f"{text} is out of range. Write a value from 0 to below 1, or 100%.")
    return value


def share_between(text: str, low: float, high: float) -> float:
    value = float(share(text))
    if not low <= value <= high:
        raise ValueError(f"{text} is out of range. Write a value from {low:g} to {high:g}.")
    return value


def repeats(text: str) -> int:
    value, percent = (
        _number(text) if _NUMBER.fullmatch(text.strip().lower()) else (Fraction(), False)
    )
    if percent or value.denominator != 1 or not 1 <= value <= limits.REPEATS:
        message = f"Write a whole number from 1 to {limits.REPEATS:,}."
        raise ValueError(f"{quoted(text)} is out of range. {message}")
    return int(value)


def choice(text: str, choices: Sequence[str]) -> str:
    if keyword(text) not in choices:
        raise ValueError(f"{quoted(text)} is not known. {suggestion(text, choices)}")
    return keyword(text)


def exception_name(text: str) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise ValueError(f"{quoted(text)} is not an exception type. Write one such as KeyError.")
    return text
