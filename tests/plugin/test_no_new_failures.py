import pytest
from projects import XDIST, ids

pytestmark = pytest.mark.slow

KNOWN, FLAKY, STRAY = "main-010", "main-011", "main-012"
LEAKS = ["main-003", "main-021", "main-038"]
NOISE = {KNOWN: "fail", FLAKY: "fail", STRAY: ["fail", "pass"]}


@pytest.fixture
def suite(project):
    project.write("gate.yaml", "categories: {main: {rule: no_new_failures}}\n")
    project.suite(main=40)
    project.script({KNOWN: "fail", FLAKY: ["pass", "fail", "pass", "pass", "fail"]})
    return project.with_baseline()


def named(outcome):
    return [key[-9:-1] for key in outcome.category()["confirmed_broken"]]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param((), id="serial"),
        pytest.param(XDIST, id="xdist"),
        pytest.param(("--evalgate-concurrency=8",), id="concurrent"),
        pytest.param(("--evalgate-early-stop",), id="early-stop"),
        pytest.param(("-p", "rerunfailures", "--reruns=2"), id="reruns"),
        pytest.param(("-p", "pytest-retry", "--retries=2"), id="retries"),
    ],
)
def test_three_leaks_in_forty_block_and_noise_does_not(suite, options):
    suite.script(NOISE)
    assert suite.gate(*options).expect(0).category()["retests"] == 1
    assert len(suite.calls) == 41
    suite.script(NOISE, fail=LEAKS)
    outcome = suite.gate(*options).expect(1)
    assert named(outcome) == LEAKS
    assert len(set(suite.calls)) == len(suite.calls) == outcome.report["samples_run"]
    assert outcome.category()["retests"] == len(suite.calls) - 40


@pytest.mark.parametrize("leaks", [[], LEAKS])
def test_each_shard_retests_its_own_cases(suite, leaks):
    suite.script(NOISE, fail=leaks)
    for group in (1, 2):
        split = ("-p", "pytest-split", "--splits=2", f"--group={group}")
        suite.run(*split, f"--evalgate-save=shard{group}.jsonl").expect(0)
    outcome = suite.evalgate("compare", suite.baseline, "shard1.jsonl", "shard2.jsonl")
    assert named(outcome.expect(1 if leaks else 0)) == leaks


def test_resuming_keeps_the_retests_so_far(suite):
    suite.script({LEAKS[0]: ["fail"] * 3 + ["interrupt"]})
    assert suite.gate().code != 0
    suite.script(fail=LEAKS[:1])
    assert named(suite.gate("--evalgate-resume").expect(1)) == LEAKS[:1]
    assert suite.calls[0] == f"{LEAKS[0]} 3"


def test_a_retest_that_errors_once_is_tried_again(suite):
    suite.script({STRAY: ["fail", {"tries": ["error", "pass"]}]})
    assert suite.gate().expect(0).category()["retests"] == 1


def test_a_few_confirmations_are_enough_when_every_case_breaks(suite):
    suite.script(fail=ids("main", 40))
    assert named(suite.gate("--evalgate-concurrency=16").expect(1))
    assert len(suite.calls) <= 50


def test_a_baseline_with_too_few_repeats_is_refused_before_the_first_call(project):
    project.with_baseline(main=10).write("gate.yaml", "defaults: {rule: no_new_failures}\n")
    project.gate().expect(4, "pytest --evalgate-update")
    assert project.calls == []
    project.with_baseline().gate().expect(0)
