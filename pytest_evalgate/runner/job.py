"""What this pytest run was asked to do, checked before any case is paid for."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest

from ..errors import InputError, quoted
from ..files.writing import check_output
from ..gate.scope import Scope
from ..plugin import asks_for_verdict
from ..plugin.conflicts import refuse_options
from ..policy import values
from ..policy.loading import find_policy
from ..policy.model import Policy
from ..reports.formats import check_report_paths
from ..runs.records import Header, Purpose
from ..runs.run import Run
from ..runs.stored import is_stored_run
from ..store.baseline import check_baseline, read_baseline
from ..store.ledger import LEDGER_NAME, read_looks
from ..store.provenance import current_commit, grader_digests, parse_labels


@dataclass(frozen=True)
class Job:
    root: Path
    policy: Policy
    scope: Scope
    header: Header
    baseline_path: Path
    baseline: Run | None
    gates: bool
    updates: bool
    prunes: bool
    resumes: bool
    stops_early: bool
    repeats: int | None
    save: Path | None
    reports: list[Path]
    paths: list[Path]  # to collect, where pytest was given none
    not_code: list[Path]  # files whose change doesn't make an earlier answer stale
    sees_whole_suite: bool
    runs_tests: bool
    runs_after_collection_errors: bool

    @classmethod
    def of(cls, config: pytest.Config) -> "Job":
        refuse_options(config)
        option, here = config.option, config.invocation_params.dir
        given_policy = here / option.evalgate_policy if option.evalgate_policy else None
        policy = find_policy(config.rootpath, given_policy)
        updates = option.evalgate_update
        gates = not updates and (asks_for_verdict(config) or option.evalgate_save is None)
        _refuse_combinations(config)
        scope = Scope(
            only=tuple(option.evalgate_only),
            accept=tuple(option.evalgate_accept),
            holdout=option.evalgate_holdout,
            option_prefix="--evalgate-",
        )
        given_baseline = option.evalgate_baseline
        baseline_path = here / given_baseline if given_baseline else policy.baseline_path
        ledger = policy.folder / LEDGER_NAME
        save = None if option.evalgate_save is None else here / option.evalgate_save
        reports = [here / path for path in option.evalgate_report]
        check_report_paths(reports, [baseline_path, policy.file, save])
        if save:
            check_output(save, [baseline_path, policy.file, ledger])
            if save.exists() and save.stat().st_size and not is_stored_run(save):
                message = "it exists and is not a saved run. Give --evalgate-save another name."
                raise InputError.at(option.evalgate_save, None, message)
        if updates:
            check_output(baseline_path, [policy.file])
        if scope.holdout:
            read_looks(ledger)
        given_paths = config.args_source == pytest.Config.ArgsSource.ARGS
        others = (policy.file, save, config.getoption("xmlpath", None), option.basetemp)
        return cls(
            root=config.rootpath,
            policy=policy,
            scope=scope,
            header=_header(config, policy, "update" if updates else _purpose(scope)),
            baseline_path=baseline_path,
            baseline=_baseline(baseline_path, here, scope, needed=gates),
            gates=gates,
            updates=updates,
            prunes=option.evalgate_prune,
            resumes=option.evalgate_resume,
            stops_early=option.evalgate_early_stop,
            repeats=_repeats(option.evalgate_repeat),
            save=save,
            reports=reports,
            paths=[] if given_paths else _policy_paths(policy),
            not_code=[baseline_path, ledger, *reports, *(here / path for path in others if path)],
            sees_whole_suite=not given_paths,
            runs_tests=not (option.collectonly or option.setuponly or option.setupplan),
            runs_after_collection_errors=option.continue_on_collection_errors,
        )

    def repeats_of(self, category: str) -> int:
        settings = self.policy.settings(category)
        return self.repeats or (self.updates and settings.baseline_repeats) or settings.repeats


def _purpose(scope: Scope) -> Purpose:
    return "holdout" if scope.holdout else "gate"


def _refuse_combinations(config: pytest.Config) -> None:
    option = config.option
    if option.evalgate_prune and not option.evalgate_update:
        raise InputError("--evalgate-prune is part of an update. Add --evalgate-update.")
    if option.evalgate_seed is not None and not option.evalgate_early_stop:
        raise InputError("--evalgate-seed orders a run that may stop. Add --evalgate-early-stop.")
    if option.evalgate_early_stop and config.getoption("splits", None):
        raise InputError(
            "--evalgate-early-stop must see the whole suite, so it can't run in shards. "
            "Use pytest-xdist, or leave it out."
        )
    for name in ("holdout", "early-stop", "report", "accept"):
        if option.evalgate_update and config.getoption(f"--evalgate-{name}"):
            raise InputError(
                f"--evalgate-{name} is for a gate, and an update judges nothing. Leave one out."
            )


def _baseline(path: Path, here: Path, scope: Scope, *, needed: bool) -> Run | None:
    if os.path.lexists(path):
        baseline = read_baseline(path)
        if needed:
            check_baseline(baseline, scope.holdout)
        return baseline
    if needed:
        raise InputError(
            f"there is no baseline at {os.path.relpath(path, here)}. "
            "Make one with `pytest --evalgate-update`, and commit it."
        )
    return None


def _header(config: pytest.Config, policy: Policy, purpose: Purpose) -> Header:
    group, splits = config.getoption("group", None), config.getoption("splits", None)
    return msgspec.structs.replace(
        Header.new(purpose),
        commit=current_commit(config.rootpath),
        labels=parse_labels(config.option.evalgate_label),
        grader_files=grader_digests(policy.folder, policy.grader_files),
        shard=(group, splits) if isinstance(group, int) and isinstance(splits, int) else None,
        seed=_seed(config.option.evalgate_seed) if config.option.evalgate_early_stop else None,
    )


def _seed(text: str | None) -> int:
    if text is None:  # a fixed order would leave the same cases unrun every time
        return secrets.randbits(32)
    if not (text.isascii() and text.isdecimal() and len(text) <= 15):
        raise InputError(
            f"--evalgate-seed: {quoted(text)} is not a whole number of up to 15 digits."
        )
    return int(text)


def _repeats(text: str | None) -> int | None:
    try:
        return None if text is None else values.repeats(text)
    except ValueError as error:
        raise InputError(f"--evalgate-repeat: {error}") from None


def _policy_paths(policy: Policy) -> list[Path]:
    for path in policy.paths:
        if not os.path.exists(policy.folder / path.partition("::")[0]):
            message = f"`paths` lists {quoted(path)}, which doesn't exist beside it. Correct it."
            raise InputError.at(policy.file or "", None, message)
    return [policy.folder / path for path in policy.paths]
