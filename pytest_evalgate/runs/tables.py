"""Plain CSV and JSON tables of results."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, listed, quoted
from ..files import limits
from ..files.reading import suffix
from ..files.records import Objects, csv_cells, is_totals_row, json_lines
from ..files.spelling import keyword, lookalikes, name_text, split_name, storable
from ..stats.arrays import Ints
from . import grades
from .columns import Coded, Coder
from .records import FORMAT_VERSION, Detail, End, Header
from .run import Run

DEFAULT_CATEGORY = "default"
# Where a table has several of a column's names, the earliest here is used.
COLUMNS = {
    "case_id": ("case_id", "caseid", "item_id", "itemid", "id"),
    "passed": ("passed", "grade", "verdict"),
    "category": ("category",),
    "cluster": ("cluster", "cluster_id", "clusterid"),
    "sample": ("sample", "sample_idx", "sampleidx"),
    "split": ("split",),
    "run_id": ("run_id", "runid"),
}
_CODED = ("passed", "category", "cluster", "sample", "split", "run_id")
_NUMBERS = ("cost", "latency", "tokens", "score")
_TEXTS = ("input", "output", "message", "error")
_KNOWN = {name for names in COLUMNS.values() for name in names}.union(_NUMBERS, _TEXTS)


class _Block(NamedTuple):
    names: list[str]  # every column of the file
    columns: dict[str, list[Any]]  # the known ones
    lines: Sequence[int]


def read_table(path: Path, objects: list[dict[str, Any]] | None = None) -> list[Run]:
    """A run for each `run_id`. `objects` are the rows of a JSON array that is already parsed."""
    table = _Table(path)
    if objects is not None:
        table.add(_from_objects(Objects(objects, [0] * len(objects))))
    elif suffix(path) in (".jsonl", ".ndjson", ".json"):
        for rows in json_lines(path):
            table.add(_from_objects(rows))
    else:
        for block in _from_csv(path):
            table.add(block)
    return table.runs()


def _from_csv(path: Path) -> Iterator[_Block]:
    for names, rows, lines in csv_cells(path, _KNOWN):
        known = {name: index for index, name in enumerate(names) if name in _KNOWN}
        yield _Block(names, {n: list(map(itemgetter(i), rows)) for n, i in known.items()}, lines)


def _from_objects(objects: Objects) -> _Block:
    columns: dict[str, list[Any]] = {}
    spellings = sorted(set().union(*objects.rows))
    for spelling in spellings:
        if (name := keyword(spelling)) in _KNOWN:
            cells = [row.get(spelling) for row in objects.rows]
            columns[name] = _first_filled(columns[name], cells) if name in columns else cells
    return _Block(spellings, columns, objects.lines)


def _first_filled(first: list[Any], second: list[Any]) -> list[Any]:
    return [b if a is None else a for a, b in zip(first, second, strict=True)]


class _Table:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys: list[str] = []
        self.details: list[Detail | None] = []
        self.coders = {name: Coder() for name in _CODED}
        self.lines: list[Ints] = []
        self.chosen: dict[str, str] = {}
        self.names: list[str] = []

    def add(self, block: _Block) -> None:
        if not (size := len(block.lines)):
            return
        self.names = self.names or block.names
        for column, names in COLUMNS.items():
            if found := [name for name in names if name in block.columns]:
                self.chosen.setdefault(column, found[0])
        cells = {c: block.columns[name] for c, name in self.chosen.items() if name in block.columns}
        self._require("case_id")
        self.keys += self._ids(cells.get("case_id", [None]), block.lines)
        self.lines.append(np.asarray(block.lines, dtype=np.int32))
        self.details += _details(block.columns, size)
        for column, coder in self.coders.items():
            if column not in cells:
                coder.pad(None, size)
                continue
            try:
                coder.extend(cells[column])
            except TypeError:
                raise self._nested(column, cells[column], block.lines) from None

    def _require(self, column: str) -> None:
        if column not in self.chosen:
            names = " or ".join(n for n in COLUMNS[column] if n not in ("caseid", "itemid"))
            found = listed(quoted(name, 30) for name in self.names)
            message = f"no column is named {names}; found {found}. Rename the one that is meant."
            raise InputError.at(self.path, None, message)

    def _ids(self, cells: list[Any], lines: Sequence[int]) -> list[str]:
        kinds = set(map(type, cells))
        if kinds & {list, dict}:
            raise self._nested("case_id", cells, lines)
        plain = kinds == {str} and "".join(cells).isascii()
        ids = list(map(str.strip if plain else name_text, cells))
        if "" in ids:
            message = "the row has no case id. Give it one, or remove the row."
            raise InputError.at(self.path, lines[ids.index("")], message)
        return ids

    def _nested(self, column: str, cells: list[Any], lines: Sequence[int]) -> InputError:
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, list | dict))
        message = f"`{self.chosen[column]}` holds a list or an object. Give it a single value."
        return InputError.at(self.path, lines[row], message)

    def _error(self, row: int, message: str) -> InputError:
        return InputError.at(self.path, int(np.concatenate(self.lines)[row]), message)

    def _column(self, name: str, convert: Callable[[Any], Hashable]) -> Coded:
        raw = self.coders[name].finish()

        def located(cell: Any) -> Hashable:
            try:
                return convert(cell)
            except ValueError as error:
                row = int((raw.codes == raw.values.index(cell)).argmax())
                raise self._error(row, str(error)) from None

        return raw.mapped(located)

    def _categories(self) -> Coded:
        named = self._column("category", name_text)
        if is_totals_row(self.keys[-1]) and not named[len(self.keys) - 1]:
            raise self._error(-1, "the last row is a total, not a case. Remove it.")
        if pair := lookalikes(named.values):
            row = int(named.where(pair[1].__eq__).argmax())
            message = f"the categories {quoted(pair[0])} and {quoted(pair[1])} look like one."
            raise self._error(row, f"{message} Spell it one way.")
        return named.mapped(lambda name: name or DEFAULT_CATEGORY)

    def runs(self) -> list[Run]:
        if not self.keys:
            raise InputError.at(self.path, None, "it has no rows. Check the step that wrote it.")
        self._require("passed")
        categories, size = self._categories(), len(self.keys)
        samples = self._column("sample", grades.sample_number)
        whole = Run(
            header=imported_header(self.path),
            end=End(size),
            source=str(self.path),
            keys=self.keys,
            categories=categories,
            outcomes=self._column("passed", grades.outcome_of),
            fingerprints=np.zeros(size, dtype="S1"),
            clusters=self._column("cluster", name_text),
            splits=self._column("split", split_name),
            samples=np.array(samples.values).clip(0)[samples.codes],
            repeats=np.ones(size, dtype=np.int32),
            details=self.details,
        )
        run_ids = self._column("run_id", name_text)
        if len(run_ids.values) > limits.REPEATS:
            message = f"it has more than the limit of {limits.REPEATS:,} `run_id`s. Split it."
            raise InputError.at(self.path, None, message)
        return [
            with_usual_repeats(
                replace(
                    whole.take(run_ids.codes == code),
                    header=imported_header(self.path, run_id),
                    source=f"{self.path}@{run_id}" if len(run_ids.values) > 1 else whole.source,
                )
            )
            for code, run_id in enumerate(run_ids.values)
        ]


def imported_header(path: Path, run_id: str = "") -> Header:
    return Header(FORMAT_VERSION, run_id or storable(path.name), "imported")


def with_usual_repeats(run: Run) -> Run:
    """Check an imported run, and infer the repeats that were planned.

    Where most cases of a category have the full number of rows, the others lack some: an
    export that leaves out its errors must not look complete.
    """
    cases = run.checked().cases
    if len(cases) < len(run):
        planned = cases.sizes
        for members in cases.categories.groups().values():
            most = planned[members].max()
            if np.mean(planned[members] == most) > 0.5:
                planned[members] = most
        run.repeats[:] = np.maximum(run.repeats, planned[cases.of_row])
    return run


def _details(columns: dict[str, list[Any]], size: int) -> Sequence[Detail | None]:
    names = [name for name in (*_NUMBERS, *_TEXTS) if name in columns]
    if not names:
        return [None] * size
    return [_detail(names, row) for row in zip(*map(columns.__getitem__, names), strict=True)]


def _detail(names: list[str], row: tuple[Any, ...]) -> Detail:
    values: dict[str, Any] = {}
    for name, cell in zip(names, row, strict=True):
        if name in _NUMBERS:
            if (value := grades.number(cell)) is not None and math.isfinite(value):
                values[name] = value
        elif cell and isinstance(cell, str):
            values[name] = storable(cell[: limits.RECORDED_CHARACTERS])
    error, message, text = (values.pop(name, "") for name in ("error", "message", "input"))
    return Detail(input=text, message=error or message, recorded=values)
