"""Metrics from a pytest run to a verdict, in a clone that has only the committed files."""

import shutil
from xml.etree import ElementTree

import pytest
from projects import WAYS, ids

POLICY = """
metrics:
  cost: {better: lower, margin: 20%}
  polite: {}
  grounded: {}
  brief: {}
"""
EVALS = """
import numpy, pytest_evalgate
from model import SCRIPT, ask

@pytest_evalgate.cases("cases.jsonl")
def test_answer(case, evalgate):
    right = ask(case["id"], evalgate.sample) == "right"
    cost = SCRIPT.get("price", 1) * (0.01 + int(case["id"][-3:]) / 1000)
    evalgate.record(cost=cost, polite=True, grounded=numpy.bool_(right), brief=1, tokens=7)
"""


@pytest.fixture
def clone(project):
    project.write("gate.yaml", POLICY)
    project.suite(main=30)
    project.write("test_evals.py", EVALS)
    project.with_baseline()
    shutil.rmtree(project.path / ".evalgate")
    return project


def blocked(outcome):
    return [entry["name"] for entry in outcome.report["metrics"] if entry["status"] == "blocked"]


def test_the_baseline_stores_the_named_metrics_alone(clone):
    assert clone.stored()[0].measures == {"cost": 0.01, "polite": 1, "grounded": 1, "brief": 1}
    assert blocked(clone.gate().expect(0)) == []


@pytest.mark.parametrize("way", [*WAYS, pytest.param(["--evalgate-early-stop"], id="early stop")])
def test_a_doubled_cost_blocks(clone, way):
    clone.script({"price": 2})
    outcome = clone.gate(*way).expect(1, "cost")
    assert blocked(outcome) == ["main:cost"]
    cost = outcome.metric("main:cost")
    # The costs are 0.010 to 0.039, so their mean is 0.0245.
    assert (cost["baseline_mean"], cost["candidate_mean"]) == pytest.approx((0.0245, 0.049))


@pytest.mark.parametrize("way", WAYS)
def test_one_check_of_three_that_falls_blocks(clone, way):
    clone.script(fail=ids("main", 15))
    outcome = clone.gate(*way).expect(1)
    assert blocked(outcome) == ["main:grounded"]
    assert outcome.category()["candidate_rate"] == 1
    assert "pytest 'test_evals.py::test_answer[main-000]'" in outcome.text
    clone.gate("--evalgate-accept=main:grounded").expect(0)


def test_shards_and_a_resumed_run_give_the_same_figures(clone):
    clone.script({"price": 2, "main-020": {"tries": ["interrupt", "pass"]}}, fail=ids("main", 15))
    clone.gate()
    resumed = clone.gate("--evalgate-resume").expect(1, "20 of 30")
    for group in (1, 2):
        split = ("-p", "pytest-split", "--splits=2", f"--group={group}")
        clone.run(f"--evalgate-save={group}.jsonl", *split).expect(0)
    merged = clone.evalgate("compare", clone.baseline, "1.jsonl", "2.jsonl").expect(1)
    assert merged.report["metrics"] == resumed.report["metrics"] == clone.gate().report["metrics"]
    assert blocked(merged) == ["main:cost", "main:grounded"]


def test_each_metric_is_a_test_in_junit_and_last_failed_reruns_its_cases(clone):
    clone.script(fail=ids("main", 15))
    clone.gate("--junitxml=junit.xml").expect(1)
    cases = ElementTree.parse(clone.path / "junit.xml").iterfind(".//*[@classname='evalgate']")
    assert {case.get("name"): case.find("failure") is not None for case in cases} == {
        "main": False,
        "main:cost": False,
        "main:polite": False,
        "main:grounded": True,
        "main:brief": False,
    }
    clone.run("--lf").expect(0, "15 passed")


def test_a_score_without_a_margin_is_refused_before_the_first_call(clone):
    clone.write("gate.yaml", "metrics: {cost: {better: lower}}")
    clone.gate().expect(4, "gate.yaml, line 1", "needs a margin")
    assert clone.calls == []


def test_a_metric_that_nothing_records_is_refused_and_the_answers_are_kept(clone):
    clone.write("gate.yaml", "metrics: {token: {margin: 1}}")
    clone.gate().expect(4, "Did you mean 'tokens'?")
    clone.write("gate.yaml", POLICY)
    clone.evalgate("compare", clone.baseline, "latest").expect(0)
