from dataclasses import replace
from fractions import Fraction

import msgspec
import numpy as np
import pytest
from pytest import approx
from scipy import stats
from support import outcomes, run_of

from pytest_evalgate.analysis.planning import MARGINS, Suppose, plan_ahead, plan_runs
from pytest_evalgate.gate.decide import decide
from pytest_evalgate.gate.rule import Member, Status, judge
from pytest_evalgate.policy.model import Override, Policy, Settings
from pytest_evalgate.stats.answers import Answers, Paired


def paired(before, after):
    sides = (np.reshape(side, (len(side), -1)) for side in (before, after))
    return Paired.complete(*map(Answers.of_matrix, sides))


def blocks(pair, policy):
    return judge([Member("", policy.defaults, pair)], policy)[0].status is Status.BLOCKED


def ahead(policy=None, flips=0.076, **sizes):
    return plan_ahead(rate=sizes.pop("rate", 0.95), policy=policy, suppose=Suppose(flips), **sizes)


@pytest.mark.parametrize(
    "settings",
    [
        Settings(margin=Fraction(15, 100)),
        Settings(margin=Fraction(15, 100), underpowered="block"),
        Settings(margin=Fraction(35, 100), underpowered="warn"),
        Settings(margin=Fraction(25, 100), rule="non_inferiority"),
    ],
)
def test_chances_equal_the_rule_s_over_every_possible_table(settings):
    policy, n, noise = Policy(defaults=settings), 25, 0.05
    blocked = [
        (broken, fixed, n - broken - fixed)
        for broken in range(n + 1)
        for fixed in range(min(12, n - broken) + 1)
        if blocks(paired(*outcomes(n, broken=broken, fixed=fixed)), policy)
    ]
    expected = [
        stats.multinomial.pmf(blocked, n, [noise + drop, noise, 1 - 2 * noise - drop]).sum()
        for drop in np.array(MARGINS) * float(settings.margin)
    ]
    assert ahead(policy, 2 * noise, cases=n).categories[0].chances == approx(expected, abs=1e-5)


def test_chances_with_repeats_are_near_a_simulation():
    policy = Policy(defaults=Settings(margin=Fraction(4, 100), repeats=3))
    random = np.random.default_rng(0)

    def trial(drop):
        before = random.beta(3.8, 0.2, (400, 1))
        after = before * (random.random((400, 1)) > drop / 0.95)
        return blocks(paired(*(random.random((400, 3)) < side for side in (before, after))), policy)

    simulated = [np.mean([trial(0.04 * times) for _ in range(250)]) for times in MARGINS]
    assert ahead(policy, cases=400).categories[0].chances == approx(simulated, abs=0.08)


def test_the_size_asked_for_finds_the_margin_about_as_often_as_promised():
    cases = ahead(categories=20).categories[0].cases_needed
    broken, fixed, _ = np.random.default_rng(0).multinomial(cases, [0.058, 0.038, 0.904], 20_000).T
    assert np.mean(stats.binom.cdf(fixed, broken + fixed, 0.5) <= 0.05 / 20) == approx(
        0.8, abs=0.01
    )


def test_a_run_with_repeats_sees_what_the_gate_says_it_sees():
    run = run_of(a=[[True, True, False]] * 30 + [[True] * 3] * 270, b=[[True] * 3] * 50)
    for planned, gated in zip(
        plan_runs([run]).categories, decide(run, run).categories, strict=True
    ):
        assert planned.detectable_drop == approx(gated.detectable_drop)
        assert planned.cases_needed == gated.cases_needed


def test_the_repeats_needed_are_the_fewest_that_see_the_margin():
    def planned(cases, repeats):
        return plan_ahead(rate=0.9, cases=cases, suppose=Suppose(0.1, repeats)).categories[0]

    needed = planned(700, 1).repeats_needed
    assert planned(700, needed).detectable_drop <= 0.02 < planned(700, needed - 1).detectable_drop
    assert planned(100, 1).repeats_needed is None  # two whole cases are never significant


def test_clusters_of_copies_need_as_many_clusters_as_lone_cases():
    results, suppose = [True] * 90 + [False] * 10, Suppose(0.05)
    alone, copies = (
        plan_runs([run], suppose=suppose).categories[0].cases_needed
        for run in (run_of(main=results), run_of(5, main=np.repeat(results, 5).tolist()))
    )
    assert copies == approx(5 * alone, rel=0.02)


def test_false_blocks_add_up_over_the_blocking_categories_at_each_correction_s_level():
    defaults = Settings(margin=Fraction(0), underpowered="block")
    policy = Policy(defaults=defaults, categories=(Override("c", {"severity": "low"}),))
    run = run_of(**dict.fromkeys("abc", [True, False] * 100))
    flips = np.arange(201)

    def any_of_two(level):
        most_fixed = stats.binom.ppf(level + 1e-12, flips[1:], 0.5) - 1
        one = stats.binom.pmf(flips[1:], 200, 0.1) @ stats.binom.cdf(most_fixed, flips[1:], 0.5)
        return 1 - (1 - one) ** 2

    found = plan_runs([run], policy, Suppose(0.1)).false_blocks
    assert found[:2] == approx((any_of_two(0.05 / 2), any_of_two(0.05 / 3)), abs=1e-5)


def test_the_pool_is_one_more_member_of_the_family():
    plan = plan_runs([run_of(a=[True] * 40, b=[True] * 60)], Policy(overall=Settings()))
    assert plan.overall.design.cases == 100
    assert [member.level for member in plan.members] == approx([0.05 / 3] * 3)


@pytest.mark.parametrize(
    ("purpose", "repeats"), [("baseline", (4, 1)), ("gate", (1, 1)), ("imported", (4, 4))]
)
def test_it_plans_for_the_repeats_that_the_gate_will_have(purpose, repeats):
    run = run_of(main=[[True] * 4] * 5)
    run = replace(run, header=msgspec.structs.replace(run.header, purpose=purpose))
    design = plan_runs([run]).categories[0].design
    assert (design.baseline_repeats, design.repeats) == repeats
