"""The rows of a CSV or JSON Lines file, a block at a time."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..errors import InputError, quoted
from . import limits
from .names import keyword
from .reading import Chunk, parse_json, read_chunks

_SEPARATORS = ",;\t|"
_ROWS_TO_FIND_HEADER = 30
_ROWS_PER_BLOCK = 500  # more would wake the garbage collector, which walks every id read so far
_OBJECT_DECODER = msgspec.json.Decoder(dict)


class Objects(NamedTuple):
    rows: list[dict[str, Any]]
    lines: Sequence[int]


class Cells(NamedTuple):
    """Rows with one cell for each of `names`, which are in their plain form."""

    names: list[str]
    rows: list[list[str]]
    lines: Sequence[int]


class Columns(NamedTuple):
    """The cells of the wanted keys, by key as it is spelled; None where a row lacks it."""

    keys: list[str]  # wanted or not
    cells: dict[str, list[Any]]
    lines: Sequence[int]


def json_lines(path: Path, most_bytes: int = limits.FILE_BYTES) -> Iterator[Objects]:
    return (_objects(path, chunk) for chunk in read_chunks(path, most_bytes))


def json_columns(path: Path, wanted: Collection[str]) -> Iterator[Columns]:
    """Rows with only the keys seen so far are decoded without a dictionary for each."""
    keys: list[str] = []
    decoder = _row_decoder(keys, wanted)
    for chunk in read_chunks(path):
        if rows := _one_on_each_line(decoder, chunk):
            cells = {
                key: list(map(attrgetter(f"at{place}"), rows))
                for place, key in enumerate(keys)
                if keyword(key) in wanted
            }
            yield Columns(keys, cells, range(chunk.first_line, chunk.first_line + len(rows)))
            continue
        yield (columns := columns_of(_objects(path, chunk), wanted))
        # msgspec can't name a field with a quote, a backslash or a control character.
        usable = (key for key in columns.keys if key.isprintable() and not {*key} & {*'"\\'})
        keys = sorted({*keys, *usable})[: limits.COLUMNS]
        decoder = _row_decoder(keys, wanted)


def columns_of(objects: Objects, wanted: Collection[str]) -> Columns:
    keys = sorted(set().union(*objects.rows))
    cells = {key: [row.get(key) for row in objects.rows] for key in keys if keyword(key) in wanted}
    return Columns(keys, cells, objects.lines)


def _row_decoder(keys: list[str], wanted: Collection[str]) -> msgspec.json.Decoder[Any]:
    names = {f"at{place}": key for place, key in enumerate(keys)}
    fields: list[Any] = [
        (name, Any if keyword(key) in wanted else msgspec.Raw, None) for name, key in names.items()
    ]
    row = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row)


def _one_on_each_line(decoder: msgspec.json.Decoder[Any], chunk: Chunk) -> list[Any]:
    """Nothing if the chunk needs a closer look."""
    try:
        rows = decoder.decode_lines(chunk.text)
    except (msgspec.DecodeError, RecursionError):
        return []
    return rows if len(rows) == chunk.text.count("\n") else []


def _objects(path: Path, chunk: Chunk) -> Objects:
    if rows := _one_on_each_line(_OBJECT_DECODER, chunk):
        return Objects(rows, range(chunk.first_line, chunk.first_line + len(rows)))
    return _line_by_line(path, chunk)


def _line_by_line(path: Path, chunk: Chunk) -> Objects:
    rows, lines = [], []
    for number, line in chunk.numbered_lines():
        if not line.lstrip().startswith("{"):
            found = "a JSON array" if line.lstrip().startswith("[") else quoted(line, 40)
            message = f"expected one JSON object on each line, found {found}."
            fix = "Name the file .json." if "array" in found else "Remove the line."
            raise InputError.at(path, number, f"{message} {fix}")
        rows.append(parse_json(line, path, number))
        lines.append(number)
    return Objects(rows, lines)


def csv_cells(
    path: Path, known_names: Collection[str], most_bytes: int = limits.FILE_BYTES
) -> Iterator[Cells]:
    """`known_names` help to find the header below a title, and with it the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    chunks = read_chunks(path, most_bytes)
    first = next(chunks, Chunk(1, ""))
    separator, above = _find_header(path, first.text, known_names)
    lines = chain.from_iterable(io.StringIO(chunk.text) for chunk in chain([first], chunks))
    reader = _reader(islice(lines, above, None), separator, strict=True)
    try:
        names = [keyword(cell) for cell in next(reader)]
        _check_names(path, above + 1, names)
        line = above + reader.line_num
        while rows := list(islice(reader, _ROWS_PER_BLOCK)):
            lines_read = range(line + 1, above + reader.line_num + 1)
            line += len(lines_read)
            if len(lines_read) == len(rows) and _are_regular(rows, len(names)):
                yield Cells(names, rows, lines_read)
            else:
                yield _row_by_row(path, names, rows, lines_read[0])
    except csv.Error as error:
        message = f"it is not valid CSV ({error}). Look for an unmatched quote at or above it."
        raise InputError.at(path, above + reader.line_num, message) from None


