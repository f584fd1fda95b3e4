"""Finding the logged answers that a new run may reuse."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, listed
from ..runs.records import Header, Sample
from ..runs.stored import read_stored
from . import code_state
from .log import Log


class Resumable(NamedTuple):
    header: Header | None  # of the run that covers the most cases
    answers: list[Sample]
    why_not: str


def notes_path(log: Log, run_id: str) -> Path:
    """Lines of JSON: the code's state, the planned cases, then each file that the run wrote."""
    return log.path(run_id).with_suffix(".code")


def note_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def find_resumable(
    log: Log, header: Header, code: dict[str, str], outputs: Iterable[str], keys: set[str]
) -> Resumable:
    """Each case comes from one run with the same code and labels: the widest, then the latest.

    So rerunning a few cases in between neither hides a whole run nor redraws its wrong answers.
    """
    why_not, outputs = "", set(outputs)
    alike: list[tuple[Header, set[str]]] = []
    for earlier in log.headers():
        with suppress(OSError, ValueError, TypeError, RecursionError):
            lines = notes_path(log, earlier.run_id).read_bytes().split(b"\n")[:-1]
            earlier_code, planned, *written = map(json.loads, lines)
            outputs.update(map(str, written))
            if earlier.purpose != header.purpose:
                continue
            changes = code_state.changes(dict(earlier_code), code, outputs)
            if (earlier.labels, earlier.grader_files) != (header.labels, header.grader_files):
                changes.insert(0, "the labels or the grader")
            if changes:
                why_not = why_not or f"Changed since {earlier.run_id}: {listed(changes, 4)}."
            else:
                alike.append((earlier, keys.intersection(planned)))

    first, answers, unclaimed = None, [], set(keys)
    for earlier, planned in sorted(alike, key=lambda entry: -len(entry[1])):
        if claimed := planned & unclaimed:
            with suppress(InputError):
                run = read_stored(log.path(earlier.run_id))
                answers += [row for row in run if row.answered and row.case in claimed]
                first, unclaimed = first or earlier, unclaimed - claimed
    return Resumable(first, answers, why_not)
