"""Choosing among variants, with Bonferroni's correction and an estimate of the winner's curse."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..errors import InputError, listed, quoted
from ..gate.comparable import incomparable_categories, pair_runs
from ..gate.decide import decide
from ..gate.decision import Verdict
from ..gate.measured import Measured
from ..gate.member import MOST_UNPAIRED
from ..gate.metrics import Measure
from ..policy.model import Policy
from ..runs.run import Run
from ..stats.answers import Answers
from ..stats.arrays import Ints
from ..stats.checks import CheckComparison
from ..stats.corrections import bonferroni, is_significant
from ..stats.intervals import Interval
from ..stats.scores import ScoreComparison
from ..stats.selection import selection_bias
from ..stats.values import Values
from ..store.provenance import GRADER_LABEL
from .reruns import Reruns, check_distinct, check_whole, identity, name_of

Compared = CheckComparison | ScoreComparison


class Contest(NamedTuple):
    """Comparisons of several variants with one baseline, on the same cases."""

    order: list[int]  # the best first; ties keep the order given
    p_adjusted: list[float]
    selection_bias: float
    winner_shown: bool


@dataclass(frozen=True)
class Variant:
    """Its rate, change and interval are in the unit of the measure that it is ranked on."""

    name: str
    labels: dict[str, str]
    rate: float
    change: float
    interval: Interval
    broken: int
    fixed: int
    p_adjusted: float  # for a gain, allowing for the number of variants
    missing: int  # planned samples without an answer
    gain_shown: bool  # even with a bad value for each missing sample
    gate: Verdict
    stopped_by: tuple[str, ...]  # the tests that block it or, failing that, are incomplete


@dataclass(frozen=True)
class Ranking:
    policy: Policy
    measure: Measure
    other_measures: tuple[Measure, ...]
    baseline: str
    imported: bool  # The baseline came from a table or another tool, and not from pytest.
    baseline_rate: float
    cases: int  # answered by the baseline and by every variant
    left_out: int
    holdout_cases: int
    variants: tuple[Variant, ...]  # the best first
    selection_bias: float  # as a gain, whichever way is better
    lead: Interval | None  # the first variant's gain over the second

    @property
    def leaders(self) -> list[Variant]:
        """The variants that share the first place."""
        return self.level_with(self.variants[0])

    def level_with(self, variant: Variant) -> list[Variant]:
        return [other for other in self.variants if math.isclose(other.change, variant.change)]

    @property
    def winner(self) -> Variant:
        """Of the leaders, the first that the gate passes, or else the first."""
        return min(self.leaders, key=lambda variant: variant.gate != "pass")

    @property
    def best_that_ships(self) -> Variant | None:
        """The first variant that beats the baseline and passes the gate."""
        return next((v for v in self.variants if v.gate == "pass" and self.gain(v) > 0), None)

    def gain(self, variant: Variant) -> float:
        if math.isclose(variant.rate, self.baseline_rate, rel_tol=1e-12):
            return 0.0
        return -variant.change if self.measure.lower_is_better else variant.change


def contest(comparisons: Sequence[Compared], alpha: float) -> Contest:
    order = sorted(range(len(comparisons)), key=lambda index: -comparisons[index].change)
    adjusted = bonferroni([comparison.p_better for comparison in comparisons])
    # The ranking's order is used so that the order given doesn't move the simulated figure.
    differences = np.array([comparisons[index].differences for index in order])
    bias = selection_bias(differences, comparisons[0].cluster)
    return Contest(order, adjusted, bias, _is_gain(comparisons[order[0]], len(order), alpha))


def _is_gain(comparison: Compared, variants: int, alpha: float) -> bool:
    return comparison.change > 0 and is_significant(comparison.p_better * variants, alpha)


def rank_variants(
    baseline: Run,
    variants: Sequence[Run],
    policy: Policy | None = None,
    metric: str = "",
    *,
    progress: Callable[[Sequence[Run]], Iterable[Run]] = iter,
) -> Ranking:
    """Rank on `metric`, or else on the pass rate, or else on the policy's first metric.

    The holdout plays no part. The baseline may be among the variants, as a glob would put it.
    """
    policy = policy or Policy()
    variants = [run for run in variants if identity(run) != identity(baseline)]
    if not variants:
        raise InputError(f"{baseline.source} is the only run given. Name a variant to rank too.")
    check_distinct(variants)
    own = Reruns.of([baseline], policy)
    measure, cases = next(iter(own.measures_named(metric).items()))
    entries = [_entry(baseline, variant, policy, measure, cases) for variant in progress(variants)]
    shared = np.all([entry.paired.candidate.counts > 0 for entry in entries], axis=0)
    if not shared.any():
        raise InputError("no case was answered by every variant. Rerun those that had errors.")

    paired = [entry.paired.take(shared) for entry in entries]
    comparisons: list[Compared] = [each.compared() for each in paired]
    result, sign = contest(comparisons, policy.alpha), -1 if measure.lower_is_better else 1

    def interval(comparison: Compared) -> Interval:
        return comparison.interval(policy.confidence, bootstrap=policy.interval == "bootstrap")

    def variant(index: int) -> Variant:
        comparison, entry = comparisons[index], entries[index]
        shown = _is_gain(comparison, len(variants), policy.alpha)
        if shown and entry.paired.missing_samples:  # Errors may have hidden its hard cases.
            shown = _is_gain(entry.paired.at_worst().compared(), len(variants), policy.alpha)
        return Variant(
            name=name_of(variants[index]),
            labels=variants[index].header.labels,
            rate=_mean(comparison.candidate, measure),
            change=float(sign * comparison.change),
            interval=Interval(*sorted(sign * end + 0.0 for end in interval(comparison))),
            broken=comparison.broken_cases,
            fixed=comparison.fixed_cases,
            p_adjusted=result.p_adjusted[index],
            missing=entry.paired.missing_samples,
            gain_shown=shown,
            gate=entry.gate,
            stopped_by=entry.stopped_by,
        )

    best, *others = (paired[index] for index in result.order)
    leads = [best.complete(other.candidate, best.candidate, best.clusters) for other in others[:1]]
    return Ranking(
        policy=policy,
        measure=measure,
        other_measures=tuple(other for other in own.measures if other.name != measure.name),
        baseline=name_of(baseline),
        imported=own.imported,
        baseline_rate=_mean(best.baseline, measure),
        cases=len(best),
        left_out=len(cases) - len(best),
        holdout_cases=len(baseline.cases) - len(own.reference.cases),
        variants=tuple(map(variant, result.order)),
        selection_bias=result.selection_bias,
        lead=interval(leads[0].compared()) if leads else None,
    )


def _mean(side: Answers | Values, measure: Measure) -> float:
    by_case = side.rates if isinstance(side, Answers) else side.means
    return measure.in_own_unit(float(by_case.mean()))


class _Entry(NamedTuple):
    paired: Any  # with the baseline, on the measure that is ranked
    gate: Verdict
    stopped_by: tuple[str, ...]


def _entry(baseline: Run, variant: Run, policy: Policy, measure: Measure, cases: Ints) -> _Entry:
    check_whole(variant)
    if variant.header.purpose == "imported":  # A table doesn't say what graded it.
        variant = _graded_as(variant, baseline)
    pairing = pair_runs(baseline, variant, policy)
    if changes := {c for found in incomparable_categories(pairing).values() for c in found}:
        raise InputError(
            f"{variant.source}: its grader is not the baseline's ({listed(sorted(changes), 3)} "
            "changed), so it can't be ranked. Run both with one grader."
        )
    paired = Measured(pairing, policy, measure.name).paired(measure, cases)
    if (missing := int(np.count_nonzero(paired.candidate.counts == 0))) > MOST_UNPAIRED * len(
        cases
    ):
        lacks = f"value of {quoted(measure.name)}" if measure.name else "answer"
        raise InputError(
            f"{variant.source}: it has no {lacks} for {missing:,} of the baseline's {len(cases):,} "
            "cases, too many to rank it fairly. Rerun it on the same cases, or leave it out."
        )
    decision = decide(baseline, variant, policy)
    stopped_by = tuple(result.name for result in decision.blocked or decision.unjudged)
    return _Entry(paired, decision.verdict, stopped_by)


def _graded_as(variant: Run, baseline: Run) -> Run:
    known = baseline.header
    header = msgspec.structs.replace(
        variant.header,
        labels={name: known.labels[name] for name in known.labels.keys() & {GRADER_LABEL}}
        | variant.header.labels,
        grader_files=known.grader_files,
        category_graders=known.category_graders,
    )
    return replace(variant, header=header)
