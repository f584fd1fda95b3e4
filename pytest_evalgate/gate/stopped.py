"""The results of a run that stopped early: estimates for the full run, with wider intervals."""

import math
from dataclasses import dataclass, replace

from ..policy.model import Policy
from ..runs.pairing import Pairing
from ..sampling.early_stop import EarlyStop
from ..sampling.watch import Watch
from ..stats.completions import FAILED, UNKNOWN, Completions, Draws
from ..stats.intervals import Interval
from .decision import Result, Stop, StopReason
from .family import Family
from .figures import result_of
from .rule import Judgement, Member, Status, judge, judge_total, too_many_unpaired
from .scope import Scope


@dataclass(frozen=True)
class _Projection:
    """A member's full run, from the part that ran. Failures are totalled in `draws.sizes`."""

    seen: Member
    draws: Draws
    completions: Completions
    likeliest: float
    fewer: float  # how far the interval for the failures reaches below `likeliest`
    more: float

    @classmethod
    def of(cls, seen: Member, watch: Watch, confidence: float) -> "_Projection":
        completions = Completions(watch.draws, watch.outcomes)
        low, high = watch.failures_interval(confidence)
        total = min(max(completions.expected_total, low), high)
        return cls(seen, watch.draws, completions, total, total - low, high - total)

    def member(self, failures: float) -> Member:
        return replace(self.seen, paired=self.draws.paired(self.completions.nearest(failures)))

    @property
    def mildest(self) -> Member:
        """With the fewest failures that are plausible, so that its p-value claims no more."""
        return self.member(self.likeliest - self.fewer)

    def widened(self, estimate: float | None, ends: Interval | None, floor: int) -> Interval | None:
        """The doubt about the unrun samples is added to the full run's own, as variances add."""
        if estimate is None or ends is None:
            return None
        cases = len(self.seen.paired)
        down = math.hypot(estimate - ends.low, self.more / cases)
        up = math.hypot(ends.high - estimate, self.fewer / cases)
        return Interval(max(floor, estimate - down), min(1.0, estimate + up))


def stopped_results(
    pairing: Pairing, family: Family, policy: Policy, scope: Scope
) -> tuple[list[Result], Result]:
    """For the family's members, and for the total.

    The stops are found again from the run's seed and outcomes. So a stored run gives the same
    decision, and can't pass under a policy or a baseline for which it settles nothing.
    """
    run = pairing.candidate
    stop = EarlyStop(pairing.baseline, run, policy, scope, run.header.seed or 0)
    for row, outcome in enumerate(run.outcomes):
        stop.record(row, outcome)
    members = family.members
    projections = {
        index: _Projection.of(members[index], watch, policy.confidence)
        for index, watch in stop.watches.items()
        if (watch.outcomes == UNKNOWN).any()
    }
    mildest = [projections[i].mildest if i in projections else m for i, m in enumerate(members)]
    results = []
    for index, judgement in enumerate(judge(mildest, policy)):
        projection = projections.get(index)
        result = _estimated(judgement, projection) if projection else result_of(judgement)
        if (watch := stop.watches.get(index)) and (where := _stop(stop, watch)):
            result = replace(result, stop=where)
            if projection or result.settings.rule == "must_pass":
                result = _with_status(result, judgement, where.reason)
        results.append(result)
    parts = {i: projections.get(i) for i in stop.watches if i < len(family.categories)}
    return results, _total(stop, family.total, parts, policy)


def _stop(stop: EarlyStop, watch: Watch) -> Stop | None:
    reason: StopReason = watch.settled or ("run blocked" if stop.blocked else "unsettled")
    return _counted(stop, watch.plan.member, reason)


def _counted(stop: EarlyStop, member: Member, reason: StopReason) -> Stop | None:
    known = stop.outcomes[stop.rows_of(member)] != UNKNOWN
    estimated = bool((stop.outcomes[stop.draws_of(member)[0]] == UNKNOWN).any())
    return None if known.all() else Stop(reason, int(known.sum()), len(known), estimated)


def _estimated(mildest: Judgement, projection: _Projection) -> Result:
    """Counts of cases and answers are as seen. The other figures are for the full run."""
    seen, finding = projection.seen, mildest.finding
    if not seen.comparison.n:
        return result_of(replace(mildest, finding=replace(finding, member=seen, p_adjusted=1.0)))
    likeliest = replace(finding, member=projection.member(projection.likeliest))
    result = result_of(replace(mildest, finding=likeliest))
    return replace(
        result,
        paired=seen.comparison.n,
        broken=seen.comparison.broken_cases,
        fixed=seen.comparison.fixed_cases,
        wrong_answers=seen.wrong_answers,
        interval=projection.widened(result.change, result.interval, -1),
        candidate_interval=projection.widened(result.candidate_rate, result.candidate_interval, 0),
        p_value=finding.member.comparison.p_worse,
    )


def _with_status(result: Result, mildest: Judgement, reason: StopReason) -> Result:
    """Only a settled alarm blocks. No other status claims more than the wider interval."""
    settings, finding = result.settings, mildest.finding
    if reason == "alarm":
        status = Status.BLOCKED if settings.blocking else Status.REGRESSED
        return replace(
            result, status=status, shown=result.shown or settings.rule != "non_inferiority"
        )
    if reason == "unsettled" or too_many_unpaired(finding.member):
        status = Status.INCOMPLETE
    elif reason == "run blocked" or result.interval is None:
        status = Status.INCONCLUSIVE
    elif finding.shown:
        status = Status.REGRESSED
    elif mildest.status is Status.IMPROVED and result.interval.low > 0:
        status = Status.IMPROVED
    elif not result.powered:
        status = Status.UNDERPOWERED
    else:
        status = Status.PASS if result.interval.low >= -settings.margin else Status.INCONCLUSIVE
    return replace(result, status=status, shown=status is Status.REGRESSED)


def _total(
    stop: EarlyStop, seen: Member, parts: dict[int, _Projection | None], policy: Policy
) -> Result:
    """Categories stop at different points, so the total is put together from theirs."""
    where = _counted(stop, stop.family.total, "categories stopped")
    if not (where and where.estimated):
        return replace(result_of(judge_total(seen, policy)), stop=where)
    failures = 0.0
    for index, part in parts.items():
        watch = stop.watches[index]
        failures += part.likeliest if part else (watch.outcomes == FAILED) @ watch.draws.sizes
    rows, draws = stop.draws_of(stop.family.total)
    projection = _Projection(
        seen,
        draws,
        Completions(draws, stop.outcomes[rows]),
        failures,
        fewer=math.hypot(*(part.fewer for part in parts.values() if part)),
        more=math.hypot(*(part.more for part in parts.values() if part)),
    )
    mildest = judge_total(projection.mildest, policy)
    return _with_status(replace(_estimated(mildest, projection), stop=where), mildest, "clear")
