"""The steps that every tool's reader shares."""

import builtins
import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..errors import InputError, listed, quoted
from ..files import limits
from ..files.names import name_text, split_name, storable
from ..runs.keys import digest
from ..runs.records import FORMAT_VERSION, Detail, End, Header, Outcome, Sample
from ..runs.run import Run, with_usual_repeats
from .choices import Choices
from .grades import outcome_of

_Shape = TypeVar("_Shape")
_RAISED = re.compile(r"((?:[A-Za-z_][\w<>]*\.)*[A-Z]\w*)(?:: |:?$|\()", re.MULTILINE)


def shaped(value: object, shape: type[_Shape], path: Path, line: int | None, tool: str) -> _Shape:
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        message = f"it is not as {tool} writes it ({error}). Export the results again."
        raise InputError.at(path, line, message) from None


def graded(value: object, choices: Choices, path: Path, case: str) -> Outcome:
    try:
        return outcome_of(value, choices.threshold)
    except ValueError as error:
        raise InputError.at(path, None, f"in the case {quoted(case)}, {error}") from None


def content_hash(*parts: object) -> str:
    return digest(name_text(json.dumps(parts, sort_keys=True, ensure_ascii=False, default=str)))


def text_of(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return storable(text[: limits.RECORDED_CHARACTERS])


def detail_of(
    *,
    prompt: object = None,
    output: object = None,
    message: object = None,
    raised: str = "",
    seconds: float | None = None,
    cost: float | None = None,
    tokens: float | None = None,
) -> Detail:
    numbers = {"cost": cost, "latency": seconds, "tokens": tokens}
    recorded: dict[str, float | str] = {
        name: value for name, value in numbers.items() if value is not None and math.isfinite(value)
    }
    if text := text_of(output):
        recorded["output"] = text
    return Detail(
        duration=seconds if "latency" in recorded else None,
        input=text_of(prompt),
        message=text_of(message),
        error_types=_error_types(raised),
        recorded=recorded,
    )


def exception_name(text: str) -> str:
    """`openai.APIError` for "openai.APIError: no route", and nothing for a plain sentence."""
    return match[1] if (match := _RAISED.match(text[:300])) else ""


def _error_types(name: str) -> tuple[str, ...]:
    """Only a built-in exception's bases are known from its name."""
    kind = getattr(builtins, name, None)
    bases = [base.__name__ for base in kind.__mro__[:-1]] if isinstance(kind, type) else []
    return tuple(dict.fromkeys((name.rpartition(".")[2], name, *bases))) if name else ()


class Grouping:
    """Category, cluster and split, from the metadata of a file's cases."""

    def __init__(
        self, path: Path, choices: Choices, every_metadata: Iterable[Mapping[str, Any]]
    ) -> None:
        self._path = path
        self._category_field = field = choices.category_field or "category"
        if "category_field" in choices.options and field not in (
            fields := set().union(*every_metadata)
        ):
            found = listed(map(quoted, sorted(fields)), 30) or "none"
            message = f"no case has the field {quoted(field)}; found {found}."
            raise InputError.at(path, None, f"{message} Correct --category-field.")

    def sample(
        self, case: str, outcome: Outcome, metadata: Mapping[str, Any], category: str, **rest: Any
    ) -> Sample:
        """`category` serves where the metadata has none."""
        return Sample(
            case=name_text(case),
            category=self.category(metadata) or name_text(category),
            outcome=outcome,
            cluster=self.name(metadata, "cluster") or self.name(metadata, "cluster_id"),
            split=split_name(self.name(metadata, "split")),
            **rest,
        )

    def category(self, metadata: Mapping[str, Any]) -> str:
        return self.name(metadata, self._category_field)

    def name(self, metadata: Mapping[str, Any], field: str) -> str:
        if isinstance(value := metadata.get(field), list | dict):
            message = f"the field {quoted(field)} holds {quoted(value)}. Give it a single value."
            raise InputError.at(self._path, None, message)
        return name_text(value)


def imported_run(
    source: str,
    name: str,
    samples: Sequence[Sample],
    labels: Mapping[str, str],
    problems: Iterable[str] = (),
) -> Run:
    # The log keeps a promoted run under its id, so other results need another id.
    mark = hashlib.sha256(msgspec.json.encode(samples)).hexdigest()[:6]
    run_id = re.sub(r"[^\w-]+", "-", name)[:80].strip("-") + f"-{mark}"
    known = {label: storable(value) for label, value in sorted(labels.items()) if value}
    run = Run.of(samples, Header(FORMAT_VERSION, run_id, "imported", labels=known), source)
    return with_usual_repeats(replace(run, end=End(len(run), tuple(map(storable, problems)))))
