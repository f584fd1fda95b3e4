"""What is said about the two runs themselves, beside the results."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from ..errors import listed
from ..gate.decision import Decision
from ..runs.records import Header
from ..store.ledger import LEDGER_NAME
from . import commands
from .figures import counted, excerpt, joined


def context_notes(decision: Decision) -> Iterator[str]:
    if decision.earlier_looks:
        yield (
            f"This holdout was first judged on {decision.earlier_looks[0].time[:10]}. Changes made "
            "since then may be tuned to it, so replace its cases before you rely on it again."
        )
    if decision.scope.holdout and decision.total.paired:
        yield f"This use of the holdout is recorded in {LEDGER_NAME}. Commit that file."
    if decision.label_changes:
        changes = (
            f"{name}: {excerpt(was or 'unset', 60)} -> {excerpt(now or 'unset', 60)}"
            for name, was, now in decision.label_changes
        )
        yield f"Labels that differ from the baseline's: {listed(changes)}."
    if decision.cached_repeats:
        seed = "the sample's number" if commands.compares_files(decision) else "evalgate.sample"
        yield (
            f"In {joined(decision.cached_repeats, 4)} every repeat of a case gave the same output, "
            f"so repeats add nothing. If a cache or a fixed seed is the cause, add {seed} to it."
        )
    if decision.total.new:
        names = listed((f"{name} ({cases:,})" for name, cases in decision.new_categories), 6)
        yield (
            f"Not in the baseline, so not compared: {counted(decision.total.new, 'new case')}"
            f"{f', with the new categories {names}' if names else ''}. "
            "Add them with evalgate promote --new-only."
        )
    if decision.moves:
        moved = Counter(f"{move.baseline_category} -> {move.category}" for move in decision.moves)
        yield (
            f"{counted(len(decision.moves), 'case')} changed category ({listed(moved, 4)})."
            " Each is judged in its old one until the baseline is updated."
        )


def runs_line(decision: Decision) -> str:
    """Which runs were compared, and how old the baseline is."""
    baseline = [_age(decision.baseline, decision.candidate), _name(decision.baseline)]
    candidate = [_name(decision.candidate), counted(decision.samples_run, "sample")]
    return f"Baseline: {', '.join(filter(None, baseline))}. Now: {', '.join(candidate)}."


def _name(header: Header) -> str:
    return f"commit {header.commit[:8]}" if header.commit else f"run {header.run_id}"


def _age(baseline: Header, candidate: Header) -> str:
    try:
        age = datetime.fromisoformat(candidate.time) - datetime.fromisoformat(baseline.time)
    except (TypeError, ValueError):  # an imported file may give no time, or no time zone
        return f"from {baseline.time[:10]}" if baseline.time else ""
    if age.days < 0:
        return "newer than this run"
    return f"{counted(age.days, 'day')} old" if age.days else "under a day old"
