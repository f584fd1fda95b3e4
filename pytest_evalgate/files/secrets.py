"""Keeping the environment's secrets out of stored and reported text."""

import os
import re
from functools import lru_cache

MASK = "[secret]"
_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_SHORTEST_SECRET = 12


def is_secret(name: str, value: str) -> bool:
    """Whether an environment variable holds a secret. `MAX_TOKENS` and `SORT_KEY=id` don't."""
    return len(value) >= _SHORTEST_SECRET and name.upper().endswith(_SECRET_NAMES)


def masked(text: str) -> str:
    """The text without any secret. Mask before cutting a text short, or half a secret survives."""
    if len(text) < _SHORTEST_SECRET:
        return text
    names = (name for name in os.environ if name.upper().endswith(_SECRET_NAMES))
    values = tuple(value for name in names if is_secret(name, value := os.environ[name]))
    return _pattern(values).sub(MASK, text) if values else text


@lru_cache(maxsize=8)
def _pattern(values: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(values, key=len, reverse=True))))
