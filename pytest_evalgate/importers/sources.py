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
from ..files.reading import first_line, is_zip, read_json, suffix
from ..runs.run import Run
from ..runs.stored import is_stored_run, read_stored
from ..store.latest import check_is_latest
from ..store.log import Log
from .choices import Choices, Options
from .tables import read_csv_table, read_json_lines_table, read_objects_table

if TYPE_CHECKING:
    from typing_extensions import Unpack

LATEST = "latest"
_JSON_LINES = (".jsonl", ".ndjson")
_XML = re.compile(r"<[?!a-zA-Z]")
_ARRAY = re.compile(r"\[\s*([{\]]|$)")


def read_run(source: str | Path, log: Log | None = None, **options: "Unpack[Options]") -> Run:
    """Exactly one run. The keywords are the command's options, such as `scorer="match"`."""
    runs = _named_runs(str(source), log, Choices(options))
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


def read_runs(
    source: str | Path, log: Log | None = None, **options: "Unpack[Options]"
) -> list[Run]:
    """The runs in a file, the one chosen by `FILE@NAME`, or one from the log."""
    return list(_named_runs(str(source), log, Choices(options)).values())


def _named_runs(source: str, log: Log | None, choices: Choices) -> dict[str, Run]:
    if os.path.exists(source):
        return _read_file(Path(source), choices)
    for at in (index for index, character in enumerate(source) if character == "@"):
        if os.path.exists(source[:at]):
            path, name = Path(source[:at]), source[at + 1 :]
            if name not in (runs := _read_file(path, choices)):
                message = f"it has no run {quoted(name)}. {suggestion(name, filter(None, runs))}"
                raise InputError.at(path, None, message)
            return {name: runs[name]}
    return _only(_logged(source, log))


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


def _read_file(path: Path, choices: Choices) -> dict[str, Run]:
    if path.is_dir():
        from . import lm_eval

        return lm_eval.read_folder(path, choices)
    if suffix(path) in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError.at(path, None, "this format isn't read. Export it as CSV.")
    if is_zip(path):
        from . import inspect_ai

        return _only(inspect_ai.read_archive(path, choices))
    if is_stored_run(path):
        return _only(read_stored(path))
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
        return _read_tool(path, first, choices) or read_json_lines_table(path, choices)
    if suffix(path) in _JSON_LINES and not _ARRAY.match(line) and line.strip() != "{":
        return read_json_lines_table(path, choices)
    document = read_json(path)
    if isinstance(document, dict) and (runs := _read_tool(path, document, choices)):
        return runs
    if not (isinstance(document, list) and all(isinstance(row, dict) for row in document)):
        message = "expected an array of objects, one for each result, or a known tool's results."
        raise InputError.at(path, None, f"{message} Export the rows alone.")
    return read_objects_table(path, document, choices)


def _whole_object(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        return dict(json.loads(line)) if line.startswith("{") else None
    return None


def _read_tool(path: Path, first: dict[str, Any], choices: Choices) -> dict[str, Run] | None:
    """The runs, if the file's first or only object is a known tool's."""
    if isinstance(first.get("eval"), dict) and "status" in first:
        from . import inspect_ai

        return _only(inspect_ai.read_json_log(path, choices))
    if {"doc_id", "filtered_resps"} <= first.keys():
        from . import lm_eval

        return _only(lm_eval.read_file(path, choices))
    if {"results", "configs"} <= first.keys():
        message = "it holds only lm-evaluation-harness's totals. Run with --log_samples"
        raise InputError.at(path, None, f"{message}, and name the folder.")
    if {"success", "testCase", "provider"} <= first.keys():
        from . import promptfoo

        return promptfoo.read_lines(path, choices)
    if isinstance(summary := first.get("results"), dict) and "results" in summary:
        from . import promptfoo

        return promptfoo.read_document(path, summary["results"], choices)
    return None
