"""Keeping the environment's secrets out of stored and reported text."""

import json
import os
import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import quote

MASK = "[secret]"
_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_SHORTEST_SECRET = 12
_SHORTEST_PIECE = 8
_CUT = "..."


def is_secret(name: str, value: str) -> bool:
    """Whether an environment variable holds a secret. `MAX_TOKENS` and `SORT_KEY=id` don't."""
    return len(value) >= _SHORTEST_SECRET and name.upper().endswith(_SECRET_NAMES)


def masked(text: str) -> str:
    """The text without any secret. Mask before cutting a text short, or half a secret survives."""
    return masker()(text) if len(text) > _SHORTEST_PIECE else text


def masker() -> Callable[[str], str]:
    """A function like `masked` for many texts. It reads the environment only once."""
    names = (name for name in os.environ if name.upper().endswith(_SECRET_NAMES))
    return _masker_of(tuple(value for name in names if is_secret(name, value := os.environ[name])))


@lru_cache(maxsize=8)
def _masker_of(secrets: tuple[str, ...]) -> Callable[[str], str]:
    spellings = sorted({s for secret in secrets for s in _spellings(secret)}, key=len, reverse=True)
    whole = re.compile("|".join(map(re.escape, spellings)))

    def mask(text: str) -> str:
        text = whole.sub(MASK, text)
        return _without_pieces(text, spellings) if _CUT in text else text

    return mask if spellings else str


def _spellings(secret: str) -> set[str]:
    """The secret as it is, and as it appears in JSON, in a repr and in a URL."""
    bare = secret.strip() if len(secret.strip()) >= _SHORTEST_SECRET else secret
    in_url = quote(bare, safe="", errors="replace")
    in_json = {json.dumps(bare, ensure_ascii=plain)[1:-1] for plain in (True, False)}
    return {secret, bare, repr(bare)[1:-1], in_url, *in_json}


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
