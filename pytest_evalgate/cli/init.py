"""evalgate init"""

import argparse
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.planned_test import PlannedTest
from ..analysis.planning import planned_from_runs
from ..analysis.planning_ahead import planned_from_sizes
from ..analysis.reruns import Reruns
from ..errors import InputError
from ..files.names import keyword
from ..files.paths import relative_path
from ..files.writing import unwritable
from ..gate.metrics import are_checks
from ..policy.loading import find_policy
from ..policy.model import BASELINE_NAME, POLICY_NAME, Metric, Policy, Settings
from ..policy.starter import BASELINE_REPEATS, Entry, starter_metric, starter_policy
from ..reports.figures import categories, counted, joined, number, percent, printable
from ..reports.layout import Line, paragraph
from ..reports.plan_tables import is_too_small
from ..reports.study import drop_words
from ..runs.run import Run
from . import console
from .inputs import RUN_HELP, Inputs, add_input_arguments, project_root
from .progress import progress

EXAMPLE = "evalgate init\n  evalgate init evals/\n  evalgate init results.csv"
_USUAL_RATE = 0.9  # for a suite that has not been run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="RUN",
        nargs="?",
        help=f"{RUN_HELP}. Or a file or folder of tests. Default: the tests that pytest collects",
    )
    add_input_arguments(parser)
    parser.description = f"{parser.description} With --policy, it writes that file."


def run(arguments: argparse.Namespace) -> int:
    inputs, source = Inputs(arguments), arguments.source
    path = _unused(arguments.policy or project_root() / POLICY_NAME)
    if source is None or _holds_tests(Path(source.partition("::")[0])):
        from ..plugin.categories import list_categories

        stored, paths, metrics = None, [source] if source else [], {}
        root, sizes = list_categories(paths)
        if not arguments.policy and Path.cwd().is_relative_to(root):  # where the plugin looks
            path = _unused(Path(relative_path(root / POLICY_NAME)))
        paths = [relative_path(each, path.parent) for each in paths]
        for_pytest = True
        tests = planned_from_sizes(sizes, _USUAL_RATE, _draft(for_pytest, []))
    else:
        (stored,), paths = inputs.as_they_are([source]), []
        metrics, for_pytest = _metrics(stored), stored.header.purpose != "imported"
        tests = planned_from_runs(Reruns.of([stored], _draft(for_pytest, list(metrics))))
    # The family has each category's pass rate first, and that says the most about its size.
    leading = {test.category: test for test in reversed(tests) if not test.is_pool}
    tests = [leading[name] for name in sorted(leading)]
    entries, noise = list(map(_entry, progress(tests))), _assumed_noise(tests, stored)
    _create(
        path, starter_policy(entries, noise, metrics=metrics, for_pytest=for_pytest, paths=paths)
    )

    summary = _summary(path, tests, [metric.name for metric in metrics])
    command = shlex.join(_next_command(inputs, path, stored))
    console.show([*paragraph(summary, console.width()), Line(), Line(f"Next: {command}", "strong")])
    return 0


def _holds_tests(path: Path) -> bool:
    """Any other folder is lm-evaluation-harness's."""
    return path.suffix == ".py" or (os.path.isdir(path) and any(path.rglob("*.py")))


def _draft(for_pytest: bool, metrics: Sequence[Metric]) -> Policy:
    """The policy that is about to be written, so that the comments are true of it."""
    repeats = BASELINE_REPEATS if for_pytest else None
    return Policy(defaults=Settings(baseline_repeats=repeats, metrics=tuple(metrics)))


