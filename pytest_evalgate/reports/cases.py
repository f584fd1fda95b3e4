"""What is said of single cases, and which of them a report lists."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ..files.secrets import masked
from ..gate.decision import CaseChange, Decision, Result
from .changes import is_score, own_results, subject
from .figures import counted, joined, numbers_apart, printable, shortened

HOLDOUT_IS_UNLISTED = "A holdout's cases aren't listed, so that no change can be tuned to them."


_STANDINGS = {
    "confirmed": "",
    "open": ", neither confirmed nor cleared",
    "not needed": ", not retested in full as other breaks were confirmed",
    "cleared": ", cleared as noise",
    None: "",
}


class CaseList(NamedTuple):
    """The cases that did worse in one result, or that are new to one category and fail."""

    name: str
    word: str  # what they are, such as "broken"
    title: str
    cases: tuple[CaseChange, ...]

    def telling(self) -> "CaseList":
        """Without the cases whose failure says little, unless no others are left."""
        kept = tuple(case for case in self.cases if not _says_little(case))
        return self._replace(cases=kept) if kept and self.word == "broken" else self


def _says_little(case: CaseChange) -> bool:
    return case.standing == "cleared" or (case.was_unstable and not case.standing)


def worse_cases(result: Result) -> CaseList:
    if is_score(result):
        moved = "rose" if result.measure.lower_is_better else "fell"
        word, title = "worse", f"Cases in {result.category} whose {result.metric} {moved} most"
    else:
        word = "wrong" if result.rule.covers_new_cases else "broken"
        title = f"{word.capitalize()} in {result.name}"
    return CaseList(result.name, word, title, result.broken_cases)


def new_failures(decision: Decision) -> list[CaseList]:
    """Under `must_pass`, the category's own list has them already."""
    listed = {result.name for result in decision.categories if result.rule.covers_new_cases}
    return [
        CaseList(new.category, "new", f"New and failing in {new.category}", new.failures)
        for new in decision.new_cases
        if new.failures and new.category not in listed
    ]


def left_out(whole: CaseList, shown: int) -> str:
    """What a list of the first `shown` telling cases leaves out."""
    telling = whole.telling().cases
    rest = () if len(telling) == len(whole.cases) else tuple(filter(_says_little, whole.cases))
    cleared = sum(case.standing == "cleared" for case in rest)
    counts = {
        "more": len(telling) - shown,
        "already unstable": len(rest) - cleared,
        "cleared as noise": cleared,
    }
    return joined([f"{count:,} {what}" for what, count in counts.items() if count > 0])


def case_summary(case: CaseChange) -> str:
    """A changed case's values, or its counts where it has repeats or no baseline."""
    if case.means:
        means = "on average " * (max(case.baseline_samples, case.samples) > 1)
        return means + "{} before, {} now".format(*numbers_apart(*case.means))
    if not case.baseline_samples:
        return "not in the baseline"
    flipped = case.same_output and (case.baseline_passes or case.passes)
    grader = "same output, so the grader changed its mind" if flipped else ""
    if case.baseline_samples == case.samples == 1:
        return grader if case.baseline_passes != case.passes else "also wrong in the baseline"
    before = f"passed {case.baseline_passes} of {case.baseline_samples} before"
    now = f"failed {case.samples - case.passes} of {case.samples} now"
    if case.passes * case.baseline_samples > case.baseline_passes * case.samples:
        now = f"passed {case.passes} of {case.samples} now"
    return "; ".join(filter(None, (f"{before}, {now}{_STANDINGS[case.standing]}", grader)))


def retest_notes(decision: Decision) -> Iterator[str]:
    """What `no_new_failures` let through: failures that didn't last, and unstable cases."""
    results = [(r, r.breaks) for r in own_results(decision) if r.breaks]
    cleared = sorted({case.key for _, breaks in results for case in breaks.cleared})
    if cleared:
        keys = [shortened(key, 100) for key in cleared if not decision.scope.holdout]
        which = f": {joined(keys)}" if keys else ""
        yield f"Retests cleared {counted(len(cleared), 'failure')} as noise{which}."
    if unstable := [
        f"{counted(breaks.unstable, 'case')} in {subject(result)}"
        for result, breaks in results
        if breaks.unstable
    ]:
        yield f"Not protected by no_new_failures, as already unstable: {joined(unstable)}."


def lacks_old_output(case: CaseChange) -> bool:
    """Whether there is a new output with no old one to set beside it."""
    has_output = case.detail is not None and "output" in case.detail.recorded
    return has_output and case.baseline_samples > 0 and case.baseline_detail is None


def rerun_command(case: CaseChange) -> str:
    """For a POSIX shell. Where the parameters can't be shown, it reruns the whole eval."""
    if not (case.detail and case.detail.node):
        return ""
    node = case.detail.node
    if masked(printable(node)) != node:
        node = node.partition("[")[0]
    return f"pytest {shlex.quote('./' + node if node[0] in '-@' else node)}"
