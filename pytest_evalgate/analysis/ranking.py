"""Choosing among variants without being fooled by the choice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, listed
from ..gate.decide import changed_graders
from ..gate.family import Family, pair_runs
from ..gate.rule import MOST_UNPAIRED, assess
from ..gate.scope import Scope
from ..policy.model import Policy
from ..runs.pairing import Pairing
from ..runs.run import Run
from ..stats.answers import Paired
from ..stats.checks import CheckComparison
from ..stats.corrections import bonferroni, is_significant
from ..stats.intervals import Interval
from ..stats.selection import selection_bias
from .reruns import check_distinct, check_whole, identity


class Contest(NamedTuple):
    """Comparisons of several variants with one baseline, on the same cases."""

    order: list[int]  # the best first; ties keep the order given
    p_adjusted: list[float]
    selection_bias: float
    winner_shown: bool


@dataclass(frozen=True)
class Variant:
    name: str
    labels: dict[str, str]
    rate: float
    change: float
    interval: Interval
    broken: int
    fixed: int
    p_adjusted: float  # for a gain, allowing for the number of variants
    missing: int  # planned samples without an answer


@dataclass(frozen=True)
class Ranking:
    policy: Policy
    baseline: str
    baseline_rate: float
    cases: int  # answered by the baseline and by every variant
    left_out: int
    holdout_cases: int
    variants: tuple[Variant, ...]  # the best first
    selection_bias: float
    winner_shown: bool
    lead: Interval | None  # the winner's, over the runner-up
    winner_blocked_in: tuple[str, ...]

    @property
    def winner(self) -> Variant:
        return self.variants[0]


def contest(comparisons: Sequence[CheckComparison], alpha: float) -> Contest:
    order = sorted(range(len(comparisons)), key=lambda index: -comparisons[index].change)
    adjusted = bonferroni([comparison.p_better for comparison in comparisons])
    # In the order of the ranking, so that the order given doesn't move the simulated figure.
    differences = np.array([comparisons[index].differences for index in order])
    bias = selection_bias(differences, comparisons[0].cluster)
    return Contest(order, adjusted, bias, _is_gain(comparisons[order[0]], len(order), alpha))


def _is_gain(comparison: CheckComparison, variants: int, alpha: float) -> bool:
    return comparison.change > 0 and is_significant(comparison.p_better * variants, alpha)


def rank_variants(
    baseline: Run,
    variants: Sequence[Run],
    policy: Policy | None = None,
    *,
    progress: Callable[[Sequence[Run]], Iterable[Run]] = iter,
) -> Ranking:
    """On the dev split. The baseline may be among the variants, as a glob would put it."""
    policy = policy or Policy()
    variants = [run for run in variants if identity(run) != identity(baseline)]
    if not variants:
        raise InputError(f"{baseline.source} is the only run given. Name a variant to rank too.")
    check_whole(baseline)
    check_distinct(variants)
    dev = baseline.split(holdout=False)
    pairings = [_paired(dev, variant, policy) for variant in progress(variants)]
    has_baseline = pairings[0].paired.baseline.counts > 0
    missing = [int(pairing.paired.missing[has_baseline].sum()) for pairing in pairings]
    shared = np.all([has_baseline, *(p.paired.candidate.counts > 0 for p in pairings)], axis=0)
    if not shared.any():
        raise InputError("no case was answered by every variant. Rerun those that had errors.")

    paired = [pairing.paired.take(shared) for pairing in pairings]
    comparisons = list(map(CheckComparison.of, paired))
    result = contest(comparisons, policy.alpha)

    def interval(comparison: CheckComparison) -> Interval:
        return comparison.interval(policy.confidence, bootstrap=policy.interval == "bootstrap")

    def variant(index: int) -> Variant:
        comparison = comparisons[index]
        return Variant(
            name=_name(variants[index]),
            labels=variants[index].header.labels,
            rate=float(comparison.candidate.rates.mean()),
            change=float(comparison.change),
            interval=interval(comparison),
            broken=comparison.broken_cases,
            fixed=comparison.fixed_cases,
            p_adjusted=result.p_adjusted[index],
            missing=missing[index],
        )

    best, *others = (paired[index] for index in result.order)
    leads = [
        Paired.complete(other.candidate, best.candidate, best.clusters) for other in others[:1]
    ]
    # Errors may have taken the hard samples out of the winner's rate.
    at_worst = pairings[result.order[0]].paired.take(has_baseline).missing_as_failures()
    survives = _is_gain(CheckComparison.of(at_worst), len(variants), policy.alpha)
    family = Family.of(pairings[result.order[0]], policy, Scope())
    return Ranking(
        policy=policy,
        baseline=_name(baseline),
        baseline_rate=float(best.baseline.rates.mean()),
        cases=len(best),
        left_out=int(has_baseline.sum()) - len(best),
        holdout_cases=len(baseline.cases) - len(dev.cases),
        variants=tuple(map(variant, result.order)),
        selection_bias=result.selection_bias,
        winner_shown=result.winner_shown and survives,
        lead=interval(CheckComparison.of(leads[0])) if leads else None,
        winner_blocked_in=tuple(f.member.name for f in assess(family.members, policy) if f.blocks),
    )


def _paired(baseline: Run, variant: Run, policy: Policy) -> Pairing:
    check_whole(variant)
    imported = variant.header.purpose == "imported"  # a table doesn't say what graded it
    if not imported and (changes := changed_graders(baseline.header, variant.header)):
        raise InputError(
            f"{variant.source}: its grader is not the baseline's ({listed(changes, 3)} changed), "
            "so its pass rate can't be ranked. Run both with one grader."
        )
    pairing = pair_runs(baseline, variant, policy)
    cases = int(np.count_nonzero(pairing.paired.baseline.counts))
    if (missing := _unanswered_cases(pairing)) > MOST_UNPAIRED * cases:
        raise InputError(
            f"{variant.source}: it has no answer for {missing:,} of the baseline's {cases:,} "
            "cases, too many to rank it fairly. Rerun it on the same cases, or leave it out."
        )
    return pairing


def _unanswered_cases(pairing: Pairing) -> int:
    paired = pairing.paired
    return int(np.count_nonzero(paired.baseline.counts[paired.candidate.counts == 0]))


def _name(run: Run) -> str:
    """What the user could type to name it."""
    logged = run.header.purpose != "imported" and Path(run.source).stem == run.header.run_id
    return run.header.run_id if logged else run.source
