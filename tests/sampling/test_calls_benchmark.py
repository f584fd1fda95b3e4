import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import outcomes, run_of, write_table

from pytest_evalgate.analysis.expected_calls import expected_calls
from pytest_evalgate.analysis.planning import Suppose, plan_ahead
from pytest_evalgate.policy.model import Policy, Settings

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "calls.py"


def test_the_benchmark_replays_a_folder_of_outcomes(tmp_path):
    (tmp_path / "mine").mkdir()
    for name, results in zip("ab", outcomes(400, broken=100), strict=True):
        write_table(tmp_path / "mine" / f"{name}.csv", run_of(main=results))
    command = [sys.executable, BENCHMARK, tmp_path, "--runs=100", "--only=real"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    saving = re.search(r"\| mine \| blocks \| 1 \| 5 \| 0.0% \| 0.00% \| (.*)x", finished.stdout)
    assert float(saving[1]) > 5


def test_the_plan_expects_the_calls_that_the_benchmark_measures():
    policy = Policy(defaults=Settings(baseline_repeats=20))
    plan = plan_ahead(rate=0.95, cases=950, policy=policy, suppose=Suppose(flip_rate=0.076))
    assert expected_calls(plan) == pytest.approx(443, rel=0.2)  # docs/early-stopping.md


def test_the_plan_expects_no_saving_under_must_pass():
    plan = plan_ahead(rate=0.99, cases=200, policy=Policy(defaults=Settings(rule="must_pass")))
    assert expected_calls(plan) == 200
