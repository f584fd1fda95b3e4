"""What a run's answers depend on, kept beside the run in the log.

The file has lines of JSON: a `Start`, then each use of a file and the time of each answer.
"""

import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..runs.keys import HASH_LENGTH
from .log import Log


class Start(NamedTuple):
    files: dict[str, str]
    untracked: list[str]
    settings: dict[str, str]  # each value is `sealed`
    planned: list[str]  # the cases' keys


@dataclass
class Notes:
    start: Start
    read: set[tuple[str, str]] = field(default_factory=set)  # a name, and a digest that it had
    made: dict[str, str] = field(default_factory=dict)  # the last digest that was read
    wrote: set[str] = field(default_factory=set)
    # When each sample was answered, in seconds from the run's start. A reused one's are negative.
    drawn: dict[tuple[str, int], float] = field(default_factory=dict)

    def add(self, kind: str, name: str, *rest: Any) -> None:
        if kind == "read":
            self.read.add((name, rest[0]))
        elif kind == "wrote":
            self.wrote.add(name)
        elif kind == "drawn":
            self.drawn[name, rest[0]] = float(rest[1])
        elif kind == "made":
            self.made[name] = rest[0]
        else:
            raise ValueError(kind)

    def inputs(self) -> list[tuple[str, str, str]]:
        """The lines that a run inherits along with this run's answers."""
        return [
            *(("read", *entry) for entry in sorted(self.read)),
            *(("made", *entry) for entry in self.made.items()),
        ]


def notes_path(log: Log, run_id: str) -> Path:
    return log.path(run_id).with_suffix(".code")


def note_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def read_notes(log: Log, run_id: str) -> Notes | None:
    """None if they are absent, damaged or from another release."""
    try:
        # A writer that was killed leaves half of its last line.
        first, *lines = map(json.loads, notes_path(log, run_id).read_bytes().split(b"\n")[:-1])
        files, untracked, settings, planned = first
        notes = Notes(Start(dict(files), list(untracked), dict(settings), list(planned)))
        for line in lines:
            notes.add(*line)
    except (OSError, ValueError, TypeError, LookupError, RecursionError):
        return None
    return notes


def sealed(settings: Mapping[str, str], run_id: str) -> dict[str, str]:
    """Digests in place of the values. The run's id salts them, so no table of hashes fits."""
    return {
        name: hmac.digest(run_id.encode(), ascii(value).encode(), "sha256").hex()[:HASH_LENGTH]
        for name, value in settings.items()
    }
