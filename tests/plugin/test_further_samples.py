"""Retries and retests, as pytest runs them."""

import pytest
from projects import EVALS, XDIST, ids

pytestmark = pytest.mark.slow

WAYS = {
    "serial": (),
    "concurrent": ("--evalgate-concurrency=4",),
    "xdist": XDIST,
}
RETRIERS = {
    "no plugin": (),
    "rerunfailures": ("-p", "rerunfailures", "--reruns=1"),
    "pytest-retry": ("-p", "pytest-retry", "--retries=1"),
    "flaky": ("-p", "flaky", "--force-flaky", "--max-runs=2"),
}
WITH_FIXTURE = """
import os, pytest
@pytest.fixture(scope="module", autouse=True)
def client():
    with open(os.environ["OUTSIDE"] + "/setups.txt", "a") as log:
        log.write("+")
    yield
@pytest.fixture(autouse=True)
def changes_its_case(case):
    assert not case.get("used")
    case["used"] = True
"""


@pytest.mark.parametrize("options", WAYS.values(), ids=WAYS)
def test_an_error_is_tried_again_with_fresh_parameters_and_the_same_module_fixture(
    project, options
):
    project.with_baseline(main=10).write("test_evals.py", WITH_FIXTURE + EVALS)
    project.script({"main-009": {"tries": ["error", "error", "pass"]}}, fail=["main-003"])
    outcome = project.gate(*options).expect(0, "2 retried")
    assert "errored" not in outcome.raw.splitlines()[-1]
    assert (outcome.category()["paired"], outcome.category()["broken"]) == (10, 1)
    assert (project.calls.count("main-009 0"), len(project.calls)) == (3, 12)
    assert len((project.outside / "setups.txt").read_text()) <= 1 + (options == XDIST)


@pytest.mark.parametrize("at_once", [1, 4])
def test_a_module_fixture_that_failed_is_called_again(project, at_once):
    fixture = "@pytest.fixture(scope='module', autouse=True)\ndef client(): ask('client')\n"
    project.with_baseline(main=4).write("test_evals.py", f"import pytest\n{EVALS}{fixture}")
    project.script({"client": {"tries": ["error", "pass"]}})
    assert project.gate(f"--evalgate-concurrency={at_once}").expect(0).category()["paired"] == 4
    assert project.calls.count("client 0") == 2


@pytest.mark.parametrize("at_once", [1, 4])
@pytest.mark.parametrize("retrier", RETRIERS)
def test_retests_and_tries_are_counted_rightly_under_every_retry_plugin(project, retrier, at_once):
    project.write("gate.yaml", "defaults: {rule: no_new_failures, retries: 1}")
    project.with_baseline(main=6)
    project.write("test_evals.py", WITH_FIXTURE.partition("@pytest.fixture(autouse")[0] + EVALS)
    project.script({"main-005": {"tries": ["error", "fail", "pass"]}}, error=["main-000"])
    outcome = project.gate(*RETRIERS[retrier], f"--evalgate-concurrency={at_once}").expect(1)
    result = outcome.category()
    assert result["confirmed_broken"] == ["test_answer[main-005]"]
    broken = [call for call in project.calls if call.startswith("main-005")]
    assert broken == [f"main-005 {n}" for n in range(1 + result["retests"]) for _ in range(2)]
    assert project.calls.count("main-000 0") == 2
    assert (project.outside / "setups.txt").read_text() == "+"
    assert "[100%]" in outcome.raw and f"{1 + result['retests']} wrong" in outcome.text


@pytest.mark.parametrize("at_once", [1, 4])
@pytest.mark.parametrize("errors", ["fail", "[Exception]", "[RateLimitError]"])
@pytest.mark.parametrize("retrier", RETRIERS)
def test_an_error_that_the_policy_calls_wrong_is_never_retried(project, retrier, errors, at_once):
    project.with_baseline(main=8).write("gate.yaml", f"defaults: {{errors: {errors}}}")
    project.script({case: {"tries": ["error", "pass"]} for case in ids("main", 8)})
    outcome = project.gate(*RETRIERS[retrier], f"--evalgate-concurrency={at_once}").expect(1)
    assert outcome.category()["broken"] == len(project.calls) == 8
