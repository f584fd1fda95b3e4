"""What is said of categories that are too small to detect a drop the size of their margin."""

from ..gate.decision import Decision, Result
from ..gate.rule import Status
from .changes import margin_text, opening, subject
from .figures import about, categories, counted, joined, points


def standing_warning(decision: Decision) -> str:
    """One line for all of them, since it is the same on every run."""
    small = [result for result in decision.categories if result.status is Status.UNDERPOWERED]
    if not small:
        return ""
    drops = {margin_text(result) for result in small}
    drop = drops.pop() if len(drops) == 1 else "the allowed drop"
    which = joined([result.name for result in small], 2)
    if len(small) > 2 or len(which) > 24:
        which = "all " * (len(small) == len(decision.categories) > 1) + categories(len(small))
    verb = "is" if len(small) == 1 else "are"
    return f"Underpowered: {which} {verb} too small to detect {drop}. See `evalgate plan`."


def too_small(decision: Decision, result: Result) -> str:
    name = opening(subject(decision, result), result)
    return f"{name} is underpowered: {reach(result)}. {size_advice(result)}"


def reach(result: Result) -> str:
    """Such as "120 cases reliably detect only a drop of 15.2 points or more"."""
    cases = counted(result.paired, "case")
    if result.detectable_drop is None:
        return f"{cases} can't reliably detect a drop of any size"
    return f"{cases} reliably detect only a drop of {points(result.detectable_drop)} points or more"


def size_advice(result: Result) -> str:
    if result.cases_needed is None:
        return f"No number of cases would detect {margin_text(result)}, so widen the margin."
    size = f"about {about(result.cases_needed)} cases"
    if result.clusters and result.clusters < result.paired:
        size += f" in more clusters than its {result.clusters:,}"
    goal = "rule out" if result.settings.rule == "non_inferiority" else "detect"
    return f"To {goal} {margin_text(result)} it needs {size}, {_assumed_noise(result)}."


def assumed_flip_rate(result: Result) -> float:
    """The noise behind `cases_needed`, in the terms of `evalgate plan --flips`."""
    broken, fixed, cases = result.equivalent
    averaging = (1 / result.baseline_repeats + 1 / result.repeats) / 2
    return max(2 * min(broken, fixed) / (cases or 1) / averaging, result.flip_rate or 0.0)


def _assumed_noise(result: Result) -> str:
    if flips := assumed_flip_rate(result):
        return f"if {flips:.1%} of cases flip between two runs, as they did here"
    return "if no case ever flips between two runs"
