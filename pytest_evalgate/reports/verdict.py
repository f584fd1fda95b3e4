"""The first sentences of every report: whether the change ships, and then what moved."""

from collections.abc import Sequence

from ..errors import listed
from ..files.secrets import masked
from ..gate.decision import Decision, Result
from ..gate.rule import Status
from . import commands
from .changes import finding, gain, is_estimate, likely_direction, moved, subject
from .changes import what_fell as what_fell
from .figures import categories, counted, joined
from .layout import Tone
from .stopping import is_left_open, saving

_MOST_CLAUSES = 2
_MOST_ACCEPTED = 8
_ALARMS = (Status.BLOCKED, Status.INCOMPLETE, Status.REGRESSED)


def verdict(decision: Decision) -> str:
    sentences = {"block": _blocked, "incomplete": _not_judged, "pass": _ships}[decision.verdict]
    return " ".join([sentences(decision), *_qualifications(decision)])


def verdict_tone(decision: Decision) -> Tone:
    """A standing warning gives no colour, or every run would look alarming."""
    if decision.exit_code:
        return "bad"
    if _worries(decision) or _let_through(decision):
        return "warning"
    return "good" if _is_clean(decision) or _improved(decision) else "plain"


def plain_reason(decision: Decision) -> str:
    """Why the change does or doesn't ship, for a reader without statistics."""
    if first := leading_block(decision):
        name = subject(decision, first)
        if not first.shown:
            return f"This change doesn't ship, because the policy wants proof that {name} held up."
        if first.settings.rule == "must_pass":
            return f"This change doesn't ship, because every case in {name} has to pass."
        return (
            f"This change doesn't ship, because {name} got worse by more than the policy allows, "
            "and by more than chance can explain."
        )
    if decision.verdict == "incomplete":
        return "This change doesn't ship yet, because the evals couldn't be compared in full."
    if decision.failed_tests:
        return "This change doesn't ship, because a test other than the evals failed."
    if _let_through(decision):
        return "This change can ship, because someone accepted what got worse as intended."
    return "This change can ship, because no result broke a rule that the policy blocks on."


def leading_block(decision: Decision) -> Result | None:
    """The blocked result that the verdict describes."""
    return min(decision.blocked, key=lambda r: (r is decision.overall, gain(r)), default=None)


def _blocked(decision: Decision) -> str:
    first = leading_block(decision)
    assert first is not None
    others = [result.name for result in decision.blocked if result is not first]
    also = f" Also blocked: {joined(others, 4)}." if others else ""
    return f"BLOCKED: {finding(subject(decision, first), first)}{also}"


def _not_judged(decision: Decision) -> str:
    if decision.problems:
        return f"NOT JUDGED: {masked(decision.problems[0])}"
    if decision.grader_changes:
        return (
            f"NOT JUDGED: the grader changed ({listed(decision.grader_changes, 3)}). "
            f"Store a new baseline with `{commands.store(decision)}`."
        )
    names = [result.name for result in decision.unjudged]
    return f"NOT JUDGED: {joined(names, 4)} {'is' if len(names) == 1 else 'are'} incomplete."


def _ships(decision: Decision) -> str:
    worries, improved = _worries(decision), _improved(decision)
    gains = _clauses(decision, improved, "improved", verb="improved")
    if decision.failed_tests:
        lead = f"FAILED: {_failed_tests(decision)}. The evals don't block"
    else:
        lead = "PASSED" if _is_clean(decision) else "Not blocked"
    if worries:
        also = f" Meanwhile {gains}." if gains else ""
        return f"{lead}, but {'; '.join(worries)}.{also}"
    if _let_through(decision):
        return f"{lead}: {gains}." if gains else f"{lead}."
    if gains:
        return f"{lead}: {gains}. Nothing got clearly worse."
    if rose := [result for result in decision.categories if likely_direction(result) > 0]:
        rises = _clauses(decision, rose, "rose")
        return f"{lead}: {rises}, on too few cases to be sure. Nothing got clearly worse."
    held = "fell by more than the policy allows" if _is_clean(decision) else "got clearly worse"
    total = f" {moved('The pass rate', decision.total, 'went')}."
    return f"{lead}: no category {held}." + total * (not is_estimate(decision.total))


