"""From what a user names, a file or a run id, to runs."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, listed, quoted, suggestion
from ..files import limits
from ..files.json_rows import keys_of_rows, rows_of_columns
from ..files.names import keyword
from ..files.reading import first_line, is_zip, read_json, suffix
from ..runs.run import Run
from ..runs.stored import is_stored_run, read_stored
from ..store.latest import check_is_latest
from ..store.log import Log
from .choices import Choices, Options
from .table_layout import Layout
from .tables import read_csv_table, read_json_lines_table, read_objects_table

if TYPE_CHECKING:
    from typing_extensions import Unpack

LATEST = "latest"
_JSON_LINES = (".jsonl", ".ndjson")
_XML = re.compile(r"<[?!a-zA-Z]")
_ARRAY = re.compile(r"\[\s*([{\]]|$)")


def read_run(source: str | Path, log: Log | None = None, **options: "Unpack[Options]") -> Run:
    """Exactly one run. The keywords are the command's options, such as `scorer="match"`."""
    choices = Choices(options)
    run = only_run(str(source), log, choices)
    choices.check_used([str(source)])
    return run


def only_run(source: str, log: Log | None, choices: Choices) -> Run:
    runs = named_runs(source, log, choices)
    *others, last = runs
    if others:
        labels = [run.header.labels for run in runs.values()]
        flags = [
            option
            for option, label in (("--provider", "model"), ("--prompt", "prompt"))
            if "prompt" in labels[0] and len({each.get(label) for each in labels}) > 1
        ]
        raise InputError(
            f"{source} holds {len(runs)} runs: {listed(map(quoted, runs), 30)}. Choose one"
            + (f" with {' and '.join(flags)}, or" if flags else ",")
            + f" as in {shlex.quote(f'{source}@{last}')}"
        )
    return runs[last]


def named_runs(source: str, log: Log | None, choices: Choices) -> dict[str, Run]:
    if os.path.exists(source):
        return _read_file(Path(source), choices)
    for at in (index for index, character in enumerate(source) if character == "@"):
        if os.path.exists(source[:at]):
            path, name = Path(source[:at]), source[at + 1 :]
            if name not in (runs := _read_file(path, choices)):
                message = f"it has no run {quoted(name)}. {suggestion(name, filter(None, runs))}"
                raise InputError.at(path, None, message)
            return {name: runs[name]}
    return _stored(_logged(source, log), choices)


def _logged(name: str, log: Log | None) -> Run:
    headers = log.headers() if log else []
    if log and headers and name == LATEST:
        check_is_latest(log, headers[0])
    run_ids = [header.run_id for header in headers]
    found = run_ids[:1] if name == LATEST else [i for i in run_ids if name and i.startswith(name)]
    if len(found) > 1:
        raise InputError(
            f"{quoted(name)} begins several run ids: {listed(found)}. Give more of it."
        )
    if not (found and log):
        raise InputError(
            f"{name}: no such file, and no such run in the log. "
            "Check the path, or list the runs with `evalgate runs`."
        )
    return read_stored(log.path(found[0]))


def _only(run: Run) -> dict[str, Run]:
    return {run.header.run_id: run}


def _stored(run: Run, choices: Choices) -> dict[str, Run]:
    """A stored run keeps its grades, so an option must agree with the one that gave them."""
    for option, given in choices.labels("scorer", "metric", "filter").items():
        if (stored := run.header.labels.get(option)) is None:
            continue
        if set(map(keyword, stored.split(", "))).isdisjoint(map(keyword, given.split(", "))):
            message = (
                f"it was graded with --{option} {quoted(stored)}, and can't be graded again with "
                f"{quoted(given)}. Give the same option, or promote the original results again."
            )
            raise InputError.at(run.source, None, message)
        choices.use(option, *([choices.threshold] if option == "threshold" else stored.split(", ")))
    return _only(run)


