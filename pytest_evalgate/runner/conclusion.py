"""The three ways that a run ends: judged, stored as the baseline, or only saved."""

import os
from dataclasses import dataclass, field, replace

import pytest

from ..errors import InputError
from ..gate.decide import NO_ANSWERS, decide, with_look_recorded
from ..gate.decision import Decision
from ..plugin.synthetic_reports import Entry
from ..reports.advice import explanation
from ..reports.figures import counted
from ..reports.files import publish
from ..reports.layout import Line, paragraph
from ..reports.terminal import decision_lines
from ..runs.run import Run
from ..store.shards import problems_of
from .coordinator import Coordinator
from .update import UnfitRun, update_baseline
from .update_summary import update_lines

NOT_JUDGED = 2


@dataclass
class Ending:
    exit_code: int
    lines: list[Line]
    entries: list[Entry] = field(default_factory=list)
    broken: set[str] = field(default_factory=set)
    ci_commands: list[str] = field(default_factory=list)


def conclude(
    config: pytest.Config, coordinator: Coordinator, run: Run, failed_tests: int, width: int | None
) -> Ending:
    job = coordinator.job
    if job.gates:
        ending = _judged(config, coordinator, run, failed_tests, width)
    elif job.updates:
        ending = _updated(config, coordinator, run, width)
    else:
        ending = _saved(config, coordinator, run, width)
    for note in filter(None, (coordinator.resume_note, coordinator.journal.trouble)):
        ending.lines += [Line(), *paragraph(note, width)]
    ending.exit_code = 1 if failed_tests else ending.exit_code
    return ending


def _refused(text: str, width: int | None) -> Ending:
    return Ending(NOT_JUDGED, paragraph(text, width, "bad"), [Entry("run", "error", text)])


def _judged(
    config: pytest.Config, coordinator: Coordinator, run: Run, failed_tests: int, width: int | None
) -> Ending:
    job = coordinator.job
    assert job.baseline is not None
    full_baseline = coordinator.journal.log.full_run(job.baseline)
    decision = decide(job.baseline, run, job.policy, job.scope, full_baseline=full_baseline)
    decision = replace(decision, failed_tests=failed_tests)
    commands = []
    try:
        decision = with_look_recorded(decision, job.baseline)
        commands = publish(decision, job.reports, outputs=config.option.evalgate_show_outputs)
    except InputError as error:
        decision = replace(decision, problems=(*decision.problems, str(error)))
    return Ending(
        decision.exit_code,
        decision_lines(decision, width, verbose=config.get_verbosity() > 0),
        _entries(decision),
        {case.key for result in decision.categories for case in result.broken_cases},
        commands,
    )


def _entries(decision: Decision) -> list[Entry]:
    unjudged = {result.name for result in decision.unjudged}
    entries = [
        Entry(
            result.name,
            "failed" if result.blocks else "error" if result.name in unjudged else "passed",
            explanation(decision, result) or result.status.value,
        )
        for result in decision.gated
    ]
    return entries + [Entry("run", "error", " ".join(decision.problems))] * bool(decision.problems)


def _updated(
    config: pytest.Config, coordinator: Coordinator, run: Run, width: int | None
) -> Ending:
    job = coordinator.job
    try:
        update = update_baseline(job.baseline_path, run, job.policy, prune=job.prunes)
    except (UnfitRun, InputError) as reason:
        return _refused(f"The baseline is unchanged. {reason}", width)
    name = os.path.relpath(job.baseline_path, config.invocation_params.dir)
    return Ending(0, update_lines(update, name, width, "--evalgate-prune"))


def _saved(config: pytest.Config, coordinator: Coordinator, run: Run, width: int | None) -> Ending:
    # pytest-split may leave one shard with ordinary tests alone.
    spare_shard = run.header.shard and not len(run) and run.end and run.end.unselected
    if problems := problems_of(run) or (() if run.answered.any() or spare_shard else [NO_ANSWERS]):
        return _refused(" ".join(["NOT JUDGED:", *problems]), width)
    unanswered = len(run) - int(run.answered.sum())
    return Ending(
        0,
        paragraph(
            f"Saved {counted(len(run), 'sample')} in {config.option.evalgate_save}"
            f"{f', {unanswered:,} of them without an answer' if unanswered else ''}. "
            "They are not judged yet: give every shard to `evalgate compare`.",
            width,
            "warning",
        ),
    )
