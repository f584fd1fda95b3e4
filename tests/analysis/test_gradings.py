"""Telling a grader's flips from the system's."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from pytest import approx
from support import samples_of

from pytest_evalgate.analysis.noise import measure_noise
from pytest_evalgate.analysis.planning import plan_runs
from pytest_evalgate.runs.records import Header
from pytest_evalgate.runs.run import Run
from pytest_evalgate.runs.stored import write_run
from pytest_evalgate.stats.values import Values
from pytest_evalgate.stats.variance import grader_split


def graded(random, cases, answers, gradings, unsure_share, slip):
    """Unsure cases are right half of the time, and the judge gets any grade wrong by `slip`."""
    chances = np.where(random.random((cases, 1)) < unsure_share, 0.5, 1.0)
    right = random.random((cases, answers)) < chances
    return right ^ (random.random((gradings, cases, answers)) < slip)


def true_flips(unsure_share, slip):
    grader, alone = 2 * slip * (1 - slip), unsure_share / 2
    return grader, alone * (1 - 2 * grader), alone


def runs_of(grades):
    """A run, and then regrades of it, which list their samples in another order."""
    first = Run.of(samples_of(grades[0].tolist()), Header.new("gate"))
    headers = (msgspec.structs.replace(Header.new("gate"), regraded=first.source) for _ in grades)
    again = (list(samples_of(each.tolist()))[::-1] for each in grades[1:])
    return [first, *map(Run.of, again, headers)]


def test_the_parts_equal_the_counts_of_differing_pairs():
    grades = graded(np.random.default_rng(0), 30, 3, 4, 0.4, 0.1)
    differ = grades[:, None, :, :, None] != grades[None, :, :, None, :]
    same_answer, same_grading = np.eye(3, dtype=bool), np.eye(4, dtype=bool)
    grader = differ[~same_grading][..., same_answer].mean()
    either = differ[..., ~same_answer].mean()
    total = measure_noise(runs_of(grades)).total
    assert (total.split.grader.value, total.split.system.value) == approx((grader, either - grader))
    assert total.flip_rate == approx(either)


def test_the_report_recovers_both_flip_rates_within_their_intervals(cli):
    runs = runs_of(graded(np.random.default_rng(0), 400, 3, 3, 0.2, 0.03))
    names = [f"{n}.jsonl" for n in range(3)]
    for name, run in zip(names, runs, strict=True):
        write_run(Path(name), run)
    result = cli("noise", *names, "--report=report.json", "--report=noise.html")
    assert "The system accounts for" in result.report["summary"]
    split = result.report["total"]["split"]
    for part, truth in zip(
        ("grader", "system", "system_alone"), true_flips(0.2, 0.03), strict=True
    ):
        low, high = split[part]["interval"]
        assert low < truth < high < low + 0.06


@pytest.mark.parametrize(("cases", "unsure_share", "slip"), [(40, 0.1, 0.01), (200, 0.2, 0.05)])
def test_the_intervals_cover_the_truth(cases, unsure_share, slip):
    random, case_of = np.random.default_rng(0), np.repeat(np.arange(cases), 2)

    def covered():
        grades = graded(random, cases, 2, 2, unsure_share, slip).reshape(2, -1).T
        split = grader_split(Values.of_matrix(grades * 1.0), case_of, case_of, 0.95, is_check=True)
        truths = zip(split, true_flips(unsure_share, slip), strict=True)
        return [part.interval.low <= truth <= part.interval.high for part, truth in truths]

    assert np.mean([covered() for _ in range(300)], axis=0).min() >= 0.93


def test_a_steady_system_is_given_no_flips_by_rounding():
    grades = np.ones((3, 20, 3), dtype=bool)
    grades[0, :10, 0] = False
    assert measure_noise(runs_of(grades)).total.split.system.value == 0


def test_a_score_s_variances_are_recovered():
    random, case_of = np.random.default_rng(0), np.repeat(np.arange(2000), 2)
    grades = random.normal(0, 0.5, (4000, 1)) + random.normal(0, 0.3, (4000, 3)) + case_of[:, None]
    split = grader_split(Values.of_matrix(grades), case_of, case_of, 0.95, is_check=False)
    assert (split.system.value, split.grader.value) == approx((2 * 0.5**2, 2 * 0.3**2), rel=0.07)


def test_with_one_answer_a_case_only_the_grader_is_measured():
    runs = runs_of(np.array([[[True]] * 10, [[True]] * 9 + [[False]]]))
    noise = measure_noise(runs)
    assert noise.grader_only and noise.total.split.system is None
    assert noise.total.split.grader.value == noise.total.flip_rate == approx(0.1)
    assert plan_runs(runs).categories[0].noise_source == "assumed"
