from dataclasses import replace
from fractions import Fraction

import msgspec
import numpy as np
import pytest
from pytest import approx
from scored_runs import scored_run
from support import run_of, samples_of

from pytest_evalgate.analysis.noise import measure_noise
from pytest_evalgate.errors import InputError
from pytest_evalgate.policy.model import Metric, Policy, Settings
from pytest_evalgate.runs.run import Run

# Each case's answers in three runs.
ANSWERS = [[True, True, True], [True, False, True], [False, False, True], [False, False, False]]


def separate_runs(answers):
    results = zip(*answers, strict=True)
    return [replace(run_of(main=run), source=f"run{n}") for n, run in enumerate(results)]


@pytest.mark.parametrize("runs", [separate_runs(ANSWERS), [run_of(main=ANSWERS)]])
def test_runs_and_repeats_give_the_figures_worked_by_hand(runs):
    (found,) = measure_noise(runs).categories
    assert found.run_rates == approx((2 / 4, 1 / 4, 3 / 4))
    assert found.gap == approx(1 / 2)
    assert found.flip_rate == approx(4 / 12)  # of the 12 pairs of answers, 4 differ
    # One-way analysis of variance: mean squares of 5/9 between and 1/6 within.
    assert (found.between, found.within) == approx(((5 / 9 - 1 / 6) / 3, 1 / 6))
    assert found.unstable == (("main/00001", 2, 3), ("main/00002", 1, 3))


def test_cases_are_matched_by_key_whatever_their_order():
    samples = list(samples_of([True, False, True]))
    noise = measure_noise([Run.of(samples), Run.of([samples[1], samples[0]])])
    assert (noise.total.cases, noise.total.flip_rate, noise.unrepeated) == (2, 0, 1)


def test_an_edited_case_is_not_noise():
    def run(result, version):
        steady, edited = samples_of([True, result])
        return Run.of([steady, msgspec.structs.replace(edited, fingerprint=version)])

    noise = measure_noise([run(True, "a"), run(False, "b")])
    assert (noise.total.unstable, noise.unmatched) == ((), 1)


@pytest.mark.parametrize(("errors", "flip_rate"), [("missing", 0), ("fail", 2 / 3)])
def test_errors_count_as_the_policy_says(errors, flip_rate):
    policy = Policy(defaults=Settings(errors=errors))
    noise = measure_noise([run_of(main=[[True, True, "error"]])], policy)
    assert noise.total.flip_rate == approx(flip_rate)


def test_retests_enter_no_estimate():
    samples = list(samples_of(ANSWERS))
    retests = [
        msgspec.structs.replace(samples[-1], sample=n, outcome="pass", retest=True) for n in (3, 4)
    ]
    assert measure_noise([Run.of(samples + retests)]).rows == measure_noise([Run.of(samples)]).rows


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_score_has_the_figures_of_a_one_way_analysis_of_variance(unit):
    values = np.array([[4, 5, 3], [2, 2, 2], [5, 4, 5], [1, 3, 2]]) * unit
    policy = Policy(defaults=Settings(metrics=(Metric("score", Fraction(unit)),)))
    found = measure_noise([scored_run(values)], policy).total
    within, between = values.var(axis=1, ddof=1).mean(), 3 * values.mean(axis=1).var(ddof=1)
    expected = ((between - within) / 3, within)
    assert (found.between, found.within) == approx(expected, abs=0, rel=1e-9)
    assert found.run_rates == approx(values.mean(axis=0), abs=0, rel=1e-9)
    assert found.unstable_cases == 3


def test_repeats_are_advised_only_where_answers_vary():
    run = run_of(coins=[[True, False], [True, True]] * 200, steady=[[True] * 2, [False] * 2] * 200)
    coins, steady = measure_noise([run]).categories
    assert coins.doubling.repeats_will_do
    assert not steady.doubling.repeats_will_do
    assert steady.doubling.more_cases < steady.doubling.more_repeats == steady.doubling.today


def test_a_category_that_one_run_lacks_uses_the_other_runs():
    runs = [run_of(a=[True], b=[True]), run_of(a=[True], b=[False]), run_of(a=[True])]
    assert measure_noise(runs).categories[1].run_rates == (1, 0)


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([run_of(main=[True, False])], "no case has two answers"),
        ([run_of(main=[True])] * 2, "the same run"),
        ([run_of(a=[True]), run_of(b=[True])], "no answered case in common"),
        ([run_of(main=[[True, "unrun"]])], "stopped early"),
        ([replace(run_of(main=[[True, True]]), end=None)], "cut off"),
        ([run_of(main=["error"])], "no answered case"),
    ],
)
def test_runs_that_cannot_show_noise_are_refused(runs, message):
    with pytest.raises(InputError, match=message):
        measure_noise(runs)