def _read_file(path: Path, choices: Choices) -> dict[str, Run]:
    if path.is_dir():
        from . import lm_eval

        return lm_eval.read_folder(path, choices)
    if suffix(path) in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError.at(path, None, "this format isn't read. Export it as CSV.")
    if is_zip(path):
        from . import inspect_ai, inspect_files

        return _only(inspect_ai.read_log(path, inspect_files.open_archive(path), choices))
    if is_stored_run(path):
        return _stored(read_stored(path), choices)
    start = first_line(path)
    if _XML.match(start):
        from . import junit

        return _only(junit.read_report(path, choices))
    named_json = suffix(path) in (".json", *_JSON_LINES)
    if start.startswith("{") or _ARRAY.match(start) or (start and named_json):
        return _read_json(path, choices)
    return read_csv_table(path, choices)


def _read_json(path: Path, choices: Choices) -> dict[str, Run]:
    line = first_line(path, limits.DOCUMENT_BYTES)
    if (first := _whole_object(line)) is not None:
        if runs := _read_tool(path, first, choices):
            return runs
        if suffix(path) != ".json" or not _holds_rows(first, choices):
            return read_json_lines_table(path, choices)
    elif suffix(path) in _JSON_LINES and not _ARRAY.match(line) and line.strip() != "{":
        return read_json_lines_table(path, choices)
    document = read_json(path)
    if isinstance(document, dict):
        if runs := _read_tool(path, document, choices):
            return runs
        keys = keys_of_rows(document)
        document = document[keys[0]] if len(keys) == 1 else rows_of_columns(document)
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        message = "expected an array of objects, one for each result, or a known tool's results."
        raise InputError.at(path, None, f"{message} Export the rows alone.")
    return read_objects_table(path, document, choices)


def _holds_rows(first: dict[str, Any], choices: Choices) -> bool:
    """Whether an object keeps a whole table, and isn't a table's first row itself."""
    layout = Layout(choices)
    layout.see(set(map(keyword, first)))
    return bool((keys_of_rows(first) and not layout.has_ids) or rows_of_columns(first))


def _whole_object(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        return dict(json.loads(line)) if line.startswith("{") else None
    return None


def _read_tool(path: Path, first: dict[str, Any], choices: Choices) -> dict[str, Run] | None:
    """The runs, if the file's first or only object is a known tool's."""
    if isinstance(first.get("eval"), dict) and "status" in first:
        from . import inspect_ai, inspect_files

        return _only(inspect_ai.read_log(path, inspect_files.open_json_log(path), choices))
    if {"doc_id", "filtered_resps"} <= first.keys():
        from . import lm_eval

        return _only(lm_eval.read_file(path, choices))
    if {"results", "configs"} <= first.keys():
        message = "it holds only lm-evaluation-harness's totals. Run with --log_samples"
        raise InputError.at(path, None, f"{message}, and name the folder.")
    if {"success", "testCase", "provider"} <= first.keys():
        from . import promptfoo

        return promptfoo.read_lines(path, choices)
    summary = first.get("results")
    if (isinstance(summary, dict) and "results" in summary) or {"results", "stats"} <= first.keys():
        from . import promptfoo

        return promptfoo.read_document(path, first, choices)
    if {"testRunData", "conversationalTestCases"} & first.keys() or _lists(
        first, "testCases", "metricsData", "metricsMetadata"
    ):
        from . import deepeval

        return _only(deepeval.read_test_run(path, first, choices))
    if _lists(first, "cases", "task_duration") or _lists(first, "failures", "error_stacktrace"):
        from . import pydantic_evals

        return _only(pydantic_evals.read_report(path, first, choices))
    return None


def _lists(document: dict[str, Any], key: str, *fields: str) -> bool:
    """Whether the key holds a list in which some object has one of the fields."""
    rows = found if isinstance(found := document.get(key), list) else ()
    return any(isinstance(row, dict) and not row.keys().isdisjoint(fields) for row in rows)
