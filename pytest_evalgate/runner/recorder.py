"""What the `evalgate` fixture gives a test."""

import json
import math
import numbers
from decimal import Decimal

import pytest

from ..files import limits
from ..files.names import storable


class Recorder:
    def __init__(self, sample: int = 0) -> None:
        self.sample = sample
        """Which repeat of its case this is, from 0. Put it in a seed or a cache key."""
        self.values: dict[str, float | str] = {}

    def record(self, **values: object) -> None:
        """Keep text to read later and numbers to compare. The baseline holds neither."""
        for name, value in values.items():
            if isinstance(value, numbers.Real | Decimal):
                if math.isfinite(value):
                    self.values[storable(name)] = float(value)
            elif value is not None:
                self.values[storable(name)] = kept_text(value)
        if len(self.values) > limits.RECORDED_VALUES:
            self.values = {}
            raise ValueError(f"a sample can record at most {limits.RECORDED_VALUES} values")


def kept_text(value: object) -> str:
    try:
        structured = isinstance(value, dict | list | tuple)
        text = json.dumps(value, ensure_ascii=False, default=str) if structured else str(value)
    except (TypeError, ValueError):
        text = str(value)
    if (cut := len(text) - limits.RECORDED_CHARACTERS) > 0:
        text = f"{text[: limits.RECORDED_CHARACTERS]} [{cut:,} more characters were cut]"
    return storable(text)


RECORDER = pytest.StashKey[Recorder]()


def recorder_of(item: pytest.Item) -> Recorder:
    """Outside the gate, a recorder that nothing reads."""
    return item.stash.get(RECORDER, None) or Recorder()
