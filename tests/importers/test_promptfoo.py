"""The fixture is trimmed from promptfoo 0.121's output for a config with `--repeat 2`."""

import json
from collections import Counter
from pathlib import Path

import pytest
from support import read_runs

from pytest_evalgate.importers.sources import read_run

FIXTURE = Path(__file__).parent / "fixtures" / "promptfoo.jsonl"


@pytest.fixture
def rows():
    return [json.loads(line) for line in FIXTURE.read_text().splitlines()]


def document(folder, rows):
    path = folder / "results.json"
    path.write_text(json.dumps({"results": {"version": 3, "results": rows}}, indent=1))
    return path


def test_each_provider_and_prompt_is_a_run_in_both_formats(tmp_path, rows):
    for path in (FIXTURE, document(tmp_path, rows[::-1])):
        assert {run.source.partition("@")[2]: Counter(run.outcomes) for run in read_runs(path)} == {
            "echo/plain": {"pass": 10, "fail": 2},
            "echo/prompt-2": {"pass": 10, "fail": 2},
            "shouty/plain": {"pass": 4, "fail": 4, "error": 4},
        }


def test_what_carries_over():
    run = read_run(FIXTURE, provider="shouty")
    first, *_, crashed, _, _ = run
    assert run.cases.sizes.tolist() == [2] * 6  # two of the tests share their variables
    assert (first.case, first.category) == ("fruit-1", "fruit")
    assert (first.detail.input, run.header.labels["model"]) == ("Say apple", "shouty")
    assert first.detail.recorded.items() > {"output": "SAY APPLE", "tokens": 7}.items()
    assert crashed.detail.error_types[:2] == ("TypeError", "Exception")


def test_the_choice_is_asked_for(cli):
    asked = cli("compare", FIXTURE, FIXTURE)
    assert (asked.code, "with --provider and --prompt" in asked.text) == (4, True)
    assert "'echo', 'shouty' ('flaky')" in cli("promote", FIXTURE, "--provider", "x").text
    sides = f"{FIXTURE}@echo", f"{FIXTURE}@shouty"
    report = cli("compare", *sides, "--prompt", "plain", "--report", "report.json").report
    found = {c["name"]: (c["broken"], c["paired"]) for c in report["categories"]}
    assert found == {"default": (0, 1), "fruit": (1, 3), "noise": (0, 0)}


def test_no_prompt_reaches_the_baseline(cli):
    assert cli("promote", f"{FIXTURE}@echo/prompt-2").code == 0
    baseline = Path("evalgate-baseline.jsonl").read_text()
    assert not [word for word in ("Please", "pear", "secret", "apple") if word in baseline]
    done = cli(
        "compare", "evalgate-baseline.jsonl", f"{FIXTURE}@echo/plain", "--report=report.json"
    )
    assert sum(category["paired"] for category in done.report["categories"]) == 6


def test_a_crashed_grader_is_an_error(tmp_path, rows):
    wrong = next(row for row in rows if row["failureReason"] == 1)
    check = {"pass": False, "metadata": {"graderError": True}}
    crashed = wrong | {"gradingResult": {"componentResults": [check]}}
    assert list(read_run(document(tmp_path, [wrong, crashed])).outcomes) == ["fail", "error"]


def test_one_model_listed_twice_is_two_runs(tmp_path, rows):
    path = document(tmp_path, [rows[0], rows[0] | {"promptIdx": 1, "success": False}])
    assert list(read_run(f"{path}@echo#2").outcomes) == ["fail"]


def test_a_named_score_can_give_the_grade(tmp_path, rows):
    path = document(tmp_path, [rows[0] | {"namedScores": {"tone": 0.4}}, rows[1]])
    assert list(read_run(path, metric="tone", threshold=0.5).outcomes) == ["fail", "error"]
