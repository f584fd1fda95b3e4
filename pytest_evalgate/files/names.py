"""When two spellings are one name."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

HOLDOUT = "holdout"


@lru_cache(maxsize=4096)
def keyword(text: str) -> str:
    """The plain form of a column name or a keyword: `case_id` for " Case ID"."""
    folded = unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")
    return re.sub(r"[\s_-]+", "_", folded)


def name_text(value: object) -> str:
    """An id, category or cluster as text, whichever way its accents or its number were stored."""
    if value is None:
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", storable(text).strip())


def storable(text: str) -> str:
    """Without lone surrogates, which no UTF-8 file can hold."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def split_name(value: object) -> str:
    name = keyword(name_text(value))
    return HOLDOUT if name.replace("_", "") in (HOLDOUT, "heldout") else name


def lookalikes(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that differ only as a slip of the keyboard would."""
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(keyword(name), name) != name:
            return seen[keyword(name)], name
    return None
