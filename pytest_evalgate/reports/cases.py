"""What is said of single cases, and which of them a report lists."""

import shlex

from ..files.secrets import masked
from ..gate.decision import CaseChange, Result
from .figures import printable

HOLDOUT_IS_UNLISTED = "A holdout's cases aren't listed, so that no change can be tuned to them."


def broken_word(result: Result) -> str:
    return "wrong" if result.settings.rule == "must_pass" else "broken"


def case_summary(case: CaseChange) -> str:
    """A changed case's counts, where it has repeats or no baseline."""
    if not case.baseline_samples:
        return "not in the baseline"
    if case.baseline_samples == case.samples == 1:
        return "" if case.baseline_passes != case.passes else "also wrong in the baseline"
    before = f"passed {case.baseline_passes} of {case.baseline_samples} before"
    if case.passes * case.baseline_samples > case.baseline_passes * case.samples:
        return f"{before}, passed {case.passes} of {case.samples} now"
    return f"{before}, failed {case.samples - case.passes} of {case.samples} now"


def rerun_command(case: CaseChange) -> str:
    """For a POSIX shell. Where the parameters can't be shown, it reruns the whole eval."""
    if not (case.detail and case.detail.node):
        return ""
    node = case.detail.node
    if masked(printable(node)) != node:
        node = node.partition("[")[0]
    return f"pytest {shlex.quote('./' + node if node[0] in '-@' else node)}"
