"""One setting's text to its value. Each raises ValueError with the cause and the fix."""

import re
from collections.abc import Sequence
from fractions import Fraction

from ..errors import quoted, suggestion
from ..files import limits
from ..files.names import keyword
from .model import Percentage

MOST_IN_FLIGHT = 10_000
MOST_RETRIES = 10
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


def rate(text: str) -> Fraction:
    """A share that may also be the whole: 1 or 100%."""
    return Fraction(1) if amount(text) == 1 else share(text)


def amount(text: str) -> Fraction:
    """A number in a metric's own unit, or a percentage."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        plain, decimal = text.replace(",", ""), text.replace(",", ".")
        raise ValueError(f"{text} can be read in two ways. Write {plain} or {decimal}.")
    value, percent = _number(text)
    return Percentage(value / 100) if percent else value


def metric_margin(text: str) -> Fraction:
    if (value := amount(text)) < 0:
        raise ValueError(f"{text} is negative. Write its size, and `better: lower` if that is so.")
    return value


def switch(text: str) -> bool:
    return choice(text, ("on", "off", "true", "false", "yes", "no")) in ("on", "true", "yes")


def share_between(text: str, low: float, high: float) -> float:
    value = float(share(text))
    if not low <= value <= high:
        raise ValueError(f"{text} is out of range. Write a value from {low:g} to {high:g}.")
    return value


def repeats(text: str) -> int:
    return whole_number(text, 1, limits.REPEATS)


def concurrency(text: str) -> int:
    return whole_number(text, 1, MOST_IN_FLIGHT)


def whole_number(text: str, least: int, most: int) -> int:
    value, percent = (
        _number(text) if _NUMBER.fullmatch(text.strip().lower()) else (Fraction(-1), False)
    )
    if percent or value.denominator != 1 or not least <= value <= most:
        message = f"Write a whole number from {least} to {most:,}."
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
