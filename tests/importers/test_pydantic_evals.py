"""The fixture is trimmed from a report of pydantic-evals 2.85 with `repeat=2`."""

import json
from pathlib import Path

import numpy as np
import pytest

from pytest_evalgate import read_run

FIXTURE = Path(__file__).parent / "fixtures" / "pydantic_evals.json"


def test_a_failed_task_or_evaluator_is_an_error():
    run = read_run(FIXTURE)
    assert run.cases.sizes.tolist() == [2] * 4
    assert [(s.category, s.outcome, *s.detail.error_types[:1]) for s in run][::2] == [
        ("west", "pass"),
        ("default", "fail"),
        ("default", "error", "TimeoutError"),
        ("default", "error", "ConnectionError"),
    ]
    assert run.cases.keys[:2] == ["france", "japan"]
    assert not any("Case" in key for key in run.keys)


def test_the_means_are_those_of_the_reports_own_averages():
    numbers = read_run(FIXTURE).numbers
    assert np.nanmean(numbers["closeness"]) == pytest.approx(0.55)
    assert np.nanmean(numbers["cost"]) == pytest.approx(0.01)
    assert np.nanmean([numbers["EqualsExpected"], numbers["LLMJudge"]]) == pytest.approx(5 / 6)


def test_a_report_without_assertions_has_metrics_alone(tmp_path):
    report = json.loads(FIXTURE.read_text())
    report["cases"] = [case | {"assertions": {}} for case in report["cases"]]
    (path := tmp_path / "r.json").write_text(json.dumps(report, indent=2))
    assert list(read_run(path).outcomes)[::2] == ["scored", "scored", "error", "error"]
    graded = read_run(path, metric="closeness", threshold=0.5)
    assert list(graded.outcomes)[::2] == ["pass", "fail", "error", "error"]


@pytest.mark.parametrize(("old", "new"), [("test:test", "lenient"), ("is right", "is anything")])
def test_another_judge_or_rubric_is_not_compared(cli, old, new):
    report = json.loads(FIXTURE.read_text())
    text = json.dumps(report | {"cases": report["cases"][:4], "failures": []})
    Path("a.json").write_text(text)
    Path("b.json").write_text(text.replace(old, new))
    assert [cli("compare", "a.json", other).code for other in ("a.json", "b.json")] == [0, 2]


def test_a_case_without_assertions_among_others_is_never_a_pass(cli):
    report = json.loads(FIXTURE.read_text())
    japan = report["cases"][2]
    bare = japan | {"source_case_name": "bare", "assertions": {}}
    Path("a.json").write_text(json.dumps({"cases": [japan, bare | {"scores": {}}]}))
    assert list(read_run("a.json").outcomes) == ["fail", "skip"]
    Path("a.json").write_text(json.dumps({"cases": [japan, bare]}))
    done = cli("compare", "a.json", "a.json")
    assert (done.code, "'bare' has no pass or fail" in done.text) == (4, True)
