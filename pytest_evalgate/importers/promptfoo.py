"""The results that `promptfoo eval --output` writes, as JSON or JSON Lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..errors import InputError, quoted
from ..files.json_rows import json_lines
from ..runs.records import Outcome, Sample
from ..runs.run import Run
from .choices import Choices, Named
from .importing import (
    Grouping,
    content_hash,
    detail_of,
    exception_name,
    graded,
    imported_run,
    shaped,
)
from .tables import DEFAULT_CATEGORY

_TOOL = "promptfoo"
_ERROR = 2  # of `failureReason`; `error` is set on wrong answers too
_SHORT_NAME = re.compile(r"[\w.-]{1,60}", re.ASCII)
_URL_SECRETS = re.compile(r"(?<=://)[^/@]*@|\?.*")
_RUNTIME_VARS = ("__", "_conversation", "sessionId")


class _Provider(msgspec.Struct):
    id: str = ""
    label: str | None = None

    @property
    def name(self) -> str:
        return self.label or _URL_SECRETS.sub("", self.id[:500])


class _Prompt(msgspec.Struct):
    raw: str = ""
    label: str = ""


class _Test(msgspec.Struct):
    description: Any = None
    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    assertions: list[dict[str, Any]] | None = msgspec.field(default=None, name="assert")


class _Usage(msgspec.Struct):
    total: float | None = None


class _Response(msgspec.Struct, rename="camel"):
    output: Any = None
    token_usage: _Usage | None = None


class _Check(msgspec.Struct):
    passed: bool = msgspec.field(default=False, name="pass")
    metadata: dict[str, Any] | None = None


class _Grading(msgspec.Struct, rename="camel"):
    component_results: list[_Check | None] | None = None


class _Row(msgspec.Struct, rename="camel"):
    success: bool
    provider: _Provider
    prompt: _Prompt
    test_case: _Test = msgspec.field(default_factory=_Test)
    vars: dict[str, Any] | None = None
    prompt_idx: int = 0
    test_idx: int = 0
    failure_reason: int | None = None
    error: str | None = None
    score: float | None = None
    named_scores: dict[str, float | None] | None = None
    response: _Response | None = None
    grading_result: _Grading | None = None
    latency_ms: float | None = None
    cost: float | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        return self.test_case.metadata or {}


class _Column(NamedTuple):
    """One provider's answers to one prompt."""

    provider: str
    prompt: str
    rows: list[_Row]

    def spellings(self, option: Named) -> tuple[str, str]:
        row = self.rows[0]
        if option == "provider":
            return self.provider, _URL_SECRETS.sub("", row.provider.id[:500])
        return self.prompt, row.prompt.label


def read_document(path: Path, results: object, choices: Choices) -> dict[str, Run]:
    return _runs(path, shaped(results, list[_Row], path, None, _TOOL), choices)


def read_lines(path: Path, choices: Choices) -> dict[str, Run]:
    rows = [
        shaped(raw, _Row, path, line, _TOOL)
        for objects, lines in json_lines(path)
        for raw, line in zip(objects, lines, strict=True)
    ]
    return _runs(path, rows, choices)


def _runs(path: Path, rows: list[_Row], choices: Choices) -> dict[str, Run]:
    if not rows:
        raise InputError.at(path, None, "it has no results. Check the step that wrote it.")
    grouping = Grouping(path, choices, (row.metadata for row in rows))
    columns = _kept(path, _kept(path, _columns(rows), choices, "provider"), choices, "prompt")
    providers, prompts, _ = zip(*columns, strict=True)
    runs = {}
    for column in columns:
        parts = [column.provider] if len(set(providers)) > 1 or len(columns) == 1 else []
        name = "/".join([*parts, column.prompt] if len(set(prompts)) > 1 else parts)
        labels = {"model": column.provider, "prompt": column.prompt}
        samples = list(_samples(path, column.rows, grouping, choices))
        source = f"{path}@{name}" if len(columns) > 1 else str(path)
        runs[name] = imported_run(source, name, samples, labels | choices.labels("metric"))
    return runs


