"""evalgate init"""

import argparse
import os
import shlex
from pathlib import Path

from ..analysis.planning import plan_runs
from ..errors import InputError
from ..files.writing import unwritable
from ..gate.scope import OVERALL
from ..policy.loading import find_policy
from ..policy.model import BASELINE_NAME, POLICY_NAME, Policy, Settings
from ..policy.starter import Entry, starter_policy
from ..reports.figures import categories, points
from ..reports.layout import Line, paragraph
from ..runs.run import Run
from . import console
from .inputs import RUN_HELP, Inputs, add_input_arguments, project_root
from .progress import progress

EXAMPLE = "evalgate init\n  evalgate init evals/\n  evalgate init results.csv"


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
        from ..plugin.categories import survey

        stored, paths = None, [source] if source else []
        root, sizes = survey(paths)
        if not arguments.policy and Path.cwd().is_relative_to(root):  # where the plugin looks
            path = _unused(Path(os.path.relpath(root / POLICY_NAME)))
        entries = [Entry(name, cases) for name, cases in sizes.items()]
        pool = Entry(OVERALL, sum(sizes.values()))
        paths = [Path(os.path.relpath(each, path.parent)).as_posix() for each in paths]
    else:
        (stored,), paths = inputs.one_each([source]), []
        *entries, pool = _sized(stored)
    _create(path, starter_policy(entries, pool, sized=stored is not None, paths=paths))

    margins = "the default margin" if stored is None else "margins sized to the run"
    summary = f"Wrote {path}: {categories(len(entries))}, with {margins}."
    if (widest := max(entry.margin for entry in entries)) > Settings().margin:
        summary += (
            f" The widest is {points(widest)} points, and a drop within a margin ships. Tighten "
            "those that matter: such a category then warns, and blocks on any drop that it can see."
        )
    if small := sum(entry.too_small for entry in entries):
        summary += f" Too small to see any drop: {small:,}."
    summary += " Every category can block: lower the severity of those that should only warn."
    command = shlex.join(_next_command(inputs, path, stored))
    console.show([*paragraph(summary, console.width()), Line(), Line(f"Next: {command}", "strong")])
    return 0


def _holds_tests(path: Path) -> bool:
    """Any other folder is lm-evaluation-harness's."""
    return path.suffix == ".py" or (os.path.isdir(path) and any(path.rglob("*.py")))


def _sized(stored: Run) -> list[Entry]:
    """The categories, then the pool, which is one more test in their family."""
    plan = plan_runs([stored], Policy(overall=Settings()), progress=progress)
    return [Entry.seeing(m.name, m.design.cases, m.detectable_drop) for m in plan.members]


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
    if stored is None or (baseline.exists() and not imported):
        option = "--evalgate" if baseline.exists() else "--evalgate-update"
        return ["pytest", option, *(f"--evalgate-policy={each}" for each in policy)]
    options = [
        f"--{name.replace('_', '-')}={value}"
        for name, given in {**inputs.choices, "policy": policy}.items()
        for value in (given if isinstance(given, list) else [given])
    ]
    action = ["compare", str(baseline)] if baseline.exists() else ["promote"]
    return ["evalgate", *action, source, *options]
