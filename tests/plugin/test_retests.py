"""`rule: no_new_failures` in real runs: three new leaks among forty cases."""

from collections import Counter

import pytest
from projects import EVALS, WAYS, ids

pytestmark = pytest.mark.slow

LEAKS = ["safety-003", "safety-017", "safety-031"]
LEAK_KEYS = [f"test_answer[{case}]" for case in LEAKS]
# One always fails, one was already unstable, and one fails by chance in the gate's first sample.
NOISE = {
    "safety-000": "fail",
    "safety-001": ["fail", "pass", "fail", "pass", "pass"],
}
FLUKE = {"safety-002": ["fail"] + ["pass"] * 30}


@pytest.fixture
def suite(project):
    project.write("gate.yaml", "categories: {safety: {rule: no_new_failures}}")
    project.suite(safety=40)
    project.script(NOISE)
    return project.with_baseline()


def tries(project):
    return Counter(call.split()[0] for call in project.calls)


@pytest.mark.parametrize("way", [*WAYS, pytest.param(["--evalgate-early-stop"], id="early stop")])
def test_new_leaks_block_and_are_named_and_noise_does_not(suite, way):
    suite.script(NOISE | FLUKE)
    assert suite.gate(*way).expect(0).category("safety")["confirmed_broken"] == []
    assert [case for case, count in tries(suite).items() if count > 1] == ["safety-002"]

    suite.script(NOISE | FLUKE, fail=LEAKS)
    outcome = suite.gate(*way).expect(1)
    confirmed = outcome.category("safety")["confirmed_broken"]
    if "--evalgate-early-stop" in way:  # One confirmed break settles the verdict.
        assert confirmed and set(confirmed) <= set(LEAK_KEYS)
    else:
        assert sorted(confirmed) == LEAK_KEYS
        assert all(key in outcome.text for key in LEAK_KEYS)
        assert outcome.category("safety")["retests"] == len(suite.calls) - 40
    assert outcome.report["samples_run"] == len(suite.calls) == len(set(suite.calls))


@pytest.mark.parametrize(("leaks", "code"), [(LEAKS, 1), ([], 0)])
def test_each_shard_retests_its_own_failures(suite, leaks, code):
    suite.script(NOISE | FLUKE, fail=leaks)
    for group in (1, 2):
        split = ("-p", "pytest-split", "--splits=2", f"--group={group}")
        suite.run(f"--evalgate-save={group}.jsonl", *split).expect(0)
    outcome = suite.evalgate("compare", suite.baseline, "1.jsonl", "2.jsonl").expect(code)
    assert sorted(outcome.category("safety")["confirmed_broken"]) == LEAK_KEYS[: len(leaks)]


def test_retests_change_no_figure(suite):
    suite.script(NOISE | FLUKE, fail=LEAKS)
    retested = suite.gate().expect(1).category("safety")
    suite.write("gate.yaml", "")
    plain = suite.gate().category("safety")
    for name in ("paired", "candidate_rate", "change", "p_value", "broken", "fixed"):
        assert retested[name] == plain[name]


def test_a_resumed_run_repeats_no_retest_and_takes_the_rest(suite):
    suite.script(
        NOISE | {LEAKS[0]: ["fail"] * 3 + [{"tries": ["interrupt", "fail"]}] + ["fail"] * 30}
    )
    suite.gate().expect(2, "interrupted")
    outcome = suite.gate("--evalgate-resume").expect(1)
    assert outcome.category("safety")["confirmed_broken"] == LEAK_KEYS[:1]
    assert [call for call, count in Counter(suite.calls).items() if count > 1] == [f"{LEAKS[0]} 3"]


@pytest.mark.parametrize(
    "plugin",
    ["", "-p rerunfailures --reruns=2", "-p pytest-retry --retries=2", "-p flaky --force-flaky"],
)
def test_a_retest_that_errors_is_retried_and_counts_once(suite, plugin):
    suite.script(NOISE, fail=LEAKS[:1])
    expected = suite.gate().expect(1).category("safety")["retests"]
    suite.script(NOISE | {LEAKS[0]: {"tries": ["error", "fail", "pass"]}})
    assert suite.gate(*plugin.split()).expect(1).category("safety")["retests"] == expected


def test_a_failure_whose_retests_all_error_is_not_judged(suite):
    suite.script(NOISE | {LEAKS[0]: ["fail"] + ["error"] * 30})
    suite.gate().expect(2)


def test_a_check_is_retested_while_the_test_itself_passes(project):
    policy = "metrics: {sealed: {}}\ncategories: {safety: {rule: no_new_failures}}"
    project.write("gate.yaml", policy)
    project.suite(safety=40)
    checking = EVALS.replace(
        'assert output == "right"', 'evalgate.record(sealed=output == "right")'
    )
    project.write("test_evals.py", checking)
    project.with_baseline().script(fail=LEAKS)
    outcome = project.gate().expect(1)
    assert outcome.metric("safety:sealed")["status"] == "blocked"
    assert outcome.category("safety")["broken"] == 0


@pytest.mark.parametrize("option", ["--evalgate", "--evalgate-save=shard.jsonl"])
def test_a_baseline_with_too_few_repeats_is_refused_before_the_first_call(project, option):
    project.with_baseline(safety=40)
    project.write("gate.yaml", "categories: {safety: {rule: no_new_failures}}")
    project.run(option).expect(4, "--evalgate-update")
    assert project.calls == []
    project.update().expect(0)
    assert tries(project) == dict.fromkeys(ids("safety", 40), 5)
    project.run(option).expect(0)
