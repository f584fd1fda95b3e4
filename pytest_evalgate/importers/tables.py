"""Plain CSV and JSON tables of results."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, listed, quoted
from ..files import limits
from ..files.names import keyword, lookalikes, name_text, split_name, storable
from ..files.records import Columns, Objects, columns_of, csv_cells, is_totals_row, json_columns
from ..runs.columns import Coded, Coder
from ..runs.records import FORMAT_VERSION, End, Header
from ..runs.run import Run, with_usual_repeats
from ..stats.arrays import Ints
from . import grades
from .choices import Choices, grading_labels, named
from .table_details import DETAIL_COLUMNS, TableDetails

DEFAULT_CATEGORY = "default"
# Where a table has several of a column's names, the earliest here is used.
COLUMNS: dict[str, tuple[str, ...]] = {
    "case_id": ("case_id", "caseid", "item_id", "itemid", "id"),
    "passed": ("passed", "grade", "verdict"),
    "category": ("category",),
    "cluster": ("cluster", "cluster_id", "clusterid"),
    "sample": ("sample", "sample_idx", "sampleidx"),
    "split": ("split",),
    "run_id": ("run_id", "runid"),
}
_COLUMN_FIXES = {
    "passed": "Name the one that holds the grade with --metric.",
    "category": "Correct --category-field.",
}


def read_csv_table(path: Path, choices: Choices) -> dict[str, Run]:
    """A run for each `run_id`, as from the other kinds of table."""
    table = _Table(path, choices)
    for names, rows, lines in csv_cells(path, table.known):
        known = {name: index for index, name in enumerate(names) if name in table.known}
        columns = {name: list(map(itemgetter(index), rows)) for name, index in known.items()}
        table.add(Columns(names, columns, lines))
    return table.runs()


def read_json_lines_table(path: Path, choices: Choices) -> dict[str, Run]:
    table = _Table(path, choices)
    for columns in json_columns(path, table.known):
        table.add(_under_plain_names(columns))
    return table.runs()


def read_objects_table(path: Path, rows: list[dict[str, Any]], choices: Choices) -> dict[str, Run]:
    table = _Table(path, choices)
    table.add(_under_plain_names(columns_of(Objects(rows, [0] * len(rows)), table.known)))
    return table.runs()


def _under_plain_names(columns: Columns) -> Columns:
    merged: dict[str, list[Any]] = {}
    for spelling, cells in columns.cells.items():
        name = keyword(spelling)
        merged[name] = _first_filled(merged[name], cells) if name in merged else cells
    return columns._replace(cells=merged)


def _column_names(choices: Choices) -> dict[str, tuple[str, ...]]:
    names = dict(COLUMNS)
    if "threshold" in choices:
        names["passed"] += ("score",)
    if metrics := named(choices, "metric"):
        names["passed"] = tuple(map(keyword, metrics))
    if "category_field" in choices:
        names["category"] = (keyword(choices["category_field"]),)
    return names


def _first_filled(first: list[Any], second: list[Any]) -> list[Any]:
    return [b if a is None else a for a, b in zip(first, second, strict=True)]


class _Table:
    def __init__(self, path: Path, choices: Choices) -> None:
        self.path, self.choices = path, choices
        self.columns = _column_names(choices)
        self.known = set(DETAIL_COLUMNS).union(*self.columns.values())
        self.keys: list[str] = []
        self.details = TableDetails()
        self.coders: dict[str, Coder] = {}
        self.lines: list[Ints] = []
        self.chosen: dict[str, str] = {}
        self.names: list[str] = []

    def add(self, block: Columns) -> None:
        if not (size := len(block.lines)):
            return
        self.names = self.names or block.keys
        for column, names in self.columns.items():
            if found := [name for name in names if name in block.cells]:
                self.chosen.setdefault(column, found[0])
        cells = {c: block.cells[name] for c, name in self.chosen.items() if name in block.cells}
        self._require("case_id")
        self.keys += self._ids(cells.get("case_id", [None]), block.lines)
        self.lines.append(np.asarray(block.lines, dtype=np.int32))
        self.details.add(block.cells, size)
        for column in sorted(self.chosen.keys() - self.coders.keys() - {"case_id"}):
            self.coders[column] = Coder()
            self.coders[column].pad(None, len(self.keys) - size)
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
            names = " or ".join(n for n in self.columns[column] if n not in ("caseid", "itemid"))
            found = listed(quoted(name, 30) for name in self.names)
            fix = _COLUMN_FIXES.get(column, "Rename the one that is meant.")
            raise InputError.at(
                self.path, None, f"no column is named {names}; found {found}. {fix}"
            )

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
        if name not in self.coders:
            return Coded.constant(convert(None), len(self.keys))
        raw = self.coders.pop(name).finish()

        def located(cell: Any) -> Hashable:
            try:
                return convert(cell)
            except ValueError as error:
                row = int((raw.codes == raw.values.index(cell)).argmax())
                raise self._error(row, str(error)) from None

        return raw.mapped(located)

    def _categories(self) -> Coded:
        if "category_field" in self.choices:
            self._require("category")
        names = self._column("category", name_text)
        if is_totals_row(self.keys[-1]) and not names[len(self.keys) - 1]:
            raise self._error(-1, "the last row is a total, not a case. Remove it.")
        if pair := lookalikes(names.values):
            row = int(names.where(pair[1].__eq__).argmax())
            message = f"the categories {quoted(pair[0])} and {quoted(pair[1])} look like one."
            raise self._error(row, f"{message} Spell it one way.")
        return names.mapped(lambda name: name or DEFAULT_CATEGORY)

    def _samples(self) -> Ints:
        if "sample" not in self.coders:
            return np.zeros(len(self.keys), dtype=np.int32)
        samples = self._column("sample", grades.sample_number)
        numbers: Ints = np.array(samples.values).clip(0)[samples.codes]
        return numbers

    def runs(self) -> dict[str, Run]:
        if not self.keys:
            raise InputError.at(self.path, None, "it has no rows. Check the step that wrote it.")
        self._require("passed")
        categories, size = self._categories(), len(self.keys)
        grade = partial(grades.outcome_of, threshold=self.choices.get("threshold"))
        whole = Run(
            header=self._header(""),
            end=End(size),
            source=str(self.path),
            keys=self.keys,
            categories=categories,
            outcomes=self._column("passed", grade),
            fingerprints=np.zeros(size, dtype="S1"),
            clusters=self._column("cluster", name_text),
            splits=self._column("split", split_name),
            samples=self._samples(),
            repeats=np.ones(size, dtype=np.int32),
            details=self.details.finish(),
        )
        run_ids = self._column("run_id", name_text)
        if len(run_ids.values) > limits.REPEATS:
            message = f"it has more than the limit of {limits.REPEATS:,} `run_id`s. Split it."
            raise InputError.at(self.path, None, message)
        if len(run_ids.values) > 1 and "" in run_ids.values:
            row = int(run_ids.where("".__eq__).argmax())
            raise self._error(row, "the row has no `run_id`, and others have. Give it one.")
        runs = (
            replace(
                whole.take(run_ids.codes == code),
                header=self._header(run_id),
                source=f"{self.path}@{run_id}" if len(run_ids.values) > 1 else whole.source,
            )
            for code, run_id in enumerate(run_ids.values)
        )
        return {run.header.run_id: with_usual_repeats(run) for run in runs}

    def _header(self, run_id: str) -> Header:
        labels = grading_labels(self.choices, "metric")
        return Header(FORMAT_VERSION, run_id or storable(self.path.name), "imported", labels=labels)
