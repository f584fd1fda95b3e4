"""Case keys, and how they are kept from carrying a prompt into the baseline."""

import hashlib
import re

HASH_LENGTH = 16
_LONGEST_READABLE = 120
# Spaces, or a stretch of a script that has none, suggest a sentence rather than a name.
_PROSE = re.compile(r"[\s\x00-\x1f]|[^\x00-\x7f]{6}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:HASH_LENGTH]


def case_key(eval_name: str, case_id: str) -> str:
    return f"{eval_name}[{case_id}]" if case_id else eval_name


def concealed(key: str) -> str:
    """The key as a baseline holds it: hashed where it reads like prose."""
    if len(key) <= _LONGEST_READABLE and not _PROSE.search(key):
        return key
    name, bracket, case_id = key.partition("[")
    if not bracket or len(name) > _LONGEST_READABLE - 20 or _PROSE.search(name):
        return f"#{digest(key)}"
    if len(case_id) <= _LONGEST_READABLE and not _PROSE.search(case_id):
        return key
    return f"{name}[#{digest(key)}]"
