"""What a table's cell says about a sample."""

import math
import unicodedata

from ..errors import quoted
from ..files.names import keyword
from ..runs.records import Outcome

_WORDS: dict[Outcome, str] = {
    "pass": "true t yes y pass passed correct success ok",
    "fail": "false f no n fail failed incorrect wrong failure",
    "skip": "skip skipped",
    "error": "error errored timeout nan na n/a #n/a null none",
}
_OUTCOMES = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}


def number(cell: object) -> float | None:
    if not isinstance(cell, str | int | float):
        return None
    try:
        if isinstance(cell, str):
            return float(unicodedata.normalize("NFKC", cell).replace(",", "."))
        return float(cell)
    except (ValueError, OverflowError):
        return None


def outcome_of(cell: object, threshold: float | None = None) -> Outcome:
    """A cell without a grade is an error: neither a pass nor a fail."""
    word = "" if cell is None else keyword(cell) if isinstance(cell, str) else str(cell).lower()
    if not word:
        return "error"
    if word in _OUTCOMES:
        return _OUTCOMES[word]
    value = number(cell)
    if value is not None and threshold is not None and math.isfinite(value):
        return "pass" if value >= threshold else "fail"
    if value in (0, 1):
        return "pass" if value else "fail"
    fix = "Write 1 or 0, true or false, pass or fail; leave it empty for no answer."
    if value is not None and math.isfinite(value):
        fix = "Give the lowest score that passes with --threshold."
    raise ValueError(f"the grade {quoted(cell)} is neither a pass nor a fail. {fix}")


def sample_number(cell: object) -> int:
    """-1 for an empty cell."""
    if cell is None or not str(cell).strip():
        return -1
    value = number(cell)
    if value is None or not value.is_integer() or not 0 <= value < 2**53:
        raise ValueError(f"the sample {quoted(cell)} is not a whole number. Count from 0 or 1.")
    return int(value)
