"""What is said of categories that are too small to detect a change the size of their margin."""

from ..gate.decision import Decision, Result
from ..gate.status import Status
from .changes import capitalised, is_score, margin_text, own_results, subject, worsening
from .figures import about, categories, counted, joined, number

_LONGEST_NAMES = 20  # characters, so that the warning fits one line
_LONGEST_LINE = 98


def standing_warning(decision: Decision) -> str:
    """One line for all of them, since it is the same on every run."""
    results = own_results(decision)
    small = [result for result in results if result.status is Status.UNDERPOWERED]
    if not small:
        return ""
    # Pass rates and metrics have different margins, and one line has room for one.
    rates = [result for result in small if not result.metric]
    small = rates if 2 * len(rates) > len({result.category for result in small}) else small
    places = list(dict.fromkeys(result.category for result in small))
    margins = {margin_text(result) for result in small}
    which = joined(places)
    if len(places) > 2 or len(which) > _LONGEST_NAMES:
        every = len(places) == len({result.category for result in results}) > 1
        which = "all " * every + categories(len(places))
    verb = "is" if len(places) == 1 else "are"
    goal = margins.pop() if len(margins) == 1 else "the allowed change"
    needs = sorted(result.cases_needed or 0 for result in small)
    size = "-".join(dict.fromkeys(map(about, (needs[0], needs[-1]))))
    need = "needs" if len(places) == 1 else "need"
    line = f"Underpowered: at this run's noise, {which} {need} {size} cases to detect {goal}."
    if needs[0] and len(line) <= _LONGEST_LINE:
        return line
    return f"Underpowered: {which} {verb} too small to detect {goal}. See `evalgate plan`."


def too_small(result: Result) -> str:
    name = capitalised(subject(result), result)
    return f"{name} is underpowered: {reach(result)}. {size_advice(result)}"


def reach(result: Result) -> str:
    """Such as "120 cases reliably detect only a drop of 15.2 points or more"."""
    cases = counted(result.paired, "case")
    if result.detectable_drop is None:
        return f"{cases} can't reliably detect a change of any size"
    return f"{cases} reliably detect only {worsening(result, result.detectable_drop)} or more"


def size_advice(result: Result) -> str:
    if result.cases_needed is None:
        return f"No number of cases would detect {margin_text(result)}, so widen the margin."
    size = f"about {about(result.cases_needed)} cases"
    if result.clusters and result.clusters < result.paired:
        size += f" in more clusters than its {result.clusters:,}"
    goal = "rule out" if result.rule.demands_proof else "detect"
    return f"To {goal} {margin_text(result)} it needs {size}, {_assumed_noise(result)}."


def _assumed_noise(result: Result) -> str:
    if not result.noise:
        return f"if no case ever {'moves' if is_score(result) else 'flips'} between two runs"
    if is_score(result):
        return f"if chance moves a case by about {number(result.noise, digits=2)}, as it did here"
    # Repeats average flips away. `evalgate plan --flips` takes the rate for single samples.
    flips = result.noise / ((1 / result.baseline_repeats + 1 / result.repeats) / 2)
    return f"if {flips:.1%} of cases flip between two runs, as they did here"
