"""The pytest runs that `evalgate review` and `evalgate refresh` start."""

import subprocess
import sys
from collections.abc import Iterable

from ..policy.model import Policy
from ..runs.run import Run
from ..store.graders import changed_graders, with_graders
from ..store.provenance import GRADER_LABEL

PYTEST_OPTIONS = "Give pytest its own options in PYTEST_ADDOPTS."


def run_pytest(options: Iterable[str]) -> int:
    return subprocess.run([sys.executable, "-m", "pytest", *options], check=False).returncode


def usual_options(own: Policy) -> list[str]:
    """A rerun of a job resumes, so that it doesn't draw a wrong answer again."""
    return ["--evalgate-resume", *([f"--evalgate-policy={own.file}"] if own.file else [])]


def regrading_options(baseline: Run, policy: Policy) -> list[str]:
    """The options that give the stored answers to a new grader, or none if there is no need.

    A rise in the grades is accepted here, because the gate checks it against the change's labels.
    """
    if not (policy.outputs_path and policy.outputs_path.is_file()):
        return []
    names = baseline.categories.used()
    now = with_graders(baseline.header, policy, names)
    changed = changed_graders(baseline.header, now, zip(names, names, strict=True))
    # Only pytest knows the label that it will be given. It grades nothing if that is unchanged.
    if not changed and GRADER_LABEL not in baseline.header.labels:
        return []
    regrade = f"--evalgate-regrade={policy.outputs_path}"
    return ["--evalgate-update", "--evalgate-new-only", regrade, "--evalgate-accept=*"]
