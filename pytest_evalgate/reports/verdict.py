"""The first sentence of every report. It never claims more than was seen."""

from ..errors import listed
from ..gate.decision import Decision, Result
from ..gate.rule import Status
from . import figures
from .figures import counted, points
from .layout import Tone
from .stopping import is_left_open, mark, saving


def verdict(decision: Decision) -> str:
    opening = {"block": _blocked, "incomplete": _not_judged, "pass": _not_blocked}
    return " ".join([opening[decision.verdict](decision), *_qualifications(decision)])


def verdict_tone(decision: Decision) -> Tone:
    return "bad" if decision.exit_code else "good" if _is_clean(decision) else "warning"


def subject(decision: Decision, result: Result) -> str:
    if result is decision.overall:
        return "the pool of blocking categories"
    return "the total" if result is decision.total else result.name


def what_fell(name: str, result: Result) -> str:
    """Why a result is blocked or regressed, as a clause."""
    margin = result.settings.margin
    if result.settings.rule == "must_pass":
        return f"{name} must pass, and has {counted(result.wrong_answers, 'wrong answer')}"
    if not result.shown:
        return f"{name} can't rule out a drop beyond its margin of {points(margin)} points"
    drop, limit = figures.points_beyond(-(result.change or 0), margin)
    return f"{name} fell {'about ' * bool(mark(result))}{drop} points; its margin is {limit}"


def _blocked(decision: Decision) -> str:
    worst, *others = sorted(decision.blocked, key=lambda r: (r is decision.overall, r.change or 0))
    sentence = f"BLOCKED: {what_fell(subject(decision, worst), worst)}."
    return sentence + (f" Also blocked: {listed((r.name for r in others), 4)}." if others else "")


def _not_judged(decision: Decision) -> str:
    if decision.problems:
        return f"NOT JUDGED: {decision.problems[0]}"
    if decision.grader_changes:
        return (
            f"NOT JUDGED: the grader changed ({listed(decision.grader_changes, 3)}). "
            "Store a new baseline with pytest --evalgate-update."
        )
    names = [result.name for result in decision.unjudged]
    return f"NOT JUDGED: {listed(names, 4)} {'is' if len(names) == 1 else 'are'} incomplete."


def _can_see(result: Result) -> bool:
    judged = result.status is not Status.INCOMPLETE
    return judged and (result.powered or result.settings.rule == "must_pass")


def _regressed(decision: Decision) -> list[str]:
    results = [*decision.gated, decision.total] if decision.total_says_more else decision.gated
    return [
        subject(decision, r) for r in results if r.status is Status.REGRESSED and not r.accepted
    ]


def _is_clean(decision: Decision) -> bool:
    return (
        any(result.settings.blocking for result in decision.gated)
        and all(
            result.status in (Status.PASS, Status.IMPROVED)
            and _can_see(result)
            and not result.accepted
            for result in decision.gated
        )
        and not _regressed(decision)
    )


def _fell_unshown(result: Result) -> bool:
    """A blocking category too small for its test, whose whole interval is past the margin."""
    too_small = result.status is Status.UNDERPOWERED and result.settings.blocking
    return too_small and bool(result.interval and result.interval.high < -result.settings.margin)


def _not_blocked(decision: Decision) -> str:
    results = decision.categories
    if _is_clean(decision):
        which = results[0].name if len(results) == 1 else f"each of {len(results):,} categories"
        return f"PASSED: {which} held within its margin."
    if any(result.settings.blocking for result in results):
        seeing = sum(map(_can_see, results))
        their = "its" if len(results) == 1 else "their"
        clauses = [
            "No block",
            f"{seeing} of {figures.categories(len(results))} can see {their} margin",
        ]
    else:
        clauses = ["No block", "no category can block, as all are advisory"]
    if regressed := _regressed(decision):
        clauses.append(
            f"regressed: {listed(regressed, 4)}" if regressed[1:] else f"{regressed[0]} regressed"
        )
    if fallen := [
        f"{r.name} fell {points(-(r.change or 0))} points" for r in results if _fell_unshown(r)
    ]:
        clauses.append(f"{listed(fallen, 3)}, on too little evidence to judge")
    for status in (Status.INCOMPLETE, Status.INCONCLUSIVE):
        found = (r for r in decision.gated if r.status is status and not is_left_open(r))
        if names := [result.name for result in found if not result.accepted]:
            clauses.append(
                f"{listed(names, 3)} {'is' if len(names) == 1 else 'are'} {status.value}"
            )
    return "; ".join(clauses) + "."


def _qualifications(decision: Decision) -> list[str]:
    found = [saving(decision)] if decision.samples_saved else []
    if accepted := [f"{r.name} ({r.status.value})" for r in decision.gated if r.accepted]:
        found.append(f"Accepted as intended: {listed(accepted)}.")
    if decision.scope.only:
        whole = figures.categories(decision.suite_categories)
        found.append(f"This is a partial gate: {len(decision.categories)} of {whole}.")
    if looks := len(decision.earlier_looks):
        found.append(f"The holdout is spent: this is look {looks + 1} at it.")
    elif decision.scope.holdout:
        found.append("Judged on the holdout.")
    if decision.failed_tests:
        found.append(f"The run fails: {counted(decision.failed_tests, 'ordinary test')} failed.")
    return found
