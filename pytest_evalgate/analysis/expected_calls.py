"""How many calls a healthy candidate should take, with early stopping and with retests."""

import numpy as np

from ..gate.rule import Finding, Member
from ..policy.model import Policy
from ..sampling.sequential import SequentialTest
from ..stats.answers import Answers, Paired
from ..stats.breaks import expected_retests
from ..stats.completions import FAILED, PASSED, Draws
from ..stats.confidence_sequence import weighted_order
from ..stats.design import Design
from ..stats.forecasts import draw_weights
from .planning import CategoryPlan, Plan

_MOST_TRIALS = 24
_SIMULATED_ANSWERS = 400_000


def expected_calls(plan: Plan) -> int | None:
    """A rough figure, from a few seeded simulations. None for a suite too large for one."""
    largest = max(
        m.design.cases * (m.design.baseline_repeats + 8 * m.design.repeats) for m in plan.members
    )
    if largest > 10 * _SIMULATED_ANSWERS:
        return None
    trials = min(max(_SIMULATED_ANSWERS // largest, 1), _MOST_TRIALS)
    random = np.random.default_rng(0)
    # Each trial stands for an equal share of the suite's calls.
    ends = np.cumsum([category.calls for category in plan.categories])
    chosen = np.searchsorted(ends, (np.arange(trials) + 0.5) / trials * ends[-1])
    shares = [_share_run(plan.categories[index], plan.policy, random) for index in chosen]
    if pool := plan.overall:  # a blocking category also runs until the pool is settled
        floor = float(
            np.mean([_share_run(pool, plan.policy, random) for _ in range(min(trials, 8))])
        )
        shares = [
            max(share, floor * plan.categories[index].settings.blocking)
            for index, share in zip(chosen, shares, strict=True)
        ]
    return round(float(np.mean(shares)) * plan.calls)


def retest_calls(design: Design, rate: float, level: float) -> float:
    """The extra calls that `no_new_failures` takes on average. `level` is that of its breaks."""
    return expected_retests(
        cases=design.cases,
        level=level,
        baseline_repeats=design.baseline_repeats,
        repeats=design.repeats,
        shape=_beta_shape(rate, design.flip_rate),
    )


def _beta_shape(rate: float, flip_rate: float) -> tuple[float, float]:
    """The beta distribution of pass chances that has this pass rate and this flip rate."""
    rate = min(max(rate, 1e-6), 1 - 1e-6)
    correlation = min(max(1 - flip_rate / (2 * rate * (1 - rate)), 1e-3), 1 - 1e-3)
    size = 1 / correlation - 1
    return rate * size, (1 - rate) * size


def _share_run(category: CategoryPlan, policy: Policy, random: np.random.Generator) -> float:
    design = category.design
    chances = random.beta(*_beta_shape(category.rate, design.flip_rate), (design.cases, 1))
    before, after = (
        random.random((design.cases, repeats)) < chances
        for repeats in (design.baseline_repeats, design.repeats)
    )
    clusters = np.arange(design.cases) % design.clusters if design.clusters else None
    passing = Answers.of_matrix(np.ones_like(after))
    paired = Paired.complete(Answers.of_matrix(before), passing, clusters)
    weights = draw_weights(paired.baseline, passing.counts)
    order = weighted_order(weights, random)
    finding = Finding(
        Member(category.name, category.settings, paired), policy, 1.0, category.level, 1
    )
    test = SequentialTest(finding, Draws.of(paired, order), weights[order], sharing=1)
    for place, passed in enumerate(after.ravel()[order].tolist()):
        test.record(place, PASSED if passed else FAILED)
        if test.settled:
            return (place + 1) / after.size
    return 1.0
