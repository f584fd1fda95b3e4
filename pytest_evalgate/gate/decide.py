"""A baseline, a candidate and a policy in; a decision out."""

from dataclasses import replace

import numpy as np

from ..policy.model import Policy
from ..runs.records import Header
from ..runs.run import Run
from ..store.baseline import check_baseline
from ..store.provenance import GRADER_LABEL
from ..store.shards import problems_of
from .decision import Decision, LabelChange, Result
from .evidence import Evidence, moves
from .family import NO_CASES, Family, pair_runs
from .figures import result_of
from .recorded import Numbers, cached_repeats
from .rule import Status, judge, judge_total
from .scope import Scope
from .stopped import stopped_results

NO_ANSWERS = "No eval gave an answer, so nothing was judged."


def decide(
    baseline: Run,
    candidate: Run,
    policy: Policy | None = None,
    scope: Scope | None = None,
    *,
    full_baseline: Run | None = None,
) -> Decision:
    """`full_baseline` is the run that the baseline came from, for its recorded values."""
    policy, scope = policy or Policy(), scope or Scope()
    check_baseline(baseline, scope.holdout)
    pairing = pair_runs(baseline, candidate, policy, holdout=scope.holdout)
    family = Family.of(pairing, policy, scope)
    grader_changes = changed_graders(baseline.header, candidate.header)
    evidence = Evidence(pairing, full_baseline or pairing.baseline)
    recorded = evidence.full_baseline if any(pairing.candidate.details) else None
    numbers = Numbers(pairing, recorded, evidence.in_full_baseline) if recorded else None

    def result(found: Result) -> Result:
        status = Status.INCOMPLETE if grader_changes else found.status
        return replace(found, status=status, accepted=scope.accepts(found.name))

    def with_cases(found: Result) -> Result:
        cases, new = family.cases[found.name], pairing.new.get(found.name, NO_CASES)
        must_pass = found.settings.rule == "must_pass"
        found = replace(
            found,
            new=len(new),
            gaps=evidence.gaps(cases, new if must_pass else NO_CASES, anonymous=scope.holdout),
            numbers=numbers.changes(cases, policy.confidence) if numbers else (),
        )
        if scope.holdout:
            return found
        broken, fixed = evidence.changed(cases)
        broken = evidence.wrong(found.name, cases) if must_pass else broken
        return replace(found, broken_cases=broken, fixed_cases=fixed)

    judged = pairing.candidate
    if judged.stopped_early:
        results, total = stopped_results(pairing, family, policy, scope)
    else:
        results = list(map(result_of, judge(family.members, policy)))
        total = result_of(judge_total(family.total, policy))
    categories = [
        with_cases(result(found))
        for found in results[: len(family.categories)]
        if found.name in family.cases
    ]
    problems = problems_of(candidate)
    if not (categories and judged.answered.any()) and not problems:
        problems = (NO_ANSWERS,)
    return Decision(
        policy=policy,
        scope=scope,
        baseline=baseline.header,
        candidate=candidate.header,
        categories=tuple(categories),
        total=replace(result(total), accepted=False, new=sum(map(len, pairing.new.values()))),
        overall=result(results[-1]) if family.overall and len(family.overall.paired) else None,
        suite_categories=len(family.categories),
        samples_run=int(np.count_nonzero(judged.with_outcome("pass", "fail", "error"))),
        samples_planned=max(len(judged), int(judged.repeats[judged.cases.first_rows].sum())),
        samples_saved=int(np.count_nonzero(judged.with_outcome("unrun"))),
        problems=problems,
        grader_changes=grader_changes,
        label_changes=_changed_labels(baseline.header, candidate.header),
        new_categories=tuple(
            (name, len(cases))
            for name, cases in sorted(pairing.new.items())
            if name not in pairing.groups and name not in family.cases
        ),
        moves=() if scope.holdout else moves(pairing),
        cached_repeats=cached_repeats(judged),
    )


def changed_graders(baseline: Header, candidate: Header) -> tuple[str, ...]:
    if baseline.purpose == "imported":  # a table doesn't say what graded it
        return ()
    before, after = baseline.grader_files, candidate.grader_files
    changes = [name for name in sorted({*before, *after}) if before.get(name) != after.get(name)]
    if baseline.labels.get(GRADER_LABEL) != candidate.labels.get(GRADER_LABEL):
        changes.insert(0, f"the label `{GRADER_LABEL}`")
    return tuple(changes)


def _changed_labels(baseline: Header, candidate: Header) -> tuple[LabelChange, ...]:
    before, after = baseline.labels, candidate.labels
    return tuple(
        LabelChange(name, before.get(name), after.get(name))
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    )
