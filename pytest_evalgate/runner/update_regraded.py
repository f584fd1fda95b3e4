"""What stops a baseline that was graded again from hiding a regression.

A grader that passes everything would make any candidate look as good as the baseline. So a grader
that raises the grades of the same answers needs an acceptance.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, listed
from ..gate.comparable import with_errors_judged
from ..gate.decide import decide
from ..gate.scope import OVERALL, Scope
from ..policy.model import Policy
from ..runs.aliases import Alias, aliases_of, with_current_identities
from ..runs.pairing import match_keys
from ..runs.records import Header
from ..runs.run import Run
from ..runs.stored import read_stored
from ..store.graders import changed_graders
from ..store.log import Log
from ..store.origins import is_regrade_of
from .update_merge import UnfitRun
from .update_scope import UpdateScope

# It judges every category, and waives the demands that a gate makes of a baseline and a policy.
_EVERYTHING = Scope(only=("*",), accept=("*",))


def regrading_problems(
    baseline: Run, policy: Policy, scope: Scope, aliases: Sequence[Alias] = ()
) -> tuple[str, ...]:
    """Why a gate can't trust a baseline that was graded again, a sentence each.

    The policy's own baseline passed these checks when it was stored.
    """
    if not baseline.header.regraded or scope.holdout:
        return ()
    if Path(baseline.source).resolve() == policy.baseline_path.resolve():
        return ()
    held = read_stored(policy.baseline_path) if policy.baseline_path.is_file() else None
    if not (original := _original(baseline.header, held, policy)):
        return ()
    original, baseline = (with_current_identities(run, aliases) for run in (original, baseline))
    problems = [
        _raised(original, baseline, policy, scope),
        _lost(original, baseline, policy, scope),
    ]
    return tuple(filter(None, problems))


def check_regraded_update(
    run: Run, baseline: Run | None, policy: Policy, update: UpdateScope
) -> None:
    if run.header.regraded and (original := _original(run.header, baseline, policy)):
        original = with_current_identities(original, aliases_of(run))
        scope = Scope(accept=update.accept, option_prefix=update.option_prefix)
        if problem := _raised(original, run, policy, scope):
            raise UnfitRun(problem)


def _original(regraded: Header, baseline: Run | None, policy: Policy) -> Run | None:
    """The same answers with their earlier grades."""
    if baseline and is_regrade_of(regraded, baseline.header):
        return baseline
    if (log := Log.under(policy.folder)).holds(regraded.regraded):
        with suppress(InputError):
            return read_stored(log.path(regraded.regraded))
    return None


def _raised(original: Run, regraded: Run, policy: Policy, scope: Scope) -> str:
    before, after = _answers(original, policy), _answers(regraded, policy)
    match = match_keys(after.cases.keys, before.cases.keys)[after.cases.of_row]
    after, match = after.take(match >= 0), match[match >= 0]
    # A case is judged, and accepted, in the category that the baseline has it in.
    places = set(zip(before.cases.categories.take(match), after.categories, strict=True))
    changed = changed_graders(before.header, after.header, places) or {was for was, _ in places}
    after = replace(after, categories=before.cases.categories.take(match), header=before.header)
    after = after.take(
        after.categories.where(lambda c: c in changed and scope.judges(c) and not scope.accepts(c))
    )
    if not len(after):
        return ""
    # With the runs' roles exchanged, the gate's test for a drop is a test for a rise.
    decision = decide(after, before, replace(policy, correction="bonferroni"), _EVERYTHING)
    names = [
        result.name
        for result in (*decision.categories, *decision.metrics)
        if result.p_adjusted <= policy.alpha and not scope.accepts(result.name, result.category)
    ]
    total = decision.total
    # Too few failures for significance must not let a grader through that fails nothing.
    fails_nothing = total.baseline_rate == 1 and total.broken > 0
    if (
        not names
        and (total.p_value <= policy.alpha or fails_nothing)
        and not scope.accepts(OVERALL)
    ):
        names = [result.name for result in decision.categories if result.broken]
    if not names:
        return ""
    return (
        f"The new grader gives the baseline's own answers better grades in {listed(names)}, so it "
        f"could hide a regression. If that is intended, add {scope.option_prefix}accept for each."
    )


def _lost(original: Run, regraded: Run, policy: Policy, scope: Scope) -> str:
    """A case that wasn't graded again would pass for a new one, which decides nothing."""
    before, after = _answers(original, policy), _answers(regraded, policy)
    found = match_keys(before.cases.keys, after.cases.keys) >= 0
    if found.all():
        return ""
    scope = replace(scope, only=scope.only or ("*",))
    decision = decide(before, before.take(found[before.cases.of_row]), policy, scope)
    if not (names := [result.name for result in decision.unjudged if result.unpaired]):
        return ""
    return (
        f"Too many of the baseline's cases in {listed(names)} have no grade from the new grader: "
        "they were edited or removed, or have no stored answer. Change the grader and the cases "
        f"separately, or add {scope.option_prefix}accept for each."
    )


def _answers(run: Run, policy: Policy) -> Run:
    judged = with_errors_judged(run.split(holdout=False).without_retests(), policy)
    return judged.take(judged.answered)
