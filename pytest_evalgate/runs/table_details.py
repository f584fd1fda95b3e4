"""The numbers and texts that a table records beside its grades."""

import math
from functools import lru_cache
from typing import Any

from ..files import limits
from ..files.spelling import storable
from . import grades
from .records import Detail

_NUMBERS = ("cost", "latency", "tokens", "score")
DETAIL_COLUMNS = (*_NUMBERS, "input", "output", "message", "error")
_SHARED_ROWS = 1 << 14


class TableDetails:
    def __init__(self) -> None:
        self.rows: list[Detail | None] = []
        # Scores and costs repeat, and rows that are equal can share one detail.
        self._shared = lru_cache(_SHARED_ROWS)(_detail)

    def add(self, columns: dict[str, list[Any]], size: int) -> None:
        names = tuple(name for name in DETAIL_COLUMNS if name in columns)
        if not names:
            self.rows += [None] * size
            return
        cells = [columns[name] for name in names]
        plain = all({list, dict}.isdisjoint(map(type, column)) for column in cells)
        self.rows += map(self._shared if plain else _detail, [names] * size, *cells)


def _detail(names: tuple[str, ...], *row: Any) -> Detail:
    values: dict[str, Any] = {}
    for name, cell in zip(names, row, strict=True):
        if name in _NUMBERS:
            if (value := grades.number(cell)) is not None and math.isfinite(value):
                values[name] = value
        elif cell and isinstance(cell, str):
            values[name] = storable(cell[: limits.RECORDED_CHARACTERS])
    error, message, text = (
        values.pop("error", ""),
        values.pop("message", ""),
        values.pop("input", ""),
    )
    return Detail(input=text, message=error or message, recorded=values)
