"""Inspect AI's logs, through Inspect's own reader."""

import copy
import io
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any

from ..errors import InputError, quoted
from ..files import limits
from ..files.reading import check_size, read_text, too_large
from ..runs.keys import case_key
from ..runs.records import Outcome, Sample
from ..runs.run import Run
from .choices import Choices
from .importing import (
    Grouping,
    content_hash,
    detail_of,
    exception_name,
    graded,
    imported_run,
    text_of,
)

# Correct, incorrect, no answer and partial, as Inspect's own metrics count them.
_LETTERS = {"C": True, "I": False, "N": False, "P": 0.5}
_ENDINGS = {"started": "has not finished", "cancelled": "was cancelled", "error": "failed"}
_UNUSED_FIELDS = {"messages", "events", "store", "attachments"}
_SMALL_READ = 4096  # zipfile bounds what zstd takes in, not what it gives out


def read_archive(path: Path, choices: Choices) -> Run:
    check_size(path, limits.FILE_BYTES)
    with _explained(path), zipfile.ZipFile(path) as archive:
        if {"header.json", "_journal/start.json"}.isdisjoint(archive.namelist()):
            message = "it is a zip file, but not an Inspect log. Unpack it, or export it as CSV."
            raise InputError.at(path, None, message)
        _check_unpacked(path, (member.file_size for member in archive.infolist()))
        read_log = _reader(path)  # importing Inspect also teaches zipfile to read zstd
        _check_unpacked(path, _true_sizes(archive))
        # Newer releases can leave out the transcripts, which are most of a log.
        can_skip = "exclude_fields" in signature(read_log).parameters
        lean = {"exclude_fields": _UNUSED_FIELDS} if can_skip else {}
        log = read_log(path.resolve(), format="eval", **lean)
    return _run(path, log, choices)


def read_json_log(path: Path, choices: Choices) -> Run:
    stream = io.BytesIO(read_text(path, limits.DOCUMENT_BYTES).encode())
    with _explained(path):
        log = _reader(path)(stream, format="json")
    return _run(path, log, choices)


def _reader(path: Path) -> Any:
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        fix = "Install the `inspect` extra of pytest-evalgate, or run `pip install inspect-ai`."
        raise InputError.at(path, None, f"Inspect AI is needed to read its logs. {fix}") from None
    return read_eval_log


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Inspect documents no narrower type
        cause = quoted(" ".join(str(error).split()) or type(error).__name__, 200)
        fix = "Copy it again, or upgrade inspect-ai if a newer release wrote it."
        raise InputError.at(
            path, None, f"it can't be read as an Inspect log: {cause}. {fix}"
        ) from None


def _check_unpacked(path: Path, sizes: Iterator[int]) -> None:
    total = 0
    for size in sizes:
        if (total := total + size) > limits.FILE_BYTES:
            raise too_large(path, limits.FILE_BYTES)


def _true_sizes(archive: zipfile.ZipFile) -> Iterator[int]:
    """Inspect unpacks a member to its end, whatever size the archive declares for it."""
    for member in map(copy.copy, archive.infolist()):
        member.file_size = sys.maxsize
        with archive.open(member) as stream:
            while block := stream.read(_SMALL_READ):
                yield len(block)


def _run(path: Path, log: Any, choices: Choices) -> Run:
    rows = log.samples or []
    ending = _ENDINGS.get(log.status, "")
    if not any(row.scores or row.error for row in rows):
        cause = f"the eval {ending}, and no sample has a score" if ending else "no sample is scored"
        fix = "Run it to its end" if ending else "Score it with `inspect score`, or run it again"
        raise InputError.at(path, None, f"{cause}. {fix}, with a scorer and with samples logged.")
    epochs = log.eval.config.epochs or 1
    if not all(1 <= count <= limits.REPEATS for count in (epochs, *(row.epoch for row in rows))):
        message = f"its epochs are not between 1 and the limit of {limits.REPEATS:,}. Run fewer."
        raise InputError.at(path, None, message)
    scores = _Scores(path, rows, choices)
    grouping = Grouping(path, choices, (row.metadata for row in rows))
    samples = [_sample(row, log.eval.task, epochs, scores, grouping) for row in rows]
    said = f" ({text_of(log.error.message)[:200]})" if log.error else ""
    problems = [f"The eval in {path} {ending}{said}. Finish it with `inspect eval-retry`."]
    labels = {"model": log.eval.model, **choices.labels("scorer", "metric")}
    return imported_run(str(path), log.eval.task, samples, labels, problems if ending else ())


class _Scores:
    """The chosen scorer's grades, or one part of them where its value is a dictionary."""

    def __init__(self, path: Path, rows: list[Any], choices: Choices) -> None:
        self._path, self._choices = path, choices
        scorers = sorted({name for row in rows for name in row.scores or ()})
        self._scorer = choices.chosen(path, "scorer", scorers) if scorers else ""
        values = [score.value for row in rows if (score := self.of(row))]
        parts = sorted({name for value in values if isinstance(value, dict) for name in value})
        self._part = choices.chosen(path, "metric", parts) if parts else ""

    def of(self, row: Any) -> Any:
        return (row.scores or {}).get(self._scorer)

    def outcome(self, row: Any, case: str) -> Outcome:
        if row.error or row.invalidation or not (score := self.of(row)):
            return "error"
        value = score.value.get(self._part) if isinstance(score.value, dict) else score.value
        value = _LETTERS.get(value, value) if isinstance(value, str) else value
        return graded(value, self._choices, self._path, case)


def _sample(row: Any, task: str, epochs: int, scores: _Scores, grouping: Grouping) -> Sample:
    case, prompt = case_key(task, str(row.id)), _prompt(row.input)
    score, usages = scores.of(row), row.model_usage.values()
    costs = [usage.total_cost for usage in usages if usage.total_cost is not None]
    message = row.error.message if row.error else score and score.explanation
    detail = detail_of(
        prompt=prompt,
        output=row.output.completion,
        message="The sample was invalidated." if row.invalidation else message,
        raised=_raised(row.error) if row.error else "",
        seconds=row.total_time,
        cost=sum(costs) if costs else None,
        tokens=sum(usage.total_tokens for usage in usages) if usages else None,
    )
    # Shuffling the choices moves the target's letter, and leaves the case the same.
    fingerprint = content_hash(prompt, sorted(row.choices) if row.choices else row.target)
    return grouping.sample(
        case,
        scores.outcome(row, case),
        row.metadata,
        task,
        fingerprint=fingerprint,
        sample=row.epoch - 1,
        repeats=epochs,
        detail=detail,
    )


def _prompt(given: Any) -> str:
    """Without a system message, which belongs to what is being tested and not to the case."""
    if isinstance(given, str):
        return given
    return "\n\n".join(message.text for message in given if message.role != "system")


def _raised(error: Any) -> str:
    """An exception's own `message` doesn't name it; the line below the last frame does."""
    below_frames = error.traceback.rpartition('\n  File "')[2].split("\n")[1:]
    last = next((line for line in below_frames if line[:1].strip()), "")
    return exception_name(last) or exception_name(error.message)
