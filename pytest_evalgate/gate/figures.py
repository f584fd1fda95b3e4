"""A judgement's figures, as a result."""

import math

from ..stats import intervals
from ..stats.answers import Answers
from .decision import Result
from .rule import Finding, Judgement


def result_of(judgement: Judgement) -> Result:
    finding = judgement.finding
    member, policy = finding.member, finding.policy
    comparison = member.comparison
    before, after = comparison.baseline, comparison.candidate
    any_paired = comparison.n > 0

    def rate_interval(side: Answers) -> intervals.Interval | None:
        return comparison.rate_interval(side, policy.confidence) if any_paired else None

    return Result(
        name=member.name,
        settings=member.settings,
        status=judgement.status,
        baseline_cases=len(member.paired),
        paired=comparison.n,
        unpaired=member.unpaired,
        broken=comparison.broken_cases,
        fixed=comparison.fixed_cases,
        missing=member.missing,
        wrong_answers=member.wrong_answers,
        baseline_rate=float(before.rates.mean()) if any_paired else None,
        candidate_rate=float(after.rates.mean()) if any_paired else None,
        baseline_interval=rate_interval(before),
        candidate_interval=rate_interval(after),
        change=float(comparison.change) if any_paired else None,
        interval=finding.interval if any_paired else None,
        p_value=comparison.p_worse,
        p_adjusted=finding.p_adjusted,
        shown=finding.shown,
        powered=finding.powered,
        detectable_drop=comparison.detectable_drop(finding.test_level, policy.power),
        cases_needed=_cases_needed(finding) if any_paired else None,
        equivalent=comparison.equivalent,
        clusters=comparison.clusters,
        design_effect=comparison.design_effect,
        flip_rate=before.flip_rate,
        noise_floor=_noise_floor(finding),
        baseline_repeats=int(before.counts.max(initial=1)),
        repeats=int(after.counts.max(initial=1)),
    )


def _cases_needed(finding: Finding) -> int | None:
    comparison, policy = finding.member.comparison, finding.policy
    margin = float(finding.member.settings.margin)
    if finding.member.settings.rule != "non_inferiority":
        return comparison.cases_needed(margin, finding.test_level, policy.power)
    return comparison.cases_to_rule_out(margin, policy.confidence, policy.power)


def _noise_floor(finding: Finding) -> float | None:
    comparison = finding.member.comparison
    if (rerun_noise := comparison.rerun_noise) is None:
        return None
    z = intervals.quantile(finding.policy.confidence)
    return z * math.sqrt(2 * rerun_noise / comparison.n)
