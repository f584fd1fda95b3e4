"""Keeping the environment's secrets out of stored and reported text."""

import json
import os
import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import quote, quote_plus

MASK = "[secret]"
_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_SHORTEST_SECRET = 12
_SHORTEST_PIECE = 8
_CUT = "..."
_remembered: set[str] = set()


def is_secret(name: str, value: str) -> bool:
    """Whether an environment variable holds a secret. `MAX_TOKENS` and `SORT_KEY=id` don't."""
    return len(value) >= _SHORTEST_SECRET and name.upper().endswith(_SECRET_NAMES)


def masked(text: str) -> str:
    """The text without any secret. Mask before cutting a text short, or half a secret survives."""
    return masker()(text) if len(text) > _SHORTEST_PIECE else text


def masker() -> Callable[[str], str]:
    """A function like `masked` for many texts. It reads the environment only once."""
    return _masker_of(known_secrets())


def known_secrets() -> frozenset[str]:
    names = (name for name in os.environ if name.upper().endswith(_SECRET_NAMES))
    present = (value for name in names if is_secret(name, value := os.environ.get(name, "")))
    return frozenset((*_remembered, *present))


def remember_secrets() -> None:
    """Keep masking the present secrets, even if they are later taken out of the environment."""
    _remembered.update(known_secrets())


@lru_cache(maxsize=8)
def _masker_of(secrets: frozenset[str]) -> Callable[[str], str]:
    spellings = sorted({s for secret in secrets for s in _spellings(secret)}, key=len, reverse=True)
    whole = re.compile("|".join(map(re.escape, spellings)))

    def mask(text: str) -> str:
        text = whole.sub(MASK, text)
        return _without_pieces(text, spellings) if _CUT in text else text

    return mask if spellings else str


def _spellings(secret: str) -> set[str]:
    """The secret and each of its lines, also as in a repr, a URL, JSON, or JSON within JSON."""
    parts = (part.strip() for part in (secret, *secret.splitlines()))
    found = {secret, *(part for part in parts if len(part) >= _SHORTEST_SECRET)}
    in_url = {
        escape(text, safe=safe, errors="replace")
        for text in found
        for escape in (quote, quote_plus)
        for safe in ("", "/")
    }
    for _ in range(2):
        in_json = {
            json.dumps(text, ensure_ascii=plain) for text in found for plain in (True, False)
        }
        found |= {text[1:-1] for text in (*in_json, *map(repr, found))}
    return found | in_url


def _without_pieces(text: str, secrets: list[str]) -> str:
    """pytest cuts the middle out of a long value, which can leave the start or end of a secret."""
    parts = text.split(_CUT)
    for secret in secrets:
        head, tail = secret[:_SHORTEST_PIECE], secret[-_SHORTEST_PIECE:]
        for index, part in enumerate(parts):
            start = part.rfind(head, -len(secret))
            if start >= 0 and index < len(parts) - 1 and secret.startswith(part[start:]):
                part = part[:start] + MASK
            end = part.find(tail, 0, len(secret)) + _SHORTEST_PIECE
            if end >= _SHORTEST_PIECE and index > 0 and secret.endswith(part[:end]):
                part = MASK + part[end:]
            parts[index] = part
    return _CUT.join(parts)
