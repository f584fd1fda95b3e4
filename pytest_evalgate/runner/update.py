"""Making a run the baseline, without losing what the old one knew."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from ..errors import listed
from ..files.writing import remove_drafts, unwritable
from ..gate.decide import changed_graders, decide
from ..gate.decision import Result
from ..gate.family import with_errors_judged
from ..gate.rule import MOST_UNPAIRED
from ..policy.model import Policy
from ..runs.keys import concealed
from ..runs.pairing import with_baseline_splits
from ..runs.records import Sample
from ..runs.run import Run
from ..runs.stored import write_run
from ..store.baseline import read_baseline
from ..store.log import Log
from ..store.shards import problems_of

_CaseRows = dict[str, list[Sample]]


class UnfitRun(Exception):
    """The run must not replace a baseline. The message says why, and what to do."""


@dataclass(frozen=True)
class Update:
    """What an update did. The counts are of cases."""

    path: Path
    first: bool
    cases: int
    categories: int
    added: int
    changed: int
    kept: int  # from the old baseline, because this run has no answer for them
    retired: int  # those of the kept that pruning would remove
    pruned: int
    unanswered: int  # left out, because neither run has an answer
    fewer_repeats: int
    regressions: tuple[Result, ...]
    dropped_categories: tuple[str, ...]
    pruning_held_by: tuple[str, ...]  # files that weren't collected, so that nothing was pruned
    mixed_labels: bool  # the kept cases were answered under other labels


def update_baseline(
    path: Path, run: Run, policy: Policy, *, new_only: bool = False, prune: bool = False
) -> Update:
    _check_fit(run)
    judged = with_errors_judged(run, policy)
    with _locked(path):
        old = read_baseline(path) if path.exists() else None
        judged = with_baseline_splits(judged, old) if old else judged
        before, fresh = _by_case(old) if old else {}, _by_case(judged)
        exists = set(map(concealed, (*run.cases.keys, *(run.end.unselected if run.end else ()))))
        uncollected = run.end.uncollected if run.end and before.keys() - exists else ()
        retired = set() if uncollected else before.keys() - exists
        after = {key: rows for key, rows in before.items() if not (prune and key in retired)}
        taken = {key: rows for key, rows in fresh.items() if not (new_only and key in before)}
        kept = after.keys() - taken.keys()
        if old and kept and (graders := changed_graders(old.header, run.header)):
            raise UnfitRun(
                f"The grader changed ({listed(graders)}), and {len(kept):,} cases would keep the "
                "old one's grades. Update from a whole run, and prune any retired cases."
            )
        after |= taken
        header = msgspec.structs.replace(run.header, purpose="baseline", shard=None, seed=None)
        header = old.header if old and new_only else header
        baseline = Run.of((row for key in sorted(after) for row in after[key]), header)
        regressions = _regressions(old, run, policy) if old and not new_only else ()
        write_run(path, baseline)
    replaced = [(before[key], rows) for key, rows in taken.items() if key in before]
    categories = set(baseline.categories.used())
    return Update(
        path=path,
        first=old is None,
        cases=len(after),
        categories=len(categories),
        added=len(taken) - len(replaced),
        changed=sum(was != now for was, now in replaced),
        kept=len(kept),
        retired=0 if prune else len(retired),
        pruned=len(retired) if prune else 0,
        unanswered=len(set(map(concealed, run.cases.keys)) - after.keys()),
        fewer_repeats=sum(len(now) < len(was) for was, now in replaced),
        regressions=regressions,
        dropped_categories=tuple(sorted(set(old.categories.used() if old else ()) - categories)),
        pruning_held_by=uncollected if prune else (),
        mixed_labels=bool(old and kept and taken and old.header.labels != run.header.labels),
    )


def _check_fit(run: Run) -> None:
    if problems := problems_of(run):
        raise UnfitRun(" ".join(problems))
    if run.stopped_early:
        raise UnfitRun("The run stopped early. Run it without --evalgate-early-stop.")
    errored = run.with_outcome("error")
    tried = errored | run.answered
    groups = run.categories.groups().items()
    worst = [name for name, rows in groups if 2 * errored[rows].sum() > tried[rows].sum()]
    if worst or int(errored.sum()) > MOST_UNPAIRED * int(tried.sum()):
        where = f", most of those in {listed(sorted(worst))}" if worst else ""
        detail = run.details[int(np.argmax(errored))]
        example = f" One says: {detail.message[:200]}." if detail and detail.message else ""
        raise UnfitRun(
            f"{errored.sum():,} of {tried.sum():,} samples ended in an error{where}.{example} "
            "Fix the cause, then rerun with --evalgate-resume to pay only for those."
        )
    if not run.answered.any():
        raise UnfitRun("No eval gave an answer. Check that the evals are collected, not skipped.")


def _by_case(run: Run) -> _CaseRows:
    """The answers as a baseline holds them: in order, and with nothing that could leak."""
    rows: _CaseRows = {}
    answered = run.take(run.answered)
    for row in replace(answered, clusters=answered.clusters.mapped(concealed)):
        bare = msgspec.structs.replace(row, case=concealed(row.case), repeats=1, detail=None)
        rows.setdefault(bare.case, []).append(bare)
    for samples in rows.values():
        samples.sort(key=lambda row: row.sample)
    return rows


def _regressions(old: Run, run: Run, policy: Policy) -> tuple[Result, ...]:
    if not old.split(holdout=False).answered.any():
        return ()
    decision = decide(old, run, policy)
    results = (*decision.gated, decision.total) if decision.total_says_more else decision.gated
    return tuple(result for result in results if result.shown)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Updates take turns, so that neither loses the cases that the other added."""
    from filelock import FileLock

    log = Log.under(path.resolve().parent)
    try:
        log.folder.parent.mkdir(parents=True, exist_ok=True)
        log.create()
        with FileLock(log.folder / "baseline.lock"):
            remove_drafts(path)
            yield
    except OSError as error:
        raise unwritable(path, error) from None
