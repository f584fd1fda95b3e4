"""How every command and report grows with the suite."""

from collections.abc import Callable
from pathlib import Path

from timing import Command, Cost, Stopwatch, print_header, print_row, run, script
from timing_compare import JUDGED
from timing_data import Suite, write_stored, write_table
from timing_environments import pytest_with
from timing_plugin import OURS

SIZES = (1_000, 5_000, 10_000, 100_000)
_CATEGORIES, _REPEATS = 200, 3
_COMMANDS = {
    "compare baseline.jsonl 1.jsonl": (".json", ".md", ".html"),
    "noise 1.jsonl 2.jsonl": (".json", ".html"),
    "plan baseline.jsonl": (".json", ".html"),
    "rank baseline.jsonl 1.jsonl 2.jsonl 3.jsonl": (".json", ".html"),
    "promote 1.jsonl --baseline new.jsonl": (),
    "init baseline.jsonl --policy new.yaml": (),
    "runs": (".json",),
}
_EVALS = """
import pytest_evalgate

@pytest_evalgate.cases("cases.jsonl")
def test_answer(case, evalgate):
    evalgate.record(output=case["output"], score=case["score"])
    assert case["passed"]
"""


def commands(folder: Path, watch: Stopwatch) -> None:
    _print_growth("Commands and reports", folder, watch, _command_lines)


def gate(folder: Path, watch: Stopwatch) -> None:
    """One round, since the largest suite takes minutes."""
    _print_growth("The gate under pytest", folder, watch._replace(rounds=1), _pytest_lines)


def _command_lines(folder: Path, cases: int) -> dict[str, Command]:
    suite = Suite(cases, _CATEGORIES, _REPEATS)
    write_stored(folder / "baseline.jsonl", suite, 0, details=False)
    for seed in (1, 2, 3):
        write_stored(folder / f"{seed}.jsonl", suite, seed, details=True)
    found = {}
    for line, suffixes in _COMMANDS.items():
        name, *arguments = line.split()
        for suffix in ("", *suffixes):
            report = [f"--report=report{suffix}"] if suffix else []
            words = [script("evalgate"), name, *arguments, *report]
            found[f"{name} {suffix}".strip()] = Command(words, folder, JUDGED, "new.*")
    run(found["promote"])  # which puts a run in the log, for `runs` to list
    return found


def _pytest_lines(folder: Path, cases: int) -> dict[str, Command]:
    columns = ("case_id", "category", "cluster", "passed", "score", "output")
    write_table(folder / "cases.jsonl", Suite(cases, _CATEGORIES).rows(0), columns)
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "test_suite.py").write_text(_EVALS)
    words = [*pytest_with(folder.parent, OURS), "--evalgate-repeat=2"]
    options = ("--evalgate-update", "--evalgate", "--evalgate-early-stop")
    return {option: Command([*words, option], folder) for option in options}


def _print_growth(
    title: str, folder: Path, watch: Stopwatch, prepare: Callable[[Path, int], dict[str, Command]]
) -> None:
    by_size: list[dict[str, Cost]] = []
    for cases in SIZES:
        (project := folder / str(cases)).mkdir()
        by_size.append(watch.race(prepare(project, cases)))
    print_header(title, "cases", *(f"{cases:,}" for cases in SIZES), "worst tenfold step")
    steps = [(SIZES.index(n), SIZES.index(10 * n)) for n in SIZES if 10 * n in SIZES]
    for name in by_size[0]:
        costs = [found[name] for found in by_size]
        time = max(costs[high].seconds / costs[low].seconds for low, high in steps)
        memory = max(costs[high].megabytes / costs[low].megabytes for low, high in steps)
        cells = (f"{cost.seconds:.2f} s, {cost.megabytes:,.0f} MB" for cost in costs)
        print_row([f"`{name}`", *cells, f"{time:.1f}x, {memory:.1f}x"])
