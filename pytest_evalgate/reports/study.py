"""What `noise`, `plan` and `rank` share: an answer, then tables, then notes."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..files.writing import write_atomically
from ..gate.metrics import Measure
from . import figures, json
from .advice import Note
from .layout import PROSE_WIDTH, Column, Line, Tone, paragraph, spaced, table

STUDY_FORMATS = (".json", ".html")
MOST_RUNS_NAMED = 8


class Table(NamedTuple):
    title: str
    columns: list[Column]
    rows: list[list[str]]
    tones: list[Tone]

    @classmethod
    def of(
        cls, title: str, columns: Mapping[Column, Sequence[str]], tones: Sequence[Tone] = ()
    ) -> "Table":
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls(title, list(columns), rows, list(tones))


def measure_name(measure: Measure) -> str:
    return measure.name or "the pass rate"


def measure_title(measure: Measure) -> str:
    """Such as "cost, where lower is better"."""
    return (measure.name or "Pass rate") + ", where lower is better" * measure.lower_is_better


def unit_words(measure: Measure) -> str:
    return "in points" if measure.kind == "check" else "in its own unit"


def level_cell(measure: Measure, value: float) -> str:
    """A rate or a mean."""
    return figures.percent(value) if measure.kind == "check" else figures.number(value)


def amount_cell(measure: Measure, value: float | Fraction | None, *, signed: bool = False) -> str:
    """A change or a margin: in points for a check, and in its own unit for a score."""
    if value is None or measure.kind == "check":
        return figures.points(value, signed=signed)
    return figures.number(float(value), signed=signed)


def amount_words(measure: Measure, value: float | Fraction) -> str:
    if measure.kind == "score":
        return figures.number(float(value))
    is_margin = isinstance(value, Fraction)  # It keeps the digits that the policy gave it.
    size = figures.number(float(value) * 100) if is_margin else figures.points(value)
    return f"{size} point{'s' * (size != '1')}"


def drop_words(measure: Measure, value: float | Fraction) -> str:
    """Such as "a drop of 2 points" or, where lower is better, "a rise of 0.01"."""
    way = "rise" if measure.lower_is_better else "drop"
    return f"a {way} of {amount_words(measure, value)}" if value else f"any {way}"


def named_runs(names: Sequence[str]) -> str:
    return f"{'Runs' if len(names) > 1 else 'Run'}: {figures.joined(names, MOST_RUNS_NAMED)}"


def study_lines(
    headline: Note,
    runs: str,
    tables: Iterable[Table],
    notes: Iterable[Note],
    width: int | None,
    lists: Iterable[list[Line]] = (),
) -> list[Line]:
    width = min(width or PROSE_WIDTH, PROSE_WIDTH)
    tone: Tone = "strong" if headline.tone == "plain" else headline.tone
    sections = [
        [*paragraph(headline.text, width, tone), *paragraph(runs, width)],
        *(
            [*paragraph(f"{title}:", width), *table(columns, rows, width, tones)]
            for title, columns, rows, tones in tables
            if rows
        ),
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