def _are_regular(rows: list[list[str]], width: int) -> bool:
    return set(map(len, rows)) == {width} and all(map(str.strip, map(itemgetter(0), rows)))


def _row_by_row(path: Path, names: list[str], rows: list[list[str]], line: int) -> Cells:
    kept, lines = [], []
    for row in rows:
        text = "".join(row)
        if text.strip():
            regular = len(row) == len(names)
            kept.append(row if regular else _fitted(path, line, row, len(names)))
            lines.append(line)
        line += 1 + text.count("\n")
    return Cells(names, kept, lines)


def _reader(lines: Iterator[str], separator: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(path: Path, text: str, known_names: Collection[str]) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    candidates = []
    for separator in _SEPARATORS:
        reader = _reader(io.StringIO(text.replace("\0", " ")), separator, strict=False)
        rows, above = [], 0
        try:
            for row in islice(reader, _ROWS_TO_FIND_HEADER):
                if filled := [
                    keyword(cell[:100]) for cell in row[: limits.COLUMNS] if cell.strip()
                ]:
                    rows.append((above, len(row), filled))
                above = reader.line_num
        except csv.Error:
            continue
        rows = [row for row in rows if not row[2][0].startswith("sep=")]
        widths = Counter(width for _, width, _ in rows)
        for position, (above, width, filled) in enumerate(rows):
            known = len(set(filled).intersection(known_names))
            # Without a known name, a header is the first full row of the table's usual width.
            usual = widths[width] * 2 > len(rows) or position == 0 == len(rows) - 1
            fit = (known, usual, len(filled) if usual else 0, -above)
            candidates.append((fit, separator, above))
    if not candidates:
        raise InputError.at(path, None, "it is empty. Check the step that wrote it.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _check_names(path: Path, line: int, names: list[str]) -> None:
    if len(names) > limits.COLUMNS:
        message = f"it has more than the limit of {limits.COLUMNS:,} columns. Remove some."
        raise InputError.at(path, line, message)
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError.at(path, line, f"two columns are named {quoted(name)}. Rename one.")


def _fitted(path: Path, line: int, row: list[str], width: int) -> list[str]:
    if "".join(row[width:]).strip():
        message = f"the row has {len(row)} cells and the header {width}."
        raise InputError.at(path, line, f"{message} Put quotes around text that holds a separator.")
    if row[0].startswith("```"):
        raise InputError.at(path, line, "the table is in a ``` code fence. Remove the fence.")
    return row[:width] + [""] * (width - len(row))


def is_totals_row(name: object) -> bool:
    return isinstance(name, str) and keyword(name).rstrip(":") in ("total", "totals", "grand_total")
