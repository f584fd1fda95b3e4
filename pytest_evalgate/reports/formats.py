"""The formats of report files. The suffix picks one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import InputError
from ..files.writing import check_output

FORMATS = (".json", ".md", ".html")


def check_report_paths(
    paths: Iterable[Path], inputs: Sequence[Path | None], formats: Sequence[str] = FORMATS
) -> None:
    for path in paths:
        if path.suffix.lower() not in formats:
            message = f"the name picks a report's format. End it with {' or '.join(formats)}."
            raise InputError.at(path, None, message)
        check_output(path, inputs)
