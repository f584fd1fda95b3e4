"""The phrases that say how one result moved, and what the policy allows."""

import math

from ..gate.decision import Decision, Result
from ..gate.rule import Status
from .figures import counted, percents_apart, points


def subject(decision: Decision, result: Result) -> str:
    if result is decision.overall:
        return "the overall pass rate"
    return "the total pass rate" if result is decision.total else result.name


def opening(name: str, result: Result) -> str:
    """The subject at the start of a sentence. A user's own name keeps its spelling."""
    return name if name.startswith(result.name) else name[0].upper() + name[1:]


def is_estimate(result: Result) -> bool:
    """Whether it stopped early, so that its rates are estimates for the full run, or absent."""
    return bool(result.stop and result.paired and (result.stop.estimated or result.change is None))


def gain(result: Result) -> float:
    if result.change is None:
        return (result.fixed - result.broken) / (result.paired or 1)
    return result.change


def moved(name: str, result: Result, verb: str = "") -> str:
    """Such as "billing fell from 93.8% to 75.6%". After an early stop it gives only counts."""
    if is_estimate(result):
        return (
            f"{name} got {'better' if gain(result) > 0 else 'worse'}: of the "
            f"{counted(result.paired, 'case')} that ran, {result.broken:,} broke and "
            f"{result.fixed:,} improved"
        )
    if result.baseline_rate is None or result.candidate_rate is None:
        return f"{name} has no case to compare"
    before, after = percents_apart(result.baseline_rate, result.candidate_rate)
    if before == after:
        return f"{name} stayed at {before}"
    return f"{name} {verb or ('rose' if gain(result) > 0 else 'fell')} from {before} to {after}"


def in_points(share: float) -> str:
    return "1 point" if math.isclose(share, 0.01) else f"{round(share * 100, 6):.3g} points"


def margin_text(result: Result) -> str:
    """Such as "a drop of 2 points"."""
    margin = float(result.settings.margin)
    return f"a drop of {in_points(margin)}" if margin else "any drop"


def allowance(result: Result) -> str:
    allowed = margin_text(result) if result.settings.margin else "no drop"
    return f"The policy allows {allowed}."


def what_fell(name: str, result: Result) -> str:
    """Why a result is blocked or regressed, as a clause."""
    if result.settings.rule == "must_pass" and result.wrong_answers:
        wrong = counted(result.wrong_answers, "wrong answer")
        return f"{name} has {wrong}, and the policy allows none"
    if result.status is Status.BLOCKED and not result.shown:
        return f"{moved(name, result)}, which doesn't rule out {margin_text(result)}"
    return moved(name, result)


def finding(name: str, result: Result) -> str:
    """`what_fell` as whole sentences, with the margin where the drop went beyond it."""
    beyond = result.shown and result.settings.rule != "must_pass"
    return f"{what_fell(name, result)}." + f" {allowance(result)}" * beyond


def worst_plausible(result: Result) -> str:
    """The far end of the interval, such as "a drop of 6.1 points"."""
    return f"a drop of {points(-result.interval.low if result.interval else 1)} points"


def likely_direction(result: Result) -> int:
    """1 or -1 where the whole interval is beyond the margin, though the test can't confirm it."""
    if result.status is not Status.UNDERPOWERED or not result.interval or is_estimate(result):
        return 0
    margin = result.settings.margin
    return (result.interval.low > margin) - (result.interval.high < -margin)
