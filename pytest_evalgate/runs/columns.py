"""Columns held as numbers, so that a million rows stay small."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..stats.arrays import Bools, Ints


@dataclass(frozen=True)
class Coded:
    """Row i holds `values[codes[i]]`."""

    values: list[Any]
    codes: Ints

    @classmethod
    def of(cls, rows: Iterable[Hashable]) -> "Coded":
        coder = Coder()
        coder.extend(rows)
        return coder.finish()

    @classmethod
    def constant(cls, value: Hashable, length: int) -> "Coded":
        return cls([value], np.zeros(length, dtype=np.int32))

    def __getitem__(self, row: int) -> Any:
        return self.values[self.codes[row]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.values.__getitem__, self.codes.tolist())

    def take(self, rows: Ints | Bools) -> "Coded":
        return Coded(self.values, self.codes[rows])

    def mapped(self, convert: Callable[[Any], Hashable]) -> "Coded":
        """Convert each distinct value once; values that become equal are merged."""
        converted = Coded.of(map(convert, self.values))
        return Coded(converted.values, converted.codes[self.codes])

    def where(self, test: Callable[[Any], object]) -> Bools:
        return np.array([bool(test(value)) for value in self.values], dtype=bool)[self.codes]

    def groups(self) -> dict[Any, Ints]:
        """The rows of each value that occurs."""
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.values)))
        parts = np.split(np.argsort(self.codes, kind="stable").astype(np.int32), ends[:-1])
        return {value: rows for value, rows in zip(self.values, parts, strict=False) if len(rows)}

    def used(self) -> list[Any]:
        return [self.values[code] for code in np.flatnonzero(np.bincount(self.codes))]


class Coder:
    def __init__(self) -> None:
        self._codes: dict[Hashable, int] = defaultdict(count().__next__)
        self._parts: list[Ints] = [np.zeros(0, dtype=np.int32)]

    def extend(self, rows: Iterable[Hashable]) -> None:
        self._parts.append(np.fromiter(map(self._codes.__getitem__, rows), dtype=np.int32))

    def pad(self, value: Hashable, length: int) -> None:
        if length:
            self._parts.append(np.full(length, self._codes[value], dtype=np.int32))

    def finish(self) -> Coded:
        return Coded(list(self._codes), np.concatenate(self._parts))


def taken(values: Sequence[Any], rows: Ints) -> list[Any]:
    return list(map(values.__getitem__, rows.tolist()))


@dataclass(frozen=True, eq=False)
class Texts:
    """Many strings in one buffer, which saves some 50 bytes for each."""

    utf8: bytearray
    starts: Ints
    ends: Ints

    def __getitem__(self, row: int) -> str:
        return self.utf8[self.starts[row] : self.ends[row]].decode()

    def take(self, rows: Ints) -> "Texts":
        return Texts(self.utf8, self.starts[rows], self.ends[rows])


def hashes(texts: Sequence[str]) -> Ints:
    """Sorting these is quicker and smaller than a set or a dictionary of a million strings."""
    return np.fromiter(map(hash, texts), dtype=np.int64, count=len(texts))


def surely_distinct(texts: Sequence[str]) -> bool:
    ordered = np.sort(hashes(texts))
    return bool((ordered[1:] != ordered[:-1]).all())
