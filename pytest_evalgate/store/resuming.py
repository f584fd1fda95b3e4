"""Finding the logged answers that a new run may reuse. When in doubt, it may not."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import InputError, listed
from ..runs.records import Header, Sample
from ..runs.stored import read_stored
from .code_state import ABSENT, Snapshot, digest_like
from .log import Log
from .notes import Notes, read_notes, sealed

# The model behind an endpoint can change unseen, so an answer is reused for only this long.
HOURS_REUSED = 12
_CLOCK_SKEW = 300  # the seconds by which two machines' clocks may differ


class Present(NamedTuple):
    """What a new run starts from."""

    root: Path
    header: Header
    code: Snapshot
    settings: Mapping[str, str]  # variables, options and packages, by what messages call them
    not_code: set[str]  # the gate's own files and folders


@dataclass
class Resumable:
    header: Header | None = None  # of the run that covers the most cases
    answers: list[Sample] = field(default_factory=list)  # retests included
    why_not: str = ""
    ages: dict[tuple[str, int], float] = field(default_factory=dict)  # in seconds, for each answer
    inputs: list[tuple[str, str, str]] = field(default_factory=list)  # the files behind them


def find_resumable(
    log: Log, now: Present, keys: set[str], stands: Callable[[Sample], bool]
) -> Resumable:
    """Each case comes from one run of the same system: the widest, then the latest.

    So rerunning a few cases in between neither hides a whole run nor redraws its wrong answers.
    `stands` says whether a sample is an answer, and so must not be drawn again.
    """
    found, outputs = Resumable(), set[str]()
    alike: list[tuple[Header, Notes, dict[tuple[str, int], float]]] = []
    on_disk = cache(lambda name, like: digest_like(like, os.path.normpath(now.root / name)))
    for earlier in log.headers():
        if (notes := read_notes(log, earlier.run_id)) is None:
            continue
        outputs |= notes.wrote | _appeared_during(log, earlier, notes, now)
        if earlier.purpose != now.header.purpose:
            continue
        ages = _ages(earlier, notes, now.header)
        if ages and not any(map(_is_recent, ages.values())):
            reason = f"The answers of {earlier.run_id} are over {HOURS_REUSED} hours old."
            found.why_not = found.why_not or reason
        elif changes := _changes(earlier, notes, now, outputs, on_disk):
            found.why_not = found.why_not or f"Changed since {earlier.run_id}: {listed(changes)}."
        elif ages:
            alike.append((earlier, notes, ages))

    unclaimed = set(keys)
    alike.sort(key=lambda entry: -len(keys.intersection(entry[1].start.planned)))
    for earlier, notes, ages in alike:
        # A case's retests depend on its other samples, so they all expire together.
        expired = {case for (case, _), age in ages.items() if not _is_recent(age)}
        if claimed := unclaimed.intersection(notes.start.planned) - expired:
            with suppress(InputError):
                for row in read_stored(log.path(earlier.run_id)):
                    if row.case in claimed and stands(row) and (row.case, row.sample) in ages:
                        found.answers.append(row)
                        found.ages[row.case, row.sample] = ages[row.case, row.sample]
                found.header = found.header or earlier
                found.inputs += notes.inputs()
                unclaimed -= claimed
    return found


def is_under(name: str, names: set[str]) -> bool:
    """Whether a file is one of `names`, or is in a folder that is."""
    folders = list(map(str, PurePosixPath(name).parents))[:-1]
    return not names.isdisjoint((name.removesuffix("/"), *folders))


def _appeared_during(log: Log, earlier: Header, notes: Notes, now: Present) -> set[str]:
    """The ignored files that a run made unseen, as through a program that it started."""
    found = set()
    with suppress(OSError, ValueError, TypeError):
        began = datetime.fromisoformat(earlier.time).timestamp()
        ended = log.path(earlier.run_id).stat().st_mtime
        for name in now.code.ignored - notes.start.files.keys():
            if began <= (now.root / name).stat().st_ctime < ended:
                found.add(name)
    return found


def _ages(earlier: Header, notes: Notes, now: Header) -> dict[tuple[str, int], float]:
    try:
        since = datetime.fromisoformat(now.time) - datetime.fromisoformat(earlier.time)
    except (ValueError, TypeError):
        return {}
    return {place: since.total_seconds() - drawn for place, drawn in notes.drawn.items()}


def _is_recent(age: float) -> bool:
    return -_CLOCK_SKEW < age < HOURS_REUSED * 3600


def _changes(
    earlier: Header, notes: Notes, now: Present, outputs: set[str], on_disk: Callable[..., str]
) -> list[str]:
    """What differs from an earlier run. `outputs` are the files that it and later runs wrote."""
    changes = []
    if earlier.labels != now.header.labels:
        changes.append("the labels")
    if any(
        getattr(earlier, name) != getattr(now.header, name)
        for name in ("grader_files", "category_graders")
    ):
        changes.append("the grader")
    if earlier.regraded != now.header.regraded:
        changes.append("--evalgate-regrade")
    changes += sorted(_differing(notes.start.settings, sealed(now.settings, earlier.run_id)))

    # An untracked file that the run wrote is no edit, and one that it read is compared as read.
    tracked = now.code.tracked | notes.start.files.keys() - set(notes.start.untracked)
    read = {name for name, _ in notes.read}
    files = {
        name
        for name in _differing(notes.start.files, now.code.files)
        if name in tracked or not (name in read or is_under(name, outputs))
    }
    files |= {name for name, digest in notes.read if on_disk(name, digest) != digest}
    files |= {name for name, was in notes.made.items() if on_disk(name, was) not in (was, ABSENT)}
    files -= {f"{folder}/" for name in outputs for folder in PurePosixPath(name).parents}
    return changes + sorted(name for name in files if not is_under(name, now.not_code))


def _differing(before: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    return {name for name, _ in before.items() ^ now.items()}
