"""What the plugin adds to a pytest run whose tests take no time."""

from pathlib import Path

from timing import Command, Stopwatch, print_ratios, run
from timing_environments import pytest_with

OURS, PEER, XDIST = "pytest-evalgate", "pytest-evals", "pytest-xdist"
_CASES = 5000
_SUITE = """
import pytest

CASES = [
    {{"id": f"case-{{n}}", "category": f"category-{{n % 10}}", "question": f"What is {{n}} + 1?",
     "expected": str(n + 1), "answer": "?" if n // 10 % 100 < {percent_wrong} else str(n + 1)}}
    for n in range({cases})
]

{marker}
@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_answer(case):
    assert case["answer"] == case["expected"]
"""


def unused(folder: Path, watch: Stopwatch) -> None:
    project = _project(folder / "trivial", "def test_nothing():\n    pass\n")
    commands = {"no plugin": Command(pytest_with(folder), project)}
    commands |= {name: Command(pytest_with(folder, name), project) for name in (OURS, PEER)}
    print_ratios("Installed and unused, one trivial test", watch.times(15).race(commands))


def passing(folder: Path, watch: Stopwatch) -> None:
    print_ratios(f"{_CASES:,} passing cases", watch.race(_contestants(folder, 0)))


def failing(folder: Path, watch: Stopwatch) -> None:
    commands = _contestants(folder, 20)
    bare = commands["pytest"]
    commands["pytest --tb=no"] = bare._replace(words=[*bare.words, "--tb=no"])
    del commands["pytest-evals, --run-eval"]
    print_ratios(f"{_CASES:,} cases, 20% failing", watch.race(commands))


def under_xdist(folder: Path, watch: Stopwatch) -> None:
    commands = {
        f"{name} -n 2": command._replace(words=[*command.words, "-n", "2"])
        for name, command in _contestants(folder, 0, XDIST).items()
        if not name.startswith(PEER)
    }
    print_ratios(f"{_CASES:,} passing cases on two workers", watch.race(commands))


def _contestants(folder: Path, percent_wrong: int, *plugins: str) -> dict[str, Command]:
    def suite(name: str, marker: str) -> Path:
        source = _SUITE.format(cases=_CASES, percent_wrong=percent_wrong, marker=marker)
        return _project(folder / name, source)

    bare, gated = suite("bare", ""), suite("gated", "@pytest.mark.evalgate")
    peer = suite("peer", "@pytest.mark.eval(name='answer')")
    ours, theirs = (pytest_with(folder, name, *plugins) for name in (OURS, PEER))
    run(Command([*ours, "--evalgate-update"], gated))
    status = (1 if percent_wrong else 0,)
    return {
        "pytest": Command(pytest_with(folder, *plugins), bare, status),
        "pytest --evalgate": Command([*ours, "--evalgate"], gated),
        "pytest-evals, --run-eval": Command([*theirs, "--run-eval"], peer, status),
    }


def _project(folder: Path, source: str) -> Path:
    folder.mkdir()
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "test_suite.py").write_text(source)
    return folder
