"""The policy's `outputs` file: the inputs and outputs behind a baseline's grades.

It is a stored run with the baseline's header and samples, and with their details. A case is in
step with a baseline when both headers say that the same run answered it.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from ..errors import InputError
from ..files.names import HOLDOUT
from ..files.writing import check_output
from ..runs.keys import concealed
from ..runs.records import Detail, Header, Sample
from ..runs.run import Run
from ..runs.stored import is_stored_run, read_stored, write_run
from .log import Log
from .origins import origin_finder, run_ids

_Details = dict[tuple[str, int], Detail]  # by the baseline's key and the sample's number


class _Policy(Protocol):
    """The part of a policy that says where its files are."""

    @property
    def file(self) -> Path | None: ...
    @property
    def baseline_path(self) -> Path: ...
    @property
    def outputs_path(self) -> Path | None: ...


def outputs_in_step(path: Path, baseline: Run) -> Run | None:
    """The baseline's samples that the file has details for, or None if it has none."""
    return _with_details(baseline, _details_in(path, baseline))


def old_outputs(policy: _Policy, baseline: Run, log: Log) -> Run | None:
    """The baseline's samples with their details: from the outputs file, or else from the log."""
    if baseline.header.purpose != "baseline":
        return baseline
    details = _details_in(policy.outputs_path, baseline) if policy.outputs_path else {}
    if not (details or baseline.header.origins or baseline.header.regraded):
        return log.full_run(baseline)
    for run_id in run_ids(baseline.header):
        if log.holds(run_id):
            details = _details_in(log.path(run_id), baseline) | details
    return _with_details(baseline, details)


def check_outputs_path(policy: _Policy) -> None:
    """Refuse, before an update pays for anything, a path that holds something else."""
    if not (path := policy.outputs_path):
        return
    check_output(path, [policy.baseline_path, policy.file])
    if path.exists() and path.stat().st_size and not is_stored_run(path):
        message = "it exists and is not an outputs file. Delete it, or change `outputs`."
        raise InputError.at(path, None, message)


def write_outputs(path: Path, header: Header, samples: Iterable[Sample]) -> bool:
    """Store the samples that have details, apart from the holdout's. Say if the file changed."""
    rows = [
        msgspec.structs.replace(row, detail=msgspec.structs.replace(row.detail, node=""))
        for row in samples
        if row.detail and row.split != HOLDOUT
    ]
    with suppress(InputError):
        stored = read_stored(path)
        if stored.end and stored.header == header and list(stored) == rows:
            return False
    write_run(path, Run.of(rows, header))
    return True


def _details_in(path: Path, baseline: Run) -> _Details:
    try:
        stored = read_stored(path)
    except InputError:  # Outputs only add to a report, so their damage must not stop a verdict.
        return {}
    ours, theirs = origin_finder(baseline.header), origin_finder(stored.header)
    origins = {
        key: ours(key, category)
        for key, category in zip(baseline.cases.keys, baseline.cases.categories, strict=True)
    }
    return {
        (key, row.sample): row.detail
        for row in stored
        if row.detail and origins.get(key := concealed(row.case)) == theirs(key, row.category)
    }


def _with_details(baseline: Run, details: _Details) -> Run | None:
    rows = [
        msgspec.structs.replace(row, detail=detail)
        for row in (baseline if details else ())
        if (detail := details.get((row.case, row.sample)))
    ]
    return Run.of(rows, baseline.header, baseline.source) if rows else None
