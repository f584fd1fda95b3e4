import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "calibration.py"


def test_a_short_run_of_the_benchmark_meets_the_known_figures():
    command = [sys.executable, BENCHMARK, "--runs=100", "--only=known", "--only=few-clusters"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Beta suite, 1600 cases" in finished.stdout
