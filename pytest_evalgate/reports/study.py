"""What `noise`, `plan` and `rank` share: an answer, then tables, then notes."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ..files.writing import write_atomically
from . import json
from .advice import Note
from .layout import Column, Line, Tone, paragraph, spaced, table

STUDY_FORMATS = (".json", ".html")
Cells = tuple[list[Column], list[list[str]], list[Tone]]


def cells_of(columns: Mapping[Column, Sequence[str]], tones: Sequence[Tone] = ()) -> Cells:
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)], list(tones)


def study_lines(
    headline: Note,
    tables: Iterable[Cells],
    notes: Iterable[Note],
    width: int | None,
    lists: Iterable[list[Line]] = (),
) -> list[Line]:
    sections = [
        paragraph(headline.text, width, "strong" if headline.tone == "plain" else headline.tone),
        *(table(columns, rows, width, tones) for columns, rows, tones in tables if rows),
        [line for note in notes for line in paragraph(note.text, width, note.tone, "- ")],
        *lists,
    ]
    return spaced(sections)


def write_study(name: str, result: object, paths: Iterable[Path]) -> None:
    """`name` is that of a module here with `document`, and of one in `html` with `page`."""
    for path in paths:
        if path.suffix.lower() == ".html":
            content: bytes = _module(f"html.{name}").page(result)
        else:
            content = json.encoded(_module(name).document(result))
        write_atomically(path, [content])


def _module(name: str) -> Any:
    # Only HTML pays to import Jinja2.
    return import_module(f".{name}", __package__)
