"""The text of a project's first gate.yaml."""

import glob
import math
import re
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

import yaml

from .model import Settings, matches

_LONGEST_SIMPLE_KEY = 1000  # YAML needs a `?` before a key of over 1,024 characters
_OPENING = """\
# The release gate's policy. A margin is the largest drop in pass rate that may ship.
# Severities: critical and high can block; medium and low only warn.
"""
_SIZED = """\
# Each margin is one that its category can see today. A wide one lets that much through:
# `evalgate plan` shows the cases that a tighter one needs.
"""
_UNSIZED = """\
# A category too small to see its margin warns, and blocks only on a drop that it can see.
# Once there is a baseline, `evalgate plan` shows those drops.
"""


class Entry(NamedTuple):
    """A category, or the pool of them all."""

    name: str
    cases: int
    margin: Fraction = Settings().margin
    too_small: bool = False  # to see any drop

    @classmethod
    def seeing(cls, name: str, cases: int, drop: float | None) -> "Entry":
        """With the first round margin beyond that drop, and never tighter than the default."""
        steps = 1000 if drop is not None and drop < 0.1 else 100
        margin = Fraction(math.floor(drop * steps) + 1, steps) if drop is not None else 1
        if margin >= 1:
            return cls(name, cases, too_small=True)
        return cls(name, cases, max(Fraction(margin), Settings().margin))


def starter_policy(
    categories: Sequence[Entry], pool: Entry, *, sized: bool, paths: Sequence[str] = ()
) -> str:
    names = {entry.name for entry in categories}
    lines = [_OPENING + (_SIZED if sized else _UNSIZED)]
    if paths:
        lines += [
            "# What `pytest --evalgate` collects.",
            f"paths: [{', '.join(map(_text, paths))}]\n",
        ]
    lines += [
        "# The blocking categories' cases, pooled, to catch a small drop in many of them.",
        f"overall: {_settings(pool)}\n",
        "categories:",
    ]
    for entry in categories:
        key = _text(_pattern(entry.name, names))
        key = f"? {key}\n  " if len(key) > _LONGEST_SIMPLE_KEY else key
        lines.append(f"  {key}: {_settings(entry, f'severity: {Settings().severity}, ')}")
    return "\n".join([*lines, ""])


def _settings(entry: Entry, first: str = "") -> str:
    comment = f"{entry.cases:,} case{'s' * (entry.cases != 1)}"
    comment += ": too few to see any drop" * entry.too_small
    return f"{{{first}margin: {float(entry.margin * 100):g}%}}  # {comment}"


def _pattern(name: str, names: Collection[str]) -> str:
    """Keys are patterns, so a name such as `tools*` is escaped where it would catch another."""
    escaped = glob.escape(name)
    if escaped in names or not any(matches(name, other) for other in names if other != name):
        return name
    return escaped


def _text(value: str) -> str:
    """Quoted unless every YAML reader takes it for text, as it doesn't `no` or `007`."""
    if re.fullmatch(r"[A-Za-z_][\w/.-]*", value, re.ASCII) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', width=math.inf, allow_unicode=True).strip()
