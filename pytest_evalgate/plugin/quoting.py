"""Telling whether a case's id gives away its text.

Ids are public, because the baseline is committed. One that was made from a prompt, as by
`ids=str`, is stored as a hash.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..runs.keys import digest

_NAMING_FIELD = re.compile(r"(^|_)(id|name|key|slug|label)$")
_NOT_LETTERS = re.compile(r"[\W_]+")
_LABEL = re.compile(r"[a-z]{1,16}([_-][a-z]{1,16}){0,2}")
# Below these lengths, an id and a text are more likely to agree by chance.
_SHORTEST_QUOTE = 6
_SHORTEST_OPENING = 8
_SHORTEST_EXCERPT = 16
_MOST_SHARED_WORDS = 2


def public_forms(case_id: str, plain: Any, quotes: Callable[[str, str], bool]) -> tuple[str, str]:
    """The id as it is stored, and as it would be if even a harmless overlap were hashed."""
    quoted = [text for text in _texts(plain) if quotes(case_id, text)]
    strict = digest(case_id) if quoted else case_id
    return case_id if all(_is_harmless(case_id, text) for text in quoted) else strict, strict


def _texts(plain: Any) -> Iterator[str]:
    """The texts in a case's content, other than those of fields that only name it."""
    if isinstance(plain, str):
        yield plain
    elif isinstance(plain, list):
        for part in plain:
            yield from _texts(part)
    elif isinstance(plain, dict):
        for name, part in plain.items():
            if not _NAMING_FIELD.search(name):
                yield from _texts(part)


def is_copy(case_id: str, text: str) -> bool:
    return case_id == text and len(text) >= _SHORTEST_OPENING


def overlaps(case_id: str, text: str) -> bool:
    """Whether either holds much of the other, whatever its letter case and punctuation."""
    name, whole = (_NOT_LETTERS.sub("", part.casefold()) for part in (case_id, text))
    if min(len(name), len(whole)) < _SHORTEST_QUOTE:
        return False
    pieces = (name[at : at + _SHORTEST_EXCERPT] for at in range(len(name) - _SHORTEST_EXCERPT + 1))
    opens = len(name) >= _SHORTEST_OPENING and whole.startswith(name)
    return opens or whole in name or any(piece in whole for piece in pieces)


def _is_harmless(case_id: str, text: str) -> bool:
    """Whether what they share is a label such as `grounded`, or just the text's topic."""
    if _LABEL.fullmatch(text):
        return True
    words, all_words = (_NOT_LETTERS.sub(" ", part.casefold()).split() for part in (case_id, text))
    if not _LABEL.fullmatch(case_id) or not set(words) <= set(all_words):
        return False
    return len(words) == 1 or (len(words) <= _MOST_SHARED_WORDS < len(all_words))
