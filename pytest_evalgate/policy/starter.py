"""The text of a project's first gate.yaml."""

import glob
import math
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import yaml

from ..files.names import keyword
from ..stats.arrays import Floats
from .model import REPEATS_FOR_RETESTS, Metric, Percentage, Settings, matches

BASELINE_REPEATS = 3
_LONGEST_SIMPLE_KEY = 1000  # YAML needs a `?` before a key of over 1,024 characters
_TIMES = {"latency", "duration", "elapsed", "time", "seconds", "ms"}
_SPENDING = {"cost", "price", "usd", "token", "tokens"}
_SPENDING_MARGIN = Percentage(20, 100)

_OPENING = """\
The release gate's policy. A margin is how far a result may get worse and still ship.
Critical and high categories can block. Medium and low ones only warn."""
_REPEATS = (
    "How many answers to each case the baseline stores. A run of the gate takes only one. A "
    "baseline with a single answer to each case can be lucky, and then it blocks unchanged code."
)
_METRICS = (
    "The numbers that the run recorded. Higher is better unless a line says otherwise, so check "
    "each one, and delete those that shouldn't be gated."
)
_CATEGORIES = (
    "To block, a drop must be beyond the margin and also stand out from the category's noise. "
    "`evalgate plan` shows the cases that each margin needs."
)
_RETESTS = (
    "`rule: no_new_failures` also blocks when a single case that passed reliably now fails "
    "reliably. It asks a failing case again to be sure. Remove the # to use it."
)


class Entry(NamedTuple):
    """A category, with the comments that go beside it."""

    name: str
    size: str
    retests: str = ""  # what `no_new_failures` would take, where that is worth offering
    baseline_repeats: int = 0  # that it would need


def starter_metric(
    name: str, by_category: Sequence[Floats], *, lower: bool, is_check: bool
) -> Metric:
    """Settings that suit a recorded number's name and values. `lower` is its tool's direction."""
    words = set(re.split(r"[\W_]+", keyword(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))))
    values = np.abs(np.concatenate(by_category))
    # A rate such as `tokens_per_second` is no spending, and true or false is no time.
    is_spent = bool(words & (_TIMES | _SPENDING)) and "per" not in words
    is_spent = is_spent and not (is_check and values.any())
    metric = Metric(
        name,
        better="lower" if lower or is_spent else None,
        kind="score" if is_check and is_spent else None,
        severity="low" if is_spent and words & _TIMES else None,
    )
    if is_check and not is_spent:
        return metric
    if is_spent and all(each.min() >= 0 and each.any() for each in by_category):
        return replace(metric, margin=_SPENDING_MARGIN)
    # Like a pass rate's 2 points, this is 2% of the top of the scale, with outliers left out.
    top = np.percentile(values, 95) or values.max()
    share = _SPENDING_MARGIN if is_spent else Settings().margin
    return replace(metric, margin=Fraction(f"{float(share) * top:.0e}"))


def starter_policy(
    categories: Sequence[Entry],
    assumed_noise: str,
    *,
    metrics: Mapping[Metric, str],
    for_pytest: bool,
    paths: Sequence[str] = (),
) -> str:
    """Each metric comes with a comment on its values."""
    blocks = [[f"# {line}" for line in _OPENING.splitlines()]]
    if paths:
        listed = ", ".join(map(_text, paths))
        blocks.append(["# What `pytest --evalgate` collects.", f"paths: [{listed}]"])
    if for_pytest:
        repeats = f"  baseline_repeats: {BASELINE_REPEATS}"
        blocks.append(["defaults:", *_comment(_REPEATS, "  "), repeats])
    if metrics:
        lines = (line for metric, values in metrics.items() for line in _metric(metric, values))
        blocks.append([*_comment(_METRICS), "metrics:", *lines])
    names = {entry.name for entry in categories}
    offer = _comment(_RETESTS) if any(entry.retests for entry in categories) else []
    lines = (line for entry in categories for line in _category(entry, names))
    blocks.append([*_comment(f"{_CATEGORIES} {assumed_noise}"), *offer, "categories:", *lines])
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, 100, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _metric(metric: Metric, values: str) -> list[str]:
    margin = None if metric.margin is None else _margin(metric.margin)
    settings = {"kind": metric.kind, "better": metric.better, "margin": margin}
    settings["severity"] = metric.severity
    written = ", ".join(f"{key}: {value}" for key, value in settings.items() if value)
    reason = "  # This only warns, because a provider's load moves every sample at once."
    return [*[reason] * bool(metric.severity), f"  {_key(metric.name)}: {{{written}}}  # {values}"]


def _margin(margin: Fraction) -> str:
    if isinstance(margin, Percentage):
        return f"{float(margin * 100):g}%"
    return np.format_float_positional(float(margin), trim="-")


def _category(entry: Entry, names: Collection[str]) -> list[str]:
    lines = [
        f"  {_key(_pattern(entry.name, names))}:  # {entry.size}",
        f"    severity: {Settings().severity}",
        f"    margin: {_margin(Percentage(Settings().margin))}",
    ]
    if entry.retests:
        lines.append(f"    # rule: no_new_failures  # {entry.retests}")
    if entry.baseline_repeats > REPEATS_FOR_RETESTS:
        lines.append(f"    # baseline_repeats: {entry.baseline_repeats}  # for that rule")
    return lines


def _pattern(name: str, names: Collection[str]) -> str:
    """Keys are patterns, so a name such as `tools*` is escaped where it would catch another."""
    escaped = glob.escape(name)
    if escaped in names:  # This is true of every name without a wildcard.
        return name
    return escaped if any(matches(name, other) for other in names if other != name) else name


def _key(name: str) -> str:
    key = _text(name)
    return f"? {key}\n  " if len(key) > _LONGEST_SIMPLE_KEY else key


def _text(value: str) -> str:
    """Quoted unless every YAML reader takes it for text, as it doesn't `no` or `007`."""
    if re.fullmatch(r"[A-Za-z_][\w/.-]*", value, re.ASCII) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', width=math.inf, allow_unicode=True).strip()
