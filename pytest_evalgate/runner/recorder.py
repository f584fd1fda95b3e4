"""What the `evalgate` fixture gives a test."""

import json
import math
import numbers
from decimal import Decimal
from typing import Any

from ..files import limits
from ..files.names import storable
from ..files.secrets import masked
from ..plugin import RECORDER as RECORDER
from .messages import StoredAnswers


class Recorder:
    def __init__(self, sample: int = 0) -> None:
        self.sample = sample
        """Which repeat of its case this is, from 0. Put it in a seed or a cache key."""
        self.values: dict[str, float | str] = {}
        self.not_numbers: list[str] = []
        """The names whose latest value is NaN, which is how a grader says that it failed."""
        self._stored: StoredAnswers | None = None

    def replay(self, stored: StoredAnswers | None) -> None:
        """Make `answer` return these in place of calling the system. The gate calls this."""
        self._stored = stored

    def detail(self, case_input: str, *, held_out: bool) -> dict[str, Any]:
        """The recorded fields of the sample's `Detail`. The holdout's text is never kept."""
        recorded = dict(self.values)
        if held_out:
            return {"recorded": {k: v for k, v in recorded.items() if not isinstance(v, str)}}
        return {"input": kept_text(recorded.pop("input", case_input)), "recorded": recorded}

    def record(self, **values: object) -> None:
        """Keep text to read later, and numbers and booleans that the policy can gate."""
        for given_name, value in values.items():
            name = storable(given_name)
            if name in self.not_numbers:
                self.not_numbers.remove(name)
            if getattr(value, "shape", None) == () and hasattr(value, "item"):
                value = value.item()  # NumPy's booleans are neither `bool` nor numbers
            if not isinstance(value, numbers.Real | Decimal):
                if value is not None:
                    self.values[name] = kept_text(value)
            elif math.isfinite(value):
                self.values[name] = float(value)
            else:
                self.values.pop(name, None)
                if math.isnan(value):
                    self.not_numbers.append(name)
        if len(self.values) > limits.RECORDED_VALUES:
            self.values = {}
            raise ValueError(f"a sample can record at most {limits.RECORDED_VALUES} values")


def kept_text(value: object) -> str:
    try:
        structured = isinstance(value, dict | list | tuple)
        text = json.dumps(value, ensure_ascii=False, default=str) if structured else str(value)
    except (TypeError, ValueError):
        text = str(value)
    text = masked(text)
    if (cut := len(text) - limits.RECORDED_CHARACTERS) > 0:
        text = f"{text[: limits.RECORDED_CHARACTERS]} [{cut:,} more characters were cut]"
    return storable(text)
