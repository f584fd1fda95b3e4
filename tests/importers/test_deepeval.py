"""The fixture is a test run of DeepEval 4.3, with `ignore_errors` and a judge that failed once."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pytest_evalgate import read_run

FIXTURE = Path(__file__).parent / "fixtures" / "deepeval.json"


@pytest.fixture
def saved():
    return json.loads(FIXTURE.read_text())


def write(path, document):
    Path(path).write_text(json.dumps(document))
    return path


def test_the_totals_are_deepevals_own_but_an_outage_is_an_error(saved):
    run = read_run(FIXTURE)
    counts = Counter(run.outcomes)
    assert (counts["pass"], counts["fail"] + 1) == (saved["testPassed"], saved["testFailed"])
    assert run.details[2].error_types[0] == "ConnectionError"
    for metric in saved["metricsScores"]:
        column = run.numbers[metric["metric"]]
        assert column[~np.isnan(column)].tolist() == metric["scores"]
    assert (run.keys[0], run.categories[0], run.numbers["cost"][0]) == ("france", "west", 0.01)


def test_the_direction_comes_from_the_side_of_the_threshold_that_passes():
    assert read_run(FIXTURE).header.lower_is_better == ("Toxicity",)
    run = read_run(FIXTURE, metric="Toxicity", threshold=0.5)
    assert list(run.outcomes) == ["pass", "fail", "error", "pass", "fail"]


def test_cases_without_names_are_known_by_their_input(tmp_path, saved):
    cases = saved["testCases"]
    cases[1]["name"], cases[3]["name"] = cases[3]["name"], cases[1]["name"]
    assert read_run(write(tmp_path / "b", {"testRunData": saved})).keys == read_run(FIXTURE).keys


def test_one_name_for_different_inputs_is_no_repeat(tmp_path, saved):
    for case in saved["testCases"]:
        case["name"] = "test_bot"
    assert len(read_run(write(tmp_path / "b.json", saved)).cases) == 5


def test_a_conversation_is_known_by_what_the_user_said(tmp_path, saved):
    def key(answer):
        turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": answer}]
        case = {"name": "conversational_test_case_0", "success": True, "turns": turns}
        document = {"testCases": [], "conversationalTestCases": [case]}
        (sample,) = read_run(write(tmp_path / "c.json", document))
        return sample.case, sample.fingerprint

    assert key("Hello") == key("Go away")


@pytest.mark.parametrize("change", [{"evaluationModel": "lenient"}, {"threshold": 0.85}])
def test_another_judge_or_threshold_is_not_compared(cli, saved, change):
    del saved["testCases"][2]
    write("a.json", saved)
    assert cli("compare", "a.json", "a.json").code == 0
    for case in saved["testCases"]:
        case["metricsData"][1] |= change
    done = cli("compare", "a.json", write("b.json", saved))
    assert (done.code, "Answer Relevancy" in done.text) == (2, True)


def test_its_metrics_are_gated_in_their_directions(cli, saved):
    Path("gate.yaml").write_text("metrics: {toxicity: {margin: 0.1}, exact match: {}}")
    for name, toxicity in (("a.json", 0.1), ("b.json", 0.4)):
        case = saved["testCases"][0]
        case["metricsData"][2]["score"] = toxicity
        write(name, saved | {"testCases": [case | {"name": f"q{n}"} for n in range(30)]})
    assert cli("compare", "a.json", "b.json").code == 1
    assert cli("compare", "b.json", "a.json").code == 0


def test_an_older_release_names_its_metrics_otherwise(tmp_path):
    metric = {"metric": "Bias", "score": 0.75, "threshold": 0.5, "success": False}
    case = {"name": "a", "input": "?", "success": False, "metricsMetadata": [metric]}
    run = read_run(write(tmp_path / "r.json", {"testCases": [case]}))
    assert (run.numbers["Bias"][0], run.header.lower_is_better) == (0.75, ("Bias",))


def test_a_case_that_no_metric_judged_is_no_pass(tmp_path):
    down = {"name": "Tone", "flaky": True, "success": False, "error": "429"}
    cases = [{"name": "a", "success": True}, {"name": "b", "success": True, "metricsData": [down]}]
    run = read_run(write(tmp_path / "r.json", {"testCases": cases}))
    assert list(run.outcomes) == ["skip", "error"]
