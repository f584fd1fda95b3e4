"""Plain CSV and JSON tables of results. They are read by column, so that large ones are quick."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, listed, quoted
from ..files import limits
from ..files.csv_rows import csv_cells, is_totals_row
from ..files.json_rows import Columns, Objects, columns_of, json_columns
from ..files.names import keyword, lookalikes, name_text, split_name, storable
from ..runs.columns import Coded, Coder
from ..runs.details import DetailColumns
from ..runs.labels import unit_label
from ..runs.records import FORMAT_VERSION, End, Header
from ..runs.run import GRADE, Run, with_usual_repeats
from ..stats.arrays import Ints
from . import grades
from .choices import Choices
from .numbers import number
from .table_details import TableDetails
from .table_layout import DEFAULT_CATEGORY, TEXT_ROLES, Layout, compound_id

_CODED_ROLES = ("passed", "category", "cluster", "sample", "split", "run_id")
_ROWS_PER_BLOCK = 500
_NO_ERROR = ("", "nan", "none", "null")


def read_csv_table(path: Path, choices: Choices) -> dict[str, Run]:
    """A run for each `run_id`, as from the other kinds of table."""
    table = _Table(path, choices)
    for names, rows, lines, separator in csv_cells(path, table.layout.known):
        table.details.semicolons = separator == ";"
        wanted = ((name, index) for index, name in enumerate(names) if table.wants(name))
        columns = {name: list(map(itemgetter(index), rows)) for name, index in wanted}
        table.add(Columns(names, columns, lines))
    return table.runs()


def read_json_lines_table(path: Path, choices: Choices) -> dict[str, Run]:
    table = _Table(path, choices)
    for columns in json_columns(path, table.wants):
        table.add(_under_plain_names(columns))
    return table.runs()


def read_objects_table(path: Path, rows: list[dict[str, Any]], choices: Choices) -> dict[str, Run]:
    table = _Table(path, choices)
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        block = rows[start : start + _ROWS_PER_BLOCK]
        table.add(_under_plain_names(columns_of(Objects(block, [0] * len(block)), table.wants)))
    return table.runs()


def _under_plain_names(columns: Columns) -> Columns:
    merged: dict[str, list[Any]] = {}
    for spelling, cells in columns.cells.items():
        name = keyword(storable(spelling))
        both = zip(merged.get(name, ()), cells, strict=False)
        merged[name] = [b if a is None else a for a, b in both] if name in merged else cells
    return columns._replace(cells=merged)


class _Table:
    def __init__(self, path: Path, choices: Choices) -> None:
        self.path, self.choices = path, choices
        self.layout = Layout(choices)
        self.details = TableDetails()
        self.keys: list[str] = []
        self.coders: dict[str, Coder] = {}
        self.lines: list[Ints] = []
        self.crashed_rows: list[int] = []
        self.other_names: set[str] = set()

    def wants(self, spelling: str) -> bool:
        """Whether a column's cells are still needed. Most texts are passed over unread."""
        name = keyword(spelling)
        if name in self.layout.known or (name == "info" and self.layout.is_tau_bench):
            return True
        # pandas writes its index as a column with no name, and reads it back as `Unnamed: 0`.
        if not name or name.startswith("unnamed:") or name in self.details.not_numbers:
            return False
        if len(self.other_names) < limits.COLUMNS:
            self.other_names.add(name)
        return name in self.other_names

    def add(self, block: Columns) -> None:
        if not (size := len(block.lines)):
            return
        first, layout = len(self.keys), self.layout
        layout.see(block.cells)
        self.keys += self._ids(block)
        self.lines.append(np.asarray(block.lines, dtype=np.int32))
        cells = {r: block.cells[name] for r, name in layout.columns.items() if name in block.cells}
        for role in filter(cells.__contains__, TEXT_ROLES):
            self.details.add_texts(role, first, cells[role])
        for name, column in block.cells.items():
            if not layout.role_of(name) and name not in ("passed", "verdict"):
                self.details.add_numbers(name, first, column)
        self._note_crashes(first, block)
        for role in filter(layout.columns.__contains__, _CODED_ROLES):
            if role not in self.coders:
                self.coders[role] = Coder()
                self.coders[role].pad(None, first)
            if role not in cells:
                self.coders[role].pad(None, size)
                continue
            try:
                self.coders[role].extend(cells[role])
            except TypeError:
                raise self._nested(layout.columns[role], cells[role], block.lines) from None

    def _note_crashes(self, first: int, block: Columns) -> None:
        """LangSmith and τ-bench grade a sample that raised an exception as if it had answered."""
        errors: Iterable[Any] = block.cells.get("error", ()) if self.layout.is_langsmith else ()
        if self.layout.is_tau_bench:
            infos = block.cells.get("info", ())
            errors = [info.get("error") if isinstance(info, dict) else None for info in infos]
            if "error" not in block.cells:
                self.details.add_texts("error", first, errors)
        self.crashed_rows += (
            row
            for row, error in enumerate(errors, first)
            if isinstance(error, str) and error.strip().casefold() not in _NO_ERROR
        )

    def _ids(self, block: Columns) -> list[str]:
        if not (self.layout.id_fields or "case_id" in self.layout.columns):
            raise self._no_id("no column is named case_id, item_id or id.", block)
        parts = []
        for name in self.layout.id_columns:
            if name not in block.cells and not self.keys:
                raise self._no_id(f"no column is named {quoted(name)}.", block)
            cells = block.cells.get(name) or [None] * len(block.lines)
            kinds = set(map(type, cells))
            if kinds & {list, dict}:
                raise self._nested(name, cells, block.lines)
            plain = kinds == {str} and "".join(cells).isascii()
            parts.append(list(map(str.strip if plain else name_text, cells)))
        ids = parts[0] if len(parts) == 1 else list(map(compound_id, zip(*parts, strict=True)))
        if "" in ids:
            message = "the row has no case id. Give it one, or remove the row."
            raise InputError.at(self.path, block.lines[ids.index("")], message)
        return ids

    def _no_id(self, cause: str, block: Columns) -> InputError:
        usable = [name for name, cells in block.cells.items() if _could_identify(name, cells)]
        fix = "Name the one that identifies a case with --id-field"
        if usable:
            fix += f". These could serve: {listed(quoted(name, 30) for name in usable)}."
        else:
            fix += f", which can be repeated; found {listed(quoted(n, 30) for n in block.keys)}."
        return InputError.at(self.path, None, f"{cause} {fix}")

    def _nested(self, name: str, cells: list[Any], lines: Sequence[int]) -> InputError:
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, list | dict))
        message = f"`{name}` holds a list or an object. Give it a single value."
        return InputError.at(self.path, lines[row], message)

    def _error(self, row: int, message: str) -> InputError:
        if len(self.lines) > 1:
            self.lines = [np.concatenate(self.lines)]
        if line := int(self.lines[0][row]):
            return InputError.at(self.path, line, message)
        return InputError.at(self.path, None, f"in the case {quoted(self.keys[row])}, {message}")

    def _absent(self, role: str, fix: str) -> InputError:
        names = " or ".join(self.layout.names[role])
        found = listed(quoted(name, 30) for name in self.layout.seen)
        return InputError.at(self.path, None, f"no column is named {names}; found {found}. {fix}")

    def _raw(self, role: str) -> Coded:
        if role not in self.coders:
            return Coded.constant(None, len(self.keys))
        return self.coders.pop(role).finish()

    def _converted(self, raw: Coded, convert: Callable[[Any], Hashable]) -> Coded:
        def located(cell: Any) -> Hashable:
            try:
                return convert(cell)
            except ValueError as error:
                row = int((raw.codes == raw.values.index(cell)).argmax())
                raise self._error(row, str(error)) from None

        return raw.mapped(located)

    def _categories(self) -> Coded:
        if self.choices.category_field is not None and "category" not in self.layout.columns:
            raise self._absent("category", "Correct --category-field.")
        names = self._raw("category").mapped(name_text)
        if is_totals_row(self.keys[-1]) and not names[len(self.keys) - 1]:
            raise self._error(-1, "the last row is a total, not a case. Remove it.")
        if pair := lookalikes(names.values):
            row = int(names.where(pair[1].__eq__).argmax())
            message = f"the categories {quoted(pair[0])} and {quoted(pair[1])} look like one."
            raise self._error(row, f"{message} Spell it one way.")
        return names.mapped(lambda name: name or DEFAULT_CATEGORY)

    def _samples(self) -> Ints:
        raw = self._raw("sample")
        # Without any number, the column holds something else, such as the sample's text.
        if any(number(cell) is not None for cell in raw.values):
            samples = self._converted(raw, grades.sample_number)
            numbers: Ints = np.array(samples.values)[samples.codes]
            return numbers
        numbers = np.zeros(len(self.keys), dtype=np.int32)
        # LangSmith gives each repetition a row, and doesn't number them.
        if self.layout.is_langsmith and self.layout.id_columns in (["example_id"], ["id"]):
            drawn: Counter[str] = Counter()
            for row, key in enumerate(self.keys):
                numbers[row], drawn[key] = drawn[key], drawn[key] + 1
        return numbers

    def _unreadable(self) -> dict[str, str]:
        causes = {
            name: str(self._error(cause.row, f"in the column {quoted(name, 40)}, {cause.message}"))
            for name, cause in self.details.not_numbers.items()
        }
        for name in (*self.layout.columns.values(), *self.layout.id_fields):
            if role := self.layout.role_of(name):
                message = f"the column {quoted(name)} holds each row's {role.replace('_', ' ')}."
                causes[name] = f"{self.path}: {message} To make it a metric, rename it."
        return causes

    def _outcomes(self, details: DetailColumns, unreadable: dict[str, str]) -> Coded:
        """Where the table has no grade, `unreadable` is told why."""
        name, choices = self.layout.columns.get("passed"), self.choices
        is_asked_for = bool(choices.names("metric")) or choices.threshold is not None
        try:
            if name is None:
                raise self._absent("passed", "Name the one that holds the grade with --metric.")
            outcomes = self._grades(name, unreadable)
        except InputError as error:
            if is_asked_for or (name is not None and name not in details.numbers):
                raise
            unreadable[GRADE] = f"{error} {grades.OR_AS_METRIC}"
            has_number = np.full(len(self.keys), not details.numbers)
            for column in details.numbers.values():
                has_number |= ~np.isnan(column)
            outcomes = Coded(["error", "scored"], has_number.astype(np.int32))
        else:
            if name is not None and not is_asked_for and name != "reward":
                details.numbers.pop(name, None)  # It says no more than the grade does.
        if not self.crashed_rows:
            return outcomes
        outcomes.codes[self.crashed_rows] = len(outcomes.values)
        return Coded([*outcomes.values, "error"], outcomes.codes).mapped(str)

    def _grades(self, name: str, unreadable: dict[str, str]) -> Coded:
        raw, threshold = self._raw("passed"), self.choices.threshold
        named = [metric for metric in self.choices.names("metric") if keyword(metric) == name]
        self.choices.use("metric", *named)
        if threshold is not None:
            if name in unreadable and not self.layout.role_of(name):
                raise InputError(unreadable[name])
            if threshold > 1 and self.details.units.get(name) == "%":
                message = f"{quoted(name)} holds percentages. Write --threshold {threshold:g}%."
                raise InputError.at(self.path, None, message)
            # Beside a score, or a threshold such as 7, the 1s and 0s of `passed` are no scores.
            is_plain = all(number(cell) in (None, 0, 1) for cell in raw.values)
            is_meant = 0 < threshold <= 1 and "score" not in self.layout.seen
            if name in ("passed", "verdict") and is_plain and not (named or is_meant):
                threshold = None
            self.choices.use("threshold", threshold)
        return self._converted(raw, partial(grades.outcome_of, threshold=threshold))

    def runs(self) -> dict[str, Run]:
        if not (size := len(self.keys)):
            raise InputError.at(self.path, None, "it has no rows. Check the step that wrote it.")
        self.choices.use("id_field", *self.choices.names("id_field"))
        self.choices.use("category_field", self.choices.category_field)
        categories, details = self._categories(), self.details.finish(size)
        unreadable = self._unreadable()
        whole = Run(
            header=self._header(""),
            end=End(size),
            source=str(self.path),
            keys=self.keys,
            categories=categories,
            outcomes=self._outcomes(details, unreadable),
            fingerprints=np.zeros(size, dtype="S1"),
            clusters=self._raw("cluster").mapped(name_text),
            splits=self._raw("split").mapped(split_name),
            samples=self._samples(),
            repeats=np.ones(size, dtype=np.int32),
            details=details,
            unreadable=unreadable,
        )
        run_ids = self._raw("run_id").mapped(name_text)
        if 1 < size == len(run_ids.values) == len(set(self.keys)) and "" not in run_ids.values:
            run_ids = Coded.constant("", size)  # Tracing tools give each call a `run_id`.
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
        labels = self.choices.labels("metric")
        labels |= {unit_label(name): unit for name, unit in self.details.units.items() if unit}
        return Header(FORMAT_VERSION, run_id or storable(self.path.name), "imported", labels=labels)


def _could_identify(name: str, cells: list[Any]) -> bool:
    """Whether a column is named like an id, or holds a different text in every row."""
    if not all(isinstance(cell, str | int) and cell != "" for cell in cells):
        return False
    is_text = any(isinstance(cell, str) and number(cell) is None for cell in cells)
    return name.endswith("_id") or (is_text and len(set(cells)) == len(cells))
