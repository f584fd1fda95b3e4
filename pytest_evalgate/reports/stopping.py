"""What is said of a run that stopped early."""

from collections.abc import Iterator

from ..errors import listed
from ..gate.decision import Decision, Result
from ..gate.status import Status
from .changes import is_estimate

ESTIMATE = "~"
_FEWEST_CASES_FOR_AN_ESTIMATE = 30
# For a blocking category, and for an advisory one.
_OPENINGS = {
    "alarm": ("Stopped, as a block was near certain", "Stopped, as a regression was near certain"),
    "clear": ("Stopped, as a block was very unlikely", "Stopped, as a drop was very unlikely"),
    "run blocked": ("Cut short, and so not judged, once the run was blocked",) * 2,
}


def mark(result: Result) -> str:
    return ESTIMATE * is_estimate(result)


def has_figures(decision: Decision, result: Result) -> bool:
    """False where too few cases ran for an estimate of the full run to mean anything."""
    if not is_estimate(result):
        return bool(result.paired)
    if result.is_pool:
        return all(has_figures(decision, r) for r in decision.categories if r.stop)
    cut_short = result.stop is not None and result.stop.reason == "run blocked"
    return result.paired >= _FEWEST_CASES_FOR_AN_ESTIMATE and not cut_short


def is_left_open(result: Result) -> bool:
    """Its interval is wide because it stopped, which the notes on stopping say once for all."""
    if result.status is not Status.INCONCLUSIVE or not result.stop:
        return False
    ran_in_part = result.stop.reason == "run blocked" or result.paired < result.baseline_cases
    return ran_in_part or is_estimate(result) or not result.rule.needs_power


def saving(decision: Decision) -> str:
    run, planned = decision.samples_run - decision.usage.retests, decision.samples_planned
    return f"Stopped early, after {run:,} of {planned:,} samples."


def stop_notes(decision: Decision) -> Iterator[str]:
    if not decision.samples_saved:
        return
    places: dict[str, list[str]] = {text: [] for pair in _OPENINGS.values() for text in pair}
    for result in (result for result in decision.gated if not result.metric):
        if (stop := result.stop) and stop.reason in _OPENINGS:
            opening = _OPENINGS[stop.reason][not result.settings.blocking]
            places[opening].append(
                f"{result.name} at {stop.samples_run:,} of {stop.samples_planned:,}"
            )
    yield from (f"{opening}: {listed(names, 12)}." for opening, names in places.items() if names)
    share = decision.samples_saved / decision.samples_planned
    marked = any(is_estimate(r) and has_figures(decision, r) for r in decision.gated)
    yield (
        f"Stopping saved {decision.samples_saved:,} of {decision.samples_planned:,} samples "
        f"({share:.0%}; seed {decision.candidate.seed}). "
        + f"{ESTIMATE} marks an estimate for the full run. " * marked
        + "To run the rest, use --evalgate-resume without --evalgate-early-stop."
    )