def _columns(rows: list[_Row]) -> list[_Column]:
    grouped: dict[tuple[int, str, str], list[_Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.prompt_idx, row.test_idx)):
        grouped[row.prompt_idx, row.provider.name, row.prompt.label].append(row)
    prompts: dict[str, str] = {}
    seen: Counter[tuple[str, str]] = Counter()
    columns = []
    for (_, provider, label), members in grouped.items():
        # An unlabelled prompt's label is its text, which must not reach a baseline.
        is_name = _SHORT_NAME.fullmatch(label) and label != members[0].prompt.raw
        prompt = prompts.setdefault(label, label if is_name else f"prompt-{len(prompts) + 1}")
        seen[provider, prompt] += 1
        # One model may be listed twice, with other settings and no label.
        suffix = f"#{seen[provider, prompt]}" if seen[provider, prompt] > 1 else ""
        columns.append(_Column(provider + suffix, prompt, members))
    return columns


def _kept(path: Path, columns: list[_Column], choices: Choices, option: Named) -> list[_Column]:
    if not (wanted := choices.names(option)):
        return columns
    by_name = [column for column in columns if column.spellings(option)[0] in wanted]
    if kept := by_name or [c for c in columns if c.spellings(option)[1] in wanted]:
        return kept
    available = [
        quoted(name) + (f" ({quoted(other, 40)})" if other != name else "")
        for name, other in dict.fromkeys(column.spellings(option) for column in columns)
    ]
    raise choices.unchosen(path, option, available)


def _samples(
    path: Path, rows: list[_Row], grouping: Grouping, choices: Choices
) -> Iterator[Sample]:
    metrics = sorted({name for row in rows for name in row.named_scores or ()})
    metric = choices.chosen(path, "metric", metrics) if choices.names("metric") else ""
    fingerprints = [content_hash(_vars(row), _asserted(row.test_case.assertions)) for row in rows]
    drawn: Counter[str] = Counter()
    cases = _case_keys(rows, fingerprints, grouping)
    for row, case, fingerprint in zip(rows, cases, fingerprints, strict=True):
        response, raised = row.response or _Response(), _raised(row)
        outcome: Outcome = "pass" if row.success else "fail"
        if raised is not None:
            outcome = "error"
        elif metric or "threshold" in choices.options:
            score = (row.named_scores or {}).get(metric) if metric else row.score
            outcome = graded(score, choices, path, case)
        detail = detail_of(
            prompt=row.prompt.raw or _vars(row),
            output=response.output,
            message=row.error,
            raised=raised or "",
            seconds=None if row.latency_ms is None else row.latency_ms / 1000,
            cost=row.cost,
            tokens=response.token_usage.total if response.token_usage else None,
        )
        yield grouping.sample(
            case,
            outcome,
            row.metadata,
            DEFAULT_CATEGORY,
            fingerprint=fingerprint,
            sample=drawn[case],
            detail=detail,
        )
        drawn[case] += 1


def _case_keys(rows: list[_Row], fingerprints: list[str], grouping: Grouping) -> list[str]:
    """Tests that share an id or their variables are told apart, or they would pass as repeats."""
    ids = [grouping.name(row.metadata, "id") or f"#{content_hash(_vars(row))}" for row in rows]
    contents = [
        content_hash(fingerprint, row.test_case.description, grouping.category(row.metadata))
        for row, fingerprint in zip(rows, fingerprints, strict=True)
    ]
    pairs = list(zip(ids, contents, strict=True))
    tests = Counter(case for case, _ in set(pairs))
    return [case if tests[case] == 1 else f"{case}#{content[:8]}" for case, content in pairs]


def _vars(row: _Row) -> dict[str, Any]:
    given = row.vars if row.test_case.vars is None else row.test_case.vars
    return {name: v for name, v in (given or {}).items() if not name.startswith(_RUNTIME_VARS)}


def _asserted(assertions: Iterable[dict[str, Any]] | None) -> list[object]:
    """Without a grading provider's settings, which differ between machines."""
    kept = ("type", "value", "threshold", "assert")
    return [[assertion.get(name) for name in kept] for assertion in assertions or ()]


def _raised(row: _Row) -> str | None:
    """The error's type, empty if it names none; None for a row that was answered and graded."""
    if row.success:
        return None
    ungraded = row.failure_reason is None and row.error and not row.grading_result
    if row.failure_reason == _ERROR or ungraded:
        return exception_name(row.error or "")
    checks = row.grading_result.component_results if row.grading_result else None
    failed = [check.metadata or {} for check in checks or () if check and not check.passed]
    return "GraderError" if failed and all(check.get("graderError") for check in failed) else None
