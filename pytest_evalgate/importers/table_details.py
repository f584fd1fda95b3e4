"""The numbers and texts that a table records beside its grades."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..files import limits
from ..files.names import storable
from ..runs.columns import Texts
from ..runs.details import DetailColumns
from ..stats.arrays import Floats
from . import grades

_NUMBERS = ("cost", "latency", "tokens", "score")
_TEXTS = ("input", "output", "message", "error")
DETAIL_COLUMNS = (*_NUMBERS, *_TEXTS)


class TableDetails:
    """A column may begin at any row, and be absent from any block."""

    def __init__(self) -> None:
        self._present = bytearray()
        self._utf8: dict[str, bytearray] = defaultdict(bytearray)
        # Each block's first row, and its numbers or the lengths of its texts.
        self._blocks: dict[str, list[tuple[int, NDArray[Any]]]] = defaultdict(list)

    def add(self, columns: dict[str, list[Any]], size: int) -> None:
        first = len(self._present)
        names = [name for name in DETAIL_COLUMNS if name in columns]
        self._present += bytes([bool(names)]) * size
        for name in names:
            if name in _NUMBERS:
                self._blocks[name].append((first, _numbers(columns[name])))
            else:
                encoded = _encoded(columns[name])
                self._utf8[name] += b"".join(encoded)
                self._blocks[name].append((first, np.fromiter(map(len, encoded), np.int32, size)))

    def finish(self) -> DetailColumns:
        numbers = {name: self._column(name, np.nan) for name in _NUMBERS if name in self._blocks}
        texts = {}
        for name, utf8 in self._utf8.items():
            bounds = np.append(0, np.cumsum(self._column(name, 0)))
            texts[name] = Texts(utf8, bounds[:-1], bounds[1:])
        return DetailColumns(np.frombuffer(self._present, dtype=bool), numbers, texts)

    def _column(self, name: str, blank: float) -> NDArray[Any]:
        column = np.full(len(self._present), blank)
        for first, values in self._blocks.pop(name):
            column[first : first + len(values)] = values
        return column


def _numbers(cells: list[Any]) -> Floats:
    """NaN for a cell that holds no finite number."""
    plain = set(map(type, cells)) <= {float, type(None)}
    values = np.array(cells if plain else list(map(grades.number, cells)), dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def _encoded(cells: list[Any]) -> list[bytes]:
    most = limits.RECORDED_CHARACTERS
    return [storable(cell[:most]).encode() if isinstance(cell, str) else b"" for cell in cells]
