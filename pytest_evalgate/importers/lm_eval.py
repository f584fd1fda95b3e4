"""The samples that lm-evaluation-harness writes with --log_samples."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..errors import InputError, quoted
from ..files.json_rows import json_lines
from ..files.reading import read_json
from ..runs.keys import case_key, digest
from ..runs.records import Detail, Sample
from ..runs.run import Run
from .choices import Choices
from .importing import Grouping, detail_of, graded, imported_run, shaped
from .tables import DEFAULT_CATEGORY

_TOOL = "lm-evaluation-harness"
_FILE_NAME = re.compile(
    r"samples_(.+?)(?:_(\d{4}-\d\d-\d\dT[\d.-]+))?\.jsonl(?:\.gz)?", re.IGNORECASE
)


class _Row(msgspec.Struct):
    doc_id: int
    doc: dict[str, Any] = {}
    target: Any = None
    arguments: Any = None
    resps: Any = None
    filtered_resps: Any = None
    filter: str = "none"
    metrics: list[str] | None = None
    doc_hash: str = ""
    prompt_hash: str = ""
    target_hash: str = ""


class _Summary(msgspec.Struct):
    model_name: str | None = None
    sizes: dict[str, dict[str, float]] = msgspec.field(default_factory=dict, name="n-samples")


class _Answer(NamedTuple):
    """What is kept of a row, which also holds its few-shot prompts at length."""

    doc_id: int
    fingerprint: str
    scores: dict[str, Any]
    fields: dict[str, Any]
    detail: Detail


class _TaskFile(NamedTuple):
    path: Path
    task: str
    time: str

    @classmethod
    def at(cls, path: Path) -> "_TaskFile":
        match = _FILE_NAME.fullmatch(path.name)
        return cls(path, match[1], match[2] or "") if match else cls(path, DEFAULT_CATEGORY, "")


def read_file(path: Path, choices: Choices) -> Run:
    return _run(str(path), [_TaskFile.at(path)], choices)


def read_folder(folder: Path, choices: Choices) -> dict[str, Run]:
    """A run for each model's folder, and for each time where a task was run again."""
    by_model: dict[Path, list[_TaskFile]] = defaultdict(list)
    for path in sorted((*folder.glob("samples_*"), *folder.glob("*/samples_*"))):
        if _FILE_NAME.fullmatch(path.name):
            by_model[path.parent].append(_TaskFile.at(path))
    if not by_model:
        message = f"it is a folder with no samples_*.jsonl from {_TOOL}."
        raise InputError.at(folder, None, f"{message} Name a file, or run with --log_samples.")
    groups: dict[str, list[_TaskFile]] = defaultdict(list)
    for parent, files in by_model.items():
        rerun = len({file.task for file in files}) < len(files)
        for file in files:
            parts = (parent.name if len(by_model) > 1 else "", file.time if rerun else "")
            groups["/".join(filter(None, parts))].append(file)
    return {
        name: _run(f"{folder}@{name}" if name else str(folder), files, choices)
        for name, files in groups.items()
    }


def _run(source: str, files: list[_TaskFile], choices: Choices) -> Run:
    summaries = {time: _summary(files[0].path.parent, time) for time in {f.time for f in files}}
    answers = {file: _answers(file.path, choices) for file in files}
    every_fields = (answer.fields for part in answers.values() for answer in part)
    grouping = Grouping(Path(source), choices, every_fields)
    samples = [s for file in files for s in _samples(file, answers[file], grouping, choices)]
    problems = [
        f"{file.path} holds {len(part):,} of its {size:,.0f} documents. Copy it again."
        for file, part in answers.items()
        if len(part) < (size := summaries[file.time].sizes.get(file.task, {}).get("effective", 0))
    ]
    model = ", ".join(sorted({s.model_name for s in summaries.values() if s.model_name}))
    labels = {"model": model, **choices.labels("metric", "filter")}
    return imported_run(source, model or "lm-eval", samples, labels, problems)


def _summary(folder: Path, time: str) -> _Summary:
    path = folder / f"results_{time}.json"
    return shaped(read_json(path), _Summary, path, None, _TOOL) if path.is_file() else _Summary()


def _answers(path: Path, choices: Choices) -> list[_Answer]:
    by_filter: dict[str, list[_Answer]] = defaultdict(list)
    for objects, lines in json_lines(path):
        for raw, line in zip(objects, lines, strict=True):
            row = shaped(raw, _Row, path, line, _TOOL)
            by_filter[row.filter].append(_answer(row, raw, choices))
    if not by_filter:
        raise InputError.at(path, None, "it has no samples. Run the task again.")
    return by_filter[choices.chosen(path, "filter", by_filter)]


def _answer(row: _Row, raw: dict[str, Any], choices: Choices) -> _Answer:
    # Older releases don't list the metrics: they are the keys that are left.
    metrics = row.metrics or [name for name in raw if name not in _Row.__struct_fields__]
    answer, target = quoted(_first(row.filtered_resps), 200), quoted(row.target, 200)
    generated = isinstance(row.filtered_resps, list) and len(row.filtered_resps) == 1
    return _Answer(
        doc_id=row.doc_id,
        fingerprint=digest(row.doc_hash) if row.doc_hash else "",
        scores={name: raw.get(name) for name in metrics},
        # A public data set's own `category` or `split` is no instruction to the gate.
        fields=_short_fields(row.doc) if "category_field" in choices.options else {},
        detail=detail_of(
            prompt=_first(row.arguments),
            output=_first(row.resps) if generated else row.filtered_resps,
            message=f"answered {answer}; the target is {target}" if generated else None,
        ),
    )


def _short_fields(doc: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value[:200] if isinstance(value, str) else value
        for name, value in doc.items()
        if not isinstance(value, list | dict) and name not in ("cluster", "cluster_id", "split")
    }


def _first(value: Any) -> Any:
    """The first request's text, which the harness wraps in lists and dictionaries."""
    while value and isinstance(value, list | dict):
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def _samples(
    file: _TaskFile, answers: list[_Answer], grouping: Grouping, choices: Choices
) -> Iterator[Sample]:
    metrics = sorted({name for answer in answers for name in answer.scores})
    if not metrics:
        raise InputError.at(file.path, None, "no sample is scored. Run it without --predict_only.")
    metric = choices.chosen(file.path, "metric", metrics)
    ((doc_id, count),) = Counter(answer.doc_id for answer in answers).most_common(1)
    if count > 1:
        message = f"the document {doc_id} occurs {count} times. Keep one run and one filter."
        raise InputError.at(file.path, None, message)
    for answer in answers:
        case = case_key(file.task, str(answer.doc_id))
        outcome = graded(answer.scores.get(metric), choices, file.path, case)
        yield grouping.sample(
            case,
            outcome,
            answer.fields,
            file.task,
            fingerprint=answer.fingerprint,
            detail=answer.detail,
        )