def _is_clean(decision: Decision) -> bool:
    """Whether every result could detect a drop the size of its margin, and ruled one out."""
    return (
        any(result.settings.blocking for result in decision.gated)
        and all(
            result.status in (Status.PASS, Status.IMPROVED)
            and (result.powered or result.settings.rule == "must_pass")
            and not result.accepted
            for result in decision.gated
        )
        and not _worries(decision)
    )


def _improved(decision: Decision) -> list[Result]:
    results = [result for result in decision.gated if result.status is Status.IMPROVED]
    return sorted(results, key=lambda result: (result is decision.overall, -gain(result)))


def _worries(decision: Decision) -> list[str]:
    """A clause for each thing that doesn't block, but that a reader must know before shipping."""
    results = [*decision.gated, decision.total] if decision.total_says_more else decision.gated
    open_results = sorted((result for result in results if not result.accepted), key=gain)
    found = []
    if regressed := [result for result in open_results if result.status is Status.REGRESSED]:
        found.append(_clauses(decision, regressed, "got worse"))
    if fell := [r for r in open_results if likely_direction(r) < 0 and r.settings.blocking]:
        found.append(f"{_clauses(decision, fell, 'fell')}, on too few cases to be sure")
    for status in (Status.INCOMPLETE, Status.INCONCLUSIVE):
        if names := [
            result.name
            for result in open_results
            if result.status is status and not is_left_open(result) and result is not decision.total
        ]:
            found.append(f"{joined(names)} {'is' if len(names) == 1 else 'are'} {status.value}")
    return found


def _clauses(decision: Decision, results: Sequence[Result], others_did: str, verb: str = "") -> str:
    """The first results with their rates, and the rest by name."""
    shown = results if len(results) <= _MOST_CLAUSES else results[:1]
    clauses = [
        moved(subject(decision, r), r, verb) if verb else what_fell(subject(decision, r), r)
        for r in shown
    ]
    if rest := [result.name for result in results[len(shown) :]]:
        clauses.append(f"{joined(rest)} {others_did} too")
    return ", and ".join(clauses)


def _failed_tests(decision: Decision) -> str:
    return f"{counted(decision.failed_tests, 'ordinary test')} failed"


def _let_through(decision: Decision) -> list[Result]:
    """The accepted results that fell or couldn't be judged, those that needed it first."""
    results = (r for r in decision.gated if r.accepted and (r.status in _ALARMS or gain(r) < 0))
    return sorted(results, key=lambda result: (not result.shown, gain(result)))


def _acceptance(decision: Decision) -> str:
    """An acceptance never hides a fall, even in a category that couldn't be judged."""
    clauses = [
        what_fell(subject(decision, r), r) + " (incomplete)" * (r.status is Status.INCOMPLETE)
        for r in _let_through(decision)
    ]
    if not clauses:
        return "Nothing that was accepted got worse."
    rest = f"; and {len(clauses) - _MOST_ACCEPTED:,} more" * (len(clauses) > _MOST_ACCEPTED)
    return f"Accepted as intended: {'; '.join(clauses[:_MOST_ACCEPTED])}{rest}."


def _qualifications(decision: Decision) -> list[str]:
    found = [_acceptance(decision)] if any(result.accepted for result in decision.gated) else []
    if decision.samples_saved:
        found.append(saving(decision))
    if not any(result.settings.blocking for result in decision.gated) and not decision.exit_code:
        found.append("No category can block, because all are advisory.")
    if decision.scope.only:
        whole = categories(decision.suite_categories)
        found.append(f"This is a partial gate: {len(decision.categories)} of {whole}.")
    if earlier := len(decision.earlier_looks):
        found.append(f"The holdout is used up: it was judged {counted(earlier, 'time')} before.")
    elif decision.scope.holdout:
        found.append("Judged on the holdout.")
    if decision.failed_tests and decision.verdict != "pass":
        found.append(f"Also, {_failed_tests(decision)}.")
    return found
