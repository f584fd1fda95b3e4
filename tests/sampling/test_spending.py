from pytest_evalgate.runs.records import Detail, Sample
from pytest_evalgate.sampling.budget import Budget


def test_a_late_cost_does_not_restart_a_run_that_stopped_for_want_of_one():
    budget = Budget(5)
    for case in range(5):
        budget.charge(Sample(f"free{case}", "a", "pass"))
    assert not budget.lets_a_sample_start()
    budget.charge(Sample("paid", "a", "pass", detail=Detail(recorded={"cost": 0.01})))
    assert not budget.lets_a_sample_start()
    (problem,) = budget.problems()
    assert problem.startswith("Nothing recorded `cost` in the first answers")
