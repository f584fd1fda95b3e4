"""What each warning means and what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import listed
from ..gate.decision import CaseChange, Decision, Gap, Result
from ..gate.rule import MOST_UNPAIRED, Status
from ..gate.scope import OVERALL
from ..store.ledger import LEDGER_NAME
from . import figures
from .figures import about, counted, points, shortened
from .layout import Tone
from .stopping import is_left_open, stop_notes
from .verdict import subject, what_fell

_MOST_SEPARATE_WARNINGS = 3


class Note(NamedTuple):
    text: str
    tone: Tone = "plain"


def notes(decision: Decision, *, messages: bool = True) -> list[Note]:
    """What happened in this run, then the standing warnings.

    Without `messages`, no note quotes an exception's text, which may hold a model's output.
    """
    found = [Note(problem, "bad") for problem in decision.problems[1:]]
    if decision.problems and decision.blocked:
        found.insert(0, Note(decision.problems[0], "bad"))
    # With nothing paired, each category would only repeat what the verdict says.
    if not decision.grader_changes and (decision.total.paired or not decision.problems):
        for status in (Status.BLOCKED, Status.INCOMPLETE, Status.REGRESSED, Status.INCONCLUSIVE):
            results = [r for r in decision.gated if r.status is status and not is_left_open(r)]
            found += _explained(decision, results)
        if decision.total.status is Status.REGRESSED and decision.total_says_more:
            found += _explained(decision, [decision.total])
    found += _missing(decision, messages)
    found += map(Note, (*stop_notes(decision), *_context(decision)))
    return found + _underpowered([r for r in decision.gated if r.status is Status.UNDERPOWERED])


def _explained(decision: Decision, results: list[Result]) -> Iterator[Note]:
    """Results of one status. Past the first few, the same advice would only repeat."""
    results = sorted(results, key=lambda r: (status_tone(r) != "bad", r.change or 0))
    for result in results[:_MOST_SEPARATE_WARNINGS]:
        yield Note(explanation(decision, result), status_tone(result))
    if rest := results[_MOST_SEPARATE_WARNINGS:]:
        names = listed((result.name for result in rest), 12)
        yield Note(
            f"Also {rest[0].status.value}, with the same next step: {names}.", status_tone(rest[0])
        )


def status_tone(result: Result) -> Tone:
    if result.blocks or (result.unjudged and result.settings.blocking):
        return "bad"
    return "plain" if result.status in (Status.PASS, Status.IMPROVED) else "warning"


def status_word(result: Result) -> str:
    word = result.status.value if status_tone(result) == "plain" else result.status.value.upper()
    return word + ", accepted" * result.accepted + ", stopped" * (result.stop is not None)


def explanation(decision: Decision, result: Result) -> str:
    """Why a result has its status, and the next step. Empty where there is nothing to do."""
    name = subject(decision, result)
    name = name if name == result.name else name.capitalize()
    accept = f"{decision.scope.option_prefix}accept {shlex.quote(result.name)}"
    if result.accepted and status_tone(result) != "plain":
        return f"{name} is {result.status.value}, and accepted. Update the baseline once it ships."
    if result.status is Status.BLOCKED:
        if result.shown:
            return f"{what_fell(name, result)}. Fix the cases, or if it is intended, add {accept}."
        return f"{what_fell(name, result)}, as non_inferiority requires. {_size_advice(result)}"
    if result.status is Status.INCOMPLETE:
        return (
            f"{name} is incomplete: {_why_incomplete(decision, result)} If intended, add {accept}."
        )
    if result.status is Status.REGRESSED:
        return f"{what_fell(name, result)}. {_why_not_blocked(decision, result)}"
    if result.status is Status.UNDERPOWERED:
        return f"{name} is under-powered: it sees {_sees(result)}. {_size_advice(result)}"
    if is_left_open(result):
        return f"{name} stopped before it could rule out a drop. Run it in full to know."
    if result.status is Status.INCONCLUSIVE and result.interval:
        return (
            f"{name} is inconclusive: a drop of {points(-result.interval.low)} points isn't ruled "
            f"out, and its margin is {points(result.settings.margin)}. Read the broken cases; "
            "more cases or repeats would settle it."
        )
    return ""


def _why_not_blocked(decision: Decision, result: Result) -> str:
    if result is decision.total:
        if decision.policy.overall:
            return (
                "The total goes beyond what overall gates, so it only warns. Read the broken cases."
            )
        return 'The total only warns. To gate it, add "overall: {margin: 2%}" to the policy.'
    if not result.settings.blocking:
        return "It is advisory, so it only warns. Read the broken cases before you ship."
    return (
        f"It doesn't block, because it is powered for {_sees(result)}. "
        f"Read the broken cases before you ship. {_size_advice(result)}"
    )


def _why_incomplete(decision: Decision, result: Result) -> str:
    if decision.grader_changes:
        return "its grader changed. Store a new baseline."
    if result.stop and result.stop.reason == "unsettled":
        return (
            "the run stopped early, and the samples that ran don't settle it for this baseline "
            "and policy. Run the rest with pytest --evalgate --evalgate-resume."
        )
    if result.unpaired > MOST_UNPAIRED * result.baseline_cases:
        cause = (
            f"{result.unpaired:,} of its {counted(result.baseline_cases, 'case')} can't be paired"
        )
    else:
        cause = f"{counted(result.missing, 'missing sample')} could change its status"
    return f"{cause}. Rerun with every case answered."


def _sees(result: Result) -> str:
    if result.detectable_drop is None:
        return "no drop, however large"
    return f"drops of {points(result.detectable_drop)} points or more"


def _size_advice(result: Result) -> str:
    margin = points(result.settings.margin)
    if result.cases_needed is None:
        return f"No number of cases would see a margin of {margin}: widen it."
    size = f"{about(result.cases_needed)} cases"
    if result.clusters and result.clusters < result.paired:
        size += f", in more clusters than its {result.clusters:,},"
    if result.settings.rule == "non_inferiority":
        return f"With nothing worse, about {size} would show that."
    return f"About {size} would see its margin of {margin}."


def _underpowered(results: list[Result]) -> list[Note]:
    if not results:
        return []
    wider_helps = any(result.detectable_drop for result in results)
    advice = f"Add cases{' or widen the margin' * wider_helps}; for the options, run evalgate plan."
    if len(results) <= _MOST_SEPARATE_WARNINGS:
        texts = [
            f"{r.name} is under-powered: it sees {_sees(r)}. {_size_advice(r)}" for r in results
        ]
        return [*map(Note, texts[:-1]), Note(f"{texts[-1]} {advice}")]
    needs = (
        f"{r.name} ({about(r.cases_needed) if r.cases_needed else 'a wider margin'})"
        for r in sorted(results, key=lambda result: not result.settings.blocking)
    )
    named = sum(result.name != OVERALL for result in results)
    which = f"{named:,} categories{' and their pool' * (named < len(results))}"
    return [
        Note(
            f"{which} are under-powered: each sees only drops larger than its "
            f"margin. The cases that their margins need: {listed(needs, 16)}. {advice}"
        )
    ]


def _missing(decision: Decision, messages: bool) -> Iterator[Note]:
    samples: Counter[tuple[str, str]] = Counter()
    places: dict[tuple[str, str], tuple[Gap, list[str]]] = {}
    for result in decision.categories:
        for gap in result.gaps:
            samples[gap.kind, gap.cause] += gap.samples
            places.setdefault((gap.kind, gap.cause), (gap, []))[1].append(result.name)
    for cause, count in samples.most_common(8):
        gap, names = places[cause]
        where = f"{counted(count, 'sample')} missing in {listed(names, 4)}"
        example = f", such as {shortened(gap.example_key, 100)}" if gap.example_key else ""
        yield Note(f"{where}{example}: {_gap_advice(decision, gap, messages)}", "warning")
    if len(samples) > 8:
        yield Note(f"{len(samples) - 8:,} rarer causes of missing samples are in the JSON report.")


def _gap_advice(decision: Decision, gap: Gap, messages: bool) -> str:
    if gap.kind == "absent" and decision.problems:
        return "not run."
    if gap.kind == "absent":
        return (
            f"not run. To gate a part, use {decision.scope.option_prefix}only; to retire cases, "
            f"update the baseline with {decision.scope.option_prefix}prune."
        )
    if gap.kind == "edited":
        return "edited since the baseline. Store them with pytest --evalgate-update."
    text = (gap.example.message if gap.example and messages else "") or gap.cause
    said = f" ({shortened(' '.join(text.split()), 160)})" if text else ""
    if gap.kind == "skip":
        return f"skipped{said}. Let them run, or retire them."
    if decision.candidate.purpose == "imported":
        return f"an error or no grade{said}. Run those again."
    return f"an error{said}. Rerun with --evalgate-resume to pay only for those."


def _context(decision: Decision) -> Iterator[str]:
    if decision.earlier_looks:
        yield (
            f"This holdout was first judged on {decision.earlier_looks[0].time[:10]}. A change "
            "chosen after a look is tuned to it, so replace its cases before you rely on it again."
        )
    if decision.scope.holdout and decision.total.paired:
        yield f"This look is recorded in {LEDGER_NAME}. Commit that file."
    if decision.label_changes:
        changes = (
            f"{name}: {shortened(was or 'unset', 60)} -> {shortened(now or 'unset', 60)}"
            for name, was, now in decision.label_changes
        )
        yield f"Labels that differ from the baseline's: {listed(changes)}."
    if any(result.noise_floor is not None for result in decision.categories):
        yield "The noise column is how far a rerun of the baseline's own system could move."
    if decision.cached_repeats:
        yield (
            f"The repeats look cached in {listed(decision.cached_repeats, 4)}: every case gave the "
            "same output each time. Put evalgate.sample in the seed or cache key, or drop them."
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


def case_summary(case: CaseChange) -> str:
    """A changed case's counts, where it has repeats or no baseline."""
    if not case.baseline_samples:
        return "not in the baseline"
    if case.baseline_samples == case.samples == 1:
        return "" if case.baseline_passes != case.passes else "also wrong in the baseline"
    counts = f"{case.baseline_passes}/{case.baseline_samples} -> {case.passes}/{case.samples}"
    return f"{counts}, already unstable" if case.was_unstable else counts


def rerun_command(case: CaseChange) -> str:
    """For a POSIX shell."""
    if not (case.detail and case.detail.node):
        return ""
    node = case.detail.node
    if figures.printable(node) != node:
        node = node.partition("[")[0]
    return f"pytest {shlex.quote('./' + node if node[0] in '-@' else node)}"
