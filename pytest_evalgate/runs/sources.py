"""From what a user names, a file or a run id, to runs."""

import os
from pathlib import Path

from ..errors import InputError, listed, quoted, suggestion
from ..files.reading import first_line, read_json, suffix
from .log import Log
from .run import Run
from .stored import is_stored_run, read_stored
from .tables import read_table

LATEST = "latest"


def read_run(source: str | Path, log: Log | None = None) -> Run:
    """Exactly one run."""
    runs = read_runs(source, log)
    if len(runs) > 1:
        run_ids = listed((quoted(run.header.run_id) for run in runs), 30)
        raise InputError(
            f"{source} holds {len(runs)} runs: {run_ids}. "
            f"Choose one, as in {source}@{runs[-1].header.run_id}"
        )
    return runs[0]


def read_runs(source: str | Path, log: Log | None = None) -> list[Run]:
    """The runs in a file, the one chosen by `FILE@RUN_ID`, or one from the log."""
    name = str(source)
    if os.path.exists(name):
        return _read_file(Path(name))
    for at in (index for index, character in enumerate(name) if character == "@"):
        if os.path.exists(name[:at]):
            return [_chosen(Path(name[:at]), name[at + 1 :])]
    run_ids = [header.run_id for header in log.headers()] if log else []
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
    return [read_stored(log.path(found[0]))]


def _chosen(path: Path, run_id: str) -> Run:
    runs = {run.header.run_id: run for run in _read_file(path)}
    if run_id not in runs:
        message = f"it has no run {quoted(run_id)}. {suggestion(run_id, runs)}"
        raise InputError.at(path, None, message)
    return runs[run_id]


def _read_file(path: Path) -> list[Run]:
    if suffix(path) in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError.at(path, None, "this format isn't read. Export it as CSV.")
    if is_stored_run(path):
        return [read_stored(path)]
    if suffix(path) == ".json" and first_line(path).startswith("["):
        rows = read_json(path)
        if not all(isinstance(row, dict) for row in rows):
            raise InputError.at(path, None, "expected an array of objects, one for each result.")
        return read_table(path, rows)
    return read_table(path)