def _metrics(stored: Run) -> dict[Metric, str]:
    """Each recorded number that can be gated, with a comment on its values."""
    run = stored.split(holdout=False).without_retests()
    lower = set(map(keyword, run.header.lower_is_better))
    groups, skipped = run.categories.groups().values(), set(map(keyword, run.unreadable))
    metrics = {}
    for name in run.numbers:
        if keyword(name) in skipped or (column := run.measure(name)) is None:
            continue
        skipped.add(keyword(name))  # Another spelling of it would be the same metric.
        known = ~np.isnan(column)
        parts = [column[rows[known[rows]]] for rows in groups if known[rows].any()]
        is_check, mean = are_checks(column), float(column[known].mean())
        metric = starter_metric(name, parts, lower=keyword(name) in lower, is_check=is_check)
        check = f"true in {percent(mean)} of answers; a check follows its category's margin"
        metrics[metric] = check if metric.margin is None else f"mean {number(mean)}"
    # A run without grades is ranked on its first metric, so quality comes before spending.
    return dict(sorted(metrics.items(), key=lambda entry: entry[0].better == "lower"))


def _entry(test: PlannedTest[Any]) -> Entry:
    if not (retests := test.retests):
        return Entry(test.category, _size(test))
    calls = round(retests.calls)
    extra = f"about {counted(calls, 'call')}" if calls else "almost no calls"
    offer = f"adds {extra}; needs {retests.baseline_repeats} baseline answers to each case"
    return Entry(test.category, _size(test), offer, retests.baseline_repeats)


def _size(test: PlannedTest[Any]) -> str:
    cases = f"With {counted(test.design.cases, 'case')}"
    where = f" in {printable(test.measure.name)}" * bool(test.measure.name)
    if not is_too_small(test):
        return f"{cases}, it can detect a change{where} as small as its margin."
    if test.detectable_drop is None:
        return f"{cases}, it can't reliably detect a change{where} of any size."
    return f"{cases}, only {drop_words(test.measure, test.detectable_drop)} or more{where} blocks."


def _assumed_noise(tests: Sequence[PlannedTest[Any]], stored: Run | None) -> str:
    if stored is None:
        flips = percent(tests[0].design.flip_rate)
        return (
            f"The figures below assume that {_USUAL_RATE:.0%} of cases pass, and that {flips} "
            "flip (pass in one run and fail in another) with nothing changed."
        )
    if all(test.noise_source == "measured" for test in tests):
        return "The figures below use the noise between the run's repeats."
    return "Where a case has one answer, the figures below assume a usual amount of noise."


def _summary(path: Path, tests: Sequence[PlannedTest[Any]], metrics: Sequence[str]) -> str:
    text = f"Wrote {path}: {categories(len(tests))} with the default margin"
    if metrics:
        text += (
            f", and {counted(len(metrics), 'metric')} ({joined(metrics, 5)}). Check each metric's "
            "margin, and which way is better"
        )
    text += ". Every category can block, so lower the severity of those that should only warn."
    if small := sum(map(is_too_small, tests)):
        text += (
            f" {categories(small)} {'has' if small == 1 else 'have'} too few cases to detect a "
            "drop as small as the margin; the file says what drop would block."
        )
    if any(test.retests for test in tests):
        text += " Where each case is a requirement, use `rule: no_new_failures`."
    return text


def _unused(path: Path) -> Path:
    if os.path.lexists(path):
        message = "it exists, and init overwrites nothing. Edit it, or add --policy NEW_FILE."
        raise InputError.at(path, None, message)
    if path.name == POLICY_NAME:
        find_policy(path.parent)  # refuses a gate.yml, which the new file would hide
    return path


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise unwritable(path, error) from None


def _next_command(inputs: Inputs, path: Path, stored: Run | None) -> list[str]:
    baseline, source = path.parent / BASELINE_NAME, inputs.arguments.source
    policy = [str(path)] if inputs.arguments.policy else []
    imported = stored is not None and stored.header.purpose == "imported"
    repeated = stored is not None and len(stored) >= BASELINE_REPEATS * len(stored.cases)
    if stored is None or not (imported or (repeated and not baseline.exists())):
        option = "--evalgate" if baseline.exists() else "--evalgate-update"
        return ["pytest", option, *(f"--evalgate-policy={each}" for each in policy)]
    options = [
        f"--{name.replace('_', '-')}={value}"
        for name, given in {**inputs.choices, "policy": policy}.items()
        for value in (given if isinstance(given, list) else [given])
    ]
    action = ["compare", str(baseline)] if baseline.exists() else ["promote"]
    return ["evalgate", *action, source, *options]
