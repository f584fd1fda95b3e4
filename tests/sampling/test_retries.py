"""Retries keep chance errors from spoiling a run, and never hide errors that the change causes."""

import random

import pytest

from pytest_evalgate import Policy, Run, Sample, Settings, decide
from pytest_evalgate.runs.records import Detail
from pytest_evalgate.sampling.retries import Retries

SIZES = (20, 20, 25, 30, 30, 40, 50, 60)
ERROR = Sample("a", "main", "error", detail=Detail(error_types=("RateLimitError",)))
PASS = Sample("a", "main", "pass")


def waits(retries, slot, settings=Settings()):  # noqa: B008
    """The waits of a sample that always ends in an error."""
    return list(iter(lambda: retries.wait_before_retry(slot, ERROR, settings), None))


def test_waits_are_short_and_double():
    found = waits(Retries(), "slot", Settings(retries=7))
    assert found == pytest.approx([0.5, 1, 2, 4, 8, 8, 8], rel=0.25)


@pytest.mark.parametrize("errors", ["fail", ("RateLimitError",)])
def test_an_error_that_counts_as_wrong_is_not_retried(errors):
    assert waits(Retries(), "slot", Settings(errors=errors)) == []


def test_an_outage_stops_retries_until_an_answer_arrives():
    retries = Retries()
    assert [len(waits(retries, slot)) for slot in range(5)] == [2, 2, 2, 0, 0]
    assert retries.wait_before_retry("answered", PASS, Settings()) is None
    assert len(waits(retries, "next")) == 2


def test_a_burst_of_errors_in_flight_together_is_no_outage():
    retries = Retries()
    for _ in range(2):
        assert all(retries.wait_before_retry(slot, ERROR, Settings()) for slot in range(100))


def test_the_users_random_numbers_are_left_alone():
    state = random.getstate()
    waits(Retries(), "slot")
    assert random.getstate() == state


def simulated_run(rng, chances, error_chance, settings):
    retries, samples = Retries(), []
    for (category, key), chance in chances.items():
        while True:
            answer = "pass" if rng.random() < chance else "fail"
            sample = Sample(
                key, category, "error" if rng.random() < error_chance(chance) else answer
            )
            if retries.wait_before_retry(key, sample, settings) is None:
                break
        samples.append(sample)
    return Run.of(samples)


def exit_codes(runs, error_chance, retries):
    """Of gates on eight small categories whose pass chances never change."""
    rng, settings = random.Random(11), Settings(retries=retries)
    chances = {
        (f"category-{n}", f"case-{n}-{case}"): rng.betavariate(1.5, 0.25)
        for n, size in enumerate(SIZES)
        for case in range(size)
    }
    return [
        decide(
            simulated_run(rng, chances, lambda _: 0, settings),
            simulated_run(rng, chances, error_chance, settings),
            Policy(defaults=settings),
        ).exit_code
        for _ in range(runs)
    ]


@pytest.mark.slow
def test_with_one_call_in_twenty_failing_unchanged_runs_still_ship():
    with_retries = exit_codes(100, lambda _: 0.05, retries=2)
    assert sum(code != 0 for code in with_retries) <= 5
    assert 2 not in with_retries


def test_a_candidate_that_always_errors_on_its_hard_cases_is_never_green():
    assert 0 not in exit_codes(20, lambda chance: 1.0 if chance < 0.8 else 0.05, retries=2)
