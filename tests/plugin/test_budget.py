"""--evalgate-budget. The scripted model costs 5 for a right answer and 19 for a wrong one."""

import pytest
from projects import EVALS, XDIST, ids

pytestmark = pytest.mark.slow


@pytest.fixture
def suite(project):
    return project.with_baseline(a=20, b=20)


def test_a_run_that_reaches_its_budget_is_not_judged_and_can_be_resumed(suite):
    suite.gate("--evalgate-budget=190").expect(2, "budget of 190", "2 of its samples didn't start")
    assert len(suite.calls) == 38
    suite.gate("--evalgate-budget=190", "--evalgate-resume").expect(0, "38 of 40")
    assert len(suite.calls) == len(set(suite.calls)) == 40


def test_a_budget_that_the_last_sample_reaches_changes_nothing(suite):
    suite.gate("--evalgate-budget=200").expect(0)


def test_a_run_that_is_already_blocked_stays_blocked(suite):
    suite.script(fail=ids("a", 20))
    suite.gate("--evalgate-budget=390").expect(1, "BLOCKED")
    assert len(suite.calls) == 22


@pytest.mark.parametrize(
    ("way", "in_flight"),
    [(XDIST, 2), (["--evalgate-concurrency=4"], 4)],
    ids=["xdist", "concurrent"],
)
def test_the_cap_is_for_the_whole_run(suite, way, in_flight):
    suite.gate("--evalgate-budget=50", *way).expect(2, "budget of 50")
    assert 10 <= len(suite.calls) < 10 + in_flight


def test_tries_that_ended_in_an_error_count(suite):
    paid_first = "    evalgate.record(cost=0.1)\n    output = ask"
    suite.write("test_evals.py", EVALS.replace("    output = ask", paid_first))
    suite.write("gate.yaml", "defaults: {retries: 10}")
    suite.script({"*": "error"})
    suite.gate("--evalgate-budget=1", "--evalgate-save=run.jsonl").expect(2, "budget of 1")
    assert len(suite.calls) == 10
    details = [row.detail for row in suite.stored("run.jsonl")]
    assert sum(detail.retry_cost + detail.recorded["cost"] for detail in details) == pytest.approx(
        1
    )


def test_an_update_that_reaches_its_budget_stores_nothing(suite):
    before = suite.baseline.read_bytes()
    suite.update("--evalgate-budget=50").expect(2, "The baseline is unchanged")
    assert suite.baseline.read_bytes() == before


@pytest.mark.parametrize("recorded", ["price=1", "cost='$0.02'"])
def test_a_run_that_records_no_cost_says_so_and_stops(suite, recorded):
    suite.write("test_evals.py", EVALS.replace("cost=len(output)", recorded))
    suite.gate("--evalgate-budget=100").expect(2, "Nothing recorded `cost`")
    assert len(suite.calls) == 5


def test_grading_stored_answers_again_spends_none_of_the_budget(suite):
    suite.write("test_evals.py", EVALS.replace("ask(case", "evalgate.answer(ask, case"))
    suite.run("--evalgate-save=first.jsonl").expect(0)
    options = ("--evalgate-regrade=first.jsonl", "--evalgate-save=again.jsonl")
    suite.run(*options, "--evalgate-budget=1").expect(0)
    assert [sample.outcome for sample in suite.stored("again.jsonl")] == ["pass"] * 40
