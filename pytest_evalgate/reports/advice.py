"""What each result means, and what to do next."""

from collections.abc import Iterator
from typing import NamedTuple

from ..files.secrets import masked
from ..gate.decision import Decision, Result
from ..gate.rule import MOST_UNPAIRED, Status
from . import commands, sizes
from .changes import (
    allowance,
    finding,
    gain,
    likely_direction,
    moved,
    opening,
    subject,
    worst_plausible,
)
from .context import context_notes
from .figures import counted, joined
from .gaps import gap_notes
from .layout import Tone
from .stopping import is_left_open, stop_notes
from .verdict import leading_block

_MOST_SEPARATE_NOTES = 3


class Note(NamedTuple):
    text: str
    tone: Tone = "plain"


def notes(decision: Decision, *, sizes_in_full: bool = False) -> list[Note]:
    """What happened in this run, and then the standing warning about small categories."""
    # A verdict of "not judged" has already given the first problem.
    problems = decision.problems if decision.blocked else decision.problems[1:]
    found = [Note(masked(problem), "bad") for problem in problems]
    # With nothing paired, each category would only repeat what the verdict says.
    if not decision.grader_changes and (decision.total.paired or not decision.problems):
        found += _result_notes(decision)
    found += (Note(text, "warning") for text in gap_notes(decision))
    found += map(Note, (*stop_notes(decision), *context_notes(decision)))
    if sizes_in_full:
        return found + size_notes(decision)
    return found + [Note(text) for text in [sizes.standing_warning(decision)] if text]


def size_notes(decision: Decision) -> list[Note]:
    small = (result for result in decision.gated if result.status is Status.UNDERPOWERED)
    found = [Note(sizes.too_small(decision, result)) for result in small]
    return found + [Note("`evalgate plan` weighs more cases, repeats and margins.")] * bool(found)


def _result_notes(decision: Decision) -> Iterator[Note]:
    results = [*decision.gated, decision.total] if decision.total_says_more else decision.gated
    results = [r for r in results if r is not decision.total or r.status is Status.REGRESSED]
    for status in (Status.BLOCKED, Status.INCOMPLETE, Status.REGRESSED, Status.INCONCLUSIVE):
        alike = [r for r in results if r.status is status and not (is_left_open(r) or r.accepted)]
        yield from _explained(decision, alike)
    yield from _explained(decision, [r for r in results if likely_direction(r) < 0])
    if any(r.accepted and status_tone(r) == "warning" for r in results):
        yield Note("An acceptance holds for one run. Update the baseline once this ships.")
    if not decision.exit_code and any(result.status is Status.IMPROVED for result in results):
        store = commands.store(decision)
        yield Note(f"To protect the gain, run `{store}` once this ships.", "good")


def _explained(decision: Decision, results: list[Result]) -> Iterator[Note]:
    """Results of one status. Past the first few, the same advice would only repeat."""
    first = leading_block(decision)
    results = sorted(results, key=lambda r: (r is not first, status_tone(r) != "bad", gain(r)))
    for result in results[:_MOST_SEPARATE_NOTES]:
        text = _unblocking(decision, result) if result is first else explanation(decision, result)
        yield Note(text, status_tone(result))
    if rest := results[_MOST_SEPARATE_NOTES:]:
        names = joined([result.name for result in rest], 12)
        yield Note(f"The same goes for {names}.", status_tone(rest[0]))


def status_tone(result: Result) -> Tone:
    if result.blocks or (result.unjudged and result.settings.blocking):
        return "bad"
    if result.status is Status.IMPROVED:
        return "good"
    quiet = result.status in (Status.PASS, Status.UNDERPOWERED) or is_left_open(result)
    return "plain" if quiet and likely_direction(result) >= 0 else "warning"


def explanation(decision: Decision, result: Result) -> str:
    """Why a result has its status, and the next step. Empty where there is nothing to do."""
    name = opening(subject(decision, result), result)
    if result.accepted and status_tone(result) == "warning":
        return f"{finding(name, result)} That was accepted. Update the baseline once it ships."
    if result.status is Status.BLOCKED:
        return f"{finding(name, result)} {_unblocking(decision, result)}"
    if result.status is Status.INCOMPLETE:
        accept = commands.accept(decision, result.name)
        return (
            f"{name} is incomplete: {_why_incomplete(decision, result)} If intended, add {accept}."
        )
    if result.status is Status.REGRESSED:
        return f"{finding(name, result)} {_why_not_blocked(decision, result)}"
    if result.status is Status.UNDERPOWERED:
        return sizes.too_small(decision, result)
    if is_left_open(result):
        return f"{name} stopped before it could rule out a drop. Run it in full to know."
    if result.status is Status.INCONCLUSIVE:
        return (
            f"{moved(name, result)}, which doesn't rule out {worst_plausible(result)}. "
            f"{allowance(result)} Read its broken cases; more cases or repeats would settle it."
        )
    return ""


def _unblocking(decision: Decision, result: Result) -> str:
    if not result.shown:
        rule = "The rule non_inferiority blocks until that drop is ruled out."
        return f"{rule} {sizes.size_advice(result)}"
    accept = commands.accept(decision, result.name)
    return f"Fix the cases that got worse, or if the change is intended, add {accept}."


def _why_not_blocked(decision: Decision, result: Result) -> str:
    if result is decision.total:
        if decision.policy.overall:
            return "This is only a warning, because the total includes categories that can't block."
        return "This is only a warning. To block on it, set `overall: {margin: 2%}`."
    if not result.settings.blocking:
        return (
            f"This is only a warning, because its severity is {result.settings.severity}. "
            "Read the cases that got worse before you ship."
        )
    return (
        f"This is only a warning, because {sizes.reach(result)}. "
        "To block on it, set `underpowered: block`."
    )


def _why_incomplete(decision: Decision, result: Result) -> str:
    if decision.grader_changes:
        return "its grader changed. Store a new baseline."
    if result.stop and result.stop.reason == "unsettled":
        return (
            "the run stopped early, and the samples that ran don't settle it for this baseline "
            "and policy. Run it again in full."
        )
    if result.unpaired > MOST_UNPAIRED * result.baseline_cases:
        cases = counted(result.baseline_cases, "case")
        return f"{result.unpaired:,} of its {cases} can't be compared with the baseline."
    return f"{counted(result.missing, 'missing sample')} could hide a drop."
