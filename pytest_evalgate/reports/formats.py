"""The formats of report files. The suffix picks one."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..files.writing import check_output

# How each format begins. Only such a file is ever deleted, so a mistyped command loses no input.
_OPENINGS = {
    ".json": rb'\{\s+"schema": \d+,',
    ".md": rb"### ",
    ".html": rb'<!doctype html>.{,200}"Content-Security-Policy"',
}
FORMATS = tuple(_OPENINGS)


def remove_old_reports(paths: Iterable[Path]) -> None:
    """Call this first of all, so that a run that is refused or killed leaves no passing report."""
    for path in paths:
        if path.suffix.lower() in FORMATS:
            with suppress(OSError, ValueError):
                if path.is_file() and _is_report(path):
                    path.resolve().unlink()


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(re.match(_OPENINGS[path.suffix.lower()], stream.read(512), re.DOTALL))


def check_report_paths(
    paths: Iterable[Path], inputs: Sequence[Path | None], formats: Sequence[str] = FORMATS
) -> None:
    for path in paths:
        if path.suffix.lower() not in formats:
            message = f"the name picks a report's format. End it with {' or '.join(formats)}."
            raise InputError.at(path, None, message)
        check_output(path, inputs)
