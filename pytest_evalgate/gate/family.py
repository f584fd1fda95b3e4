"""From two runs to the members that the rule judges."""

from dataclasses import dataclass, replace

import numpy as np

from ..policy.model import Policy, Settings
from ..runs.columns import Coded
from ..runs.pairing import Pairing, pair, with_baseline_splits
from ..runs.run import Run
from ..stats.arrays import Ints
from .rule import Member
from .scope import OVERALL, Scope

TOTAL = "total"
NO_CASES: Ints = np.zeros(0, dtype=np.int32)


def with_errors_judged(run: Run, policy: Policy) -> Run:
    """Errors that the policy counts as wrong answers become failures."""
    errors = np.flatnonzero(run.with_outcome("error"))
    wrong = []
    for category, at in run.categories.take(errors).groups().items():
        settings = policy.settings(category)
        for row in errors[at].tolist() if settings.errors != "missing" else ():
            detail = run.details[row]
            if settings.counts_as_wrong(detail.error_types if detail else ()):
                wrong.append(row)
    if not wrong:
        return run
    codes = run.outcomes.codes.copy()
    codes[wrong] = len(run.outcomes.values)
    return replace(run, outcomes=Coded([*run.outcomes.values, "fail"], codes).mapped(str))


def pair_runs(baseline: Run, candidate: Run, policy: Policy, *, holdout: bool = False) -> Pairing:
    candidate = with_baseline_splits(candidate, baseline)
    before, after = (
        with_errors_judged(run.split(holdout=holdout), policy) for run in (baseline, candidate)
    )
    return pair(before, after, lambda category: policy.settings(category).repeats)


@dataclass(frozen=True)
class Family:
    """Categories outside the scope are members without cases: they keep the suite's levels."""

    categories: list[Member]
    cases: dict[str, Ints]  # the baseline's cases in each category that is judged
    overall: Member | None
    total: Member
    pools: tuple[tuple[Member, Ints], ...]  # `overall` and `total`, with the baseline's cases

    @classmethod
    def of(cls, pairing: Pairing, policy: Policy, scope: Scope) -> "Family":
        settings = {name: policy.settings(name) for name in (*pairing.groups, *pairing.new)}
        names = sorted(
            n for n, s in settings.items() if n in pairing.groups or s.rule == "must_pass"
        )
        cases = {name: pairing.groups.get(name, NO_CASES) for name in names if scope.judges(name)}
        members = [_member(pairing, name, settings[name], cases.get(name)) for name in names]

        pools = []

        def pooled(name: str, pool_settings: Settings, parts: list[str]) -> Member:
            pool = np.concatenate([NO_CASES, *(cases[part] for part in parts)])
            pools.append((Member(name, pool_settings, pairing.paired.take(pool)), pool))
            return pools[-1][0]

        overall = None
        blocking = [name for name in pairing.groups if settings[name].blocking]
        if policy.overall and blocking:
            # A part of the suite can't stand for the pool, and an accepted drop must not sink it.
            whole = all(name in cases for name in blocking)
            parts = [name for name in blocking if whole and not scope.accepts(name)]
            overall = pooled(OVERALL, policy.overall, parts)
        margin = (policy.overall or policy.defaults).margin
        total = pooled(TOTAL, Settings(severity="low", margin=margin), list(cases))
        return cls(members, cases, overall, total, tuple(pools))

    @property
    def members(self) -> list[Member]:
        return [*self.categories, *([self.overall] if self.overall else [])]

    def cases_of(self, member: Member) -> Ints:
        """The baseline's cases that it holds."""
        pooled = (cases for pool, cases in self.pools if pool is member)
        return next(pooled, self.cases.get(member.name, NO_CASES))


def _member(pairing: Pairing, name: str, settings: Settings, cases: Ints | None) -> Member:
    paired = pairing.paired.take(NO_CASES if cases is None else cases)
    member = Member(name, settings, paired, in_family=name in pairing.groups)
    if settings.rule != "must_pass" or cases is None:
        return member
    new = pairing.new.get(name, NO_CASES)
    answers = pairing.candidate.cases.answers.take(unpaired_cases(pairing, name, cases))
    return replace(
        member,
        unpaired_wrong=int((answers.counts - answers.passes).sum()),
        unpaired_missing=int(pairing.unanswered[new].sum()),
    )


def unpaired_cases(pairing: Pairing, name: str, cases: Ints) -> Ints:
    """The candidate's new and edited cases in a category."""
    edited = pairing.match[cases[pairing.edited[cases]]]
    return np.concatenate((pairing.new.get(name, NO_CASES), edited))
