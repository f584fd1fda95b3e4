from collections import Counter
from pathlib import Path

import pytest

from pytest_evalgate.errors import InputError
from pytest_evalgate.importers.sources import read_run

OPTIONS = ("--junitxml=r.xml",)
SUITE = """
import pytest

class Throttled(Exception): pass

@pytest.fixture
def leaky():
    yield
    raise OSError("not closed")

@pytest.fixture
def absent():
    raise KeyError("key")

def test_bot(): pass
def test_right(record_property): record_property("category", "tone")
def test_wrong(): assert "ValueError: no" == "yes"
def test_explained(): assert False, "TimeoutError: in the answer"
def test_failed(): pytest.fail("no")
def test_api(): raise Throttled("429")
def test_timeout(): raise TimeoutError
def test_setup(absent): pass
def test_wrong_then_teardown(leaky): assert 0
def test_skipped(): pytest.skip()
"""


def report(folder, cases):
    path = folder / "report.xml"
    path.write_text(f'<testsuite name="suite">{cases}</testsuite>', encoding="utf-8")
    return path


@pytest.fixture(autouse=True)
def no_other_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize("traceback", ["auto", "short", "native"])
@pytest.mark.slow
def test_pytest_tells_errors_from_wrong_answers(pytester, traceback):
    pytester.makepyfile(test_bot=SUITE)
    pytester.runpytest(*OPTIONS, f"--tb={traceback}")
    samples = list(read_run("r.xml"))
    assert {
        s.case.partition("::test_")[2]: (s.outcome, *s.detail.error_types[:1]) for s in samples
    } == {
        "bot": ("pass",),
        "right": ("pass",),
        "wrong": ("fail",),
        "explained": ("fail",),
        "failed": ("fail",),
        "api": ("error", "Throttled"),
        "timeout": ("error", "TimeoutError"),
        "setup": ("error", "KeyError"),
        "wrong_then_teardown": ("fail",),
        "skipped": ("skip",),
    }
    assert [sample.category for sample in samples[:2]] == ["test_bot", "tone"]


@pytest.mark.parametrize(
    ("child", "outcome"),
    [
        ('<failure type="org.opentest4j.AssertionFailedError"/>', "fail"),
        ('<failure type="java.net.SocketException"/>', "error"),
        ('<failure message="Error: expect(received).toBe(expected)"/>', "fail"),
        ('<failure message="Expected: 4"/>', "fail"),
        ('<failure message="Failed: Timeout (&gt;1.0s) from pytest-timeout."/>', "error"),
        ('<flakyFailure type="java.lang.AssertionError"/>', "fail"),
        ('<failure type="org.mockito.exceptions.verification.WantedButNotInvoked"/>', "fail"),
        ('<error type="org.mockito.exceptions.verification.NoInteractionsWanted"/>', "fail"),
        ('<failure type="org.spockframework.runtime.ConditionNotSatisfiedError"/>', "fail"),
        ('<failure type="org.spockframework.mock.TooFewInvocationsError"/>', "fail"),
        ('<failure type="org.spockframework.runtime.ConditionFailedWithExceptionError"/>', "error"),
        ('<failure type="org.scalatest.exceptions.TestFailedException"/>', "fail"),
        ('<failure type="class org.scalatest.exceptions.TestFailedException"/>', "fail"),
        ('<failure type="class java.net.SocketException"/>', "error"),
        ('<failure type="Error" message="429 Rate limit reached"/>', "error"),
        ('<failure>Error: expect(received).toBe("rate limit")</failure>', "fail"),
        ("<failure>Error: no\n    at f (node_modules/openai/error.js:1:1)</failure>", "error"),
        ('<failure message="Failed">--- FAIL: t\npanic: no client</failure>', "error"),
        ("<failure>Error: no\n at f (node_modules/@langchain/core/a.js:1:1)</failure>", "error"),
        ("<failure>Error: no\n at f (node_modules/ai/dist/latest.js:1:1)</failure>", "error"),
        ("<failure>Error: no\n at f (node_modules/@jest/expect/a.js:1:1)</failure>", "fail"),
        ("<failure>Error: no\n at f (node_modules/.pnpm/x/node_modules/chai/a)</failure>", "fail"),
        ("<failure>: Timeout - Async callback was not invoked within 1 ms</failure>", "error"),
        ('<failure type="Error" message="Timeout of 2000ms exceeded."/>', "error"),
        ('<rerunFailure message="wrong"/>', "fail"),
        ("<system-out>FAILED</system-out>", "pass"),
    ],
)
def test_other_runners(tmp_path, child, outcome):
    path = report(tmp_path, f'<testcase name="t">{child}</testcase>')
    assert list(read_run(path).outcomes) == [outcome]


def test_no_parameter_reaches_the_baseline(cli, tmp_path):
    names = ["t[hunter2]", r"t[\u4f60\u597d]", "t[say hunter3]", "answers hunter4"]
    cases = (f'<testcase classname="{n if " h" in n else "m"}" name="{n}"/>' for n in names)
    path = report(tmp_path, "".join(cases))
    assert cli("promote", path).code == 0
    baseline = Path("evalgate-baseline.jsonl").read_text()
    assert "hunter" not in baseline and "4f60" not in baseline
    done = cli("compare", "evalgate-baseline.jsonl", path, "--report", "report.json")
    assert sum(category["paired"] for category in done.report["categories"]) == 4


@pytest.mark.parametrize(
    "second", ["import absent_module", "def test_b(): raise KeyboardInterrupt"]
)
@pytest.mark.slow
def test_a_run_that_broke_off_has_a_problem(pytester, second):
    pytester.makepyfile(test_a="def test_a(): pass", test_b=second)
    pytester.runpytest(*OPTIONS, "--continue-on-collection-errors", no_reraise_ctrlc=True)
    assert "is not whole" in read_run("r.xml").end.problems[0]


@pytest.mark.slow
def test_the_gates_own_report_is_refused(pytester):
    pytester.makepyfile("import pytest\n@pytest.mark.evalgate\ndef test_a(): assert 0")
    pytester.runpytest(*OPTIONS, "-p", "evalgate", "--evalgate-save=run.jsonl")
    with pytest.raises(InputError, match="--evalgate-save"):
        read_run("r.xml")


REFUSED = {
    "document type": '<!DOCTYPE t [<!ENTITY a "aa">]><testsuite>&a;</testsuite>',
    "nested deeper": "<testsuite>" * 101,
    "not valid XML": '<testsuite><testcase name="t"/>',
    "not a JUnit report": "<html/>",
    "no test cases": "<testsuites/>",
    "'t' occurs twice": '<testsuite><testcase name="t"/><testcase name="t"/></testsuite>',
    "by position": '<testsuites name="promptfoo"/>',
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(tmp_path, message):
    (tmp_path / "r").write_text(REFUSED[message])
    with pytest.raises(InputError, match=message):
        read_run(tmp_path / "r")


def test_jest_puts_the_exception_in_the_text():
    """The fixture is trimmed from the report of Jest 30 and jest-junit 17."""
    run = read_run(Path(__file__).parent / "fixtures" / "jest.xml")
    outcomes = {sample.case.rpartition("::geo ")[2]: sample.outcome for sample in run}
    assert {case for case, outcome in outcomes.items() if outcome == "error"} == {
        "named outage",
        "unnamed outage",
        "type error",
        "timeout",
    }
    assert Counter(outcomes.values()) == {"pass": 1, "fail": 6, "error": 4, "skip": 1}


def test_jests_todo_is_no_pass(tmp_path):
    def outcomes(*times):
        cases = (
            f'<testcase classname="t{n}" name="t{n}" time="{t}"/>' for n, t in enumerate(times)
        )
        (tmp_path / "r.xml").write_text(f'<testsuite tests="1">{"".join(cases)}</testsuite>')
        return list(read_run(tmp_path / "r.xml").outcomes)

    assert (outcomes("0"), outcomes("0", "0.4")) == (["pass"], ["skip", "pass"])
    assert outcomes("0", "0", "0.4") == ["skip", "skip", "pass"]


def go_report(folder, *names):
    """A name that ends with ! failed."""
    failure = '<failure message="Failed" type=""/>'
    cases = (
        f'<testcase classname="bot" name="{name.rstrip("!")}">{failure * ("!" in name)}</testcase>'
        for name in names
    )
    return read_run(report(folder, "".join(cases)))


def test_gos_parent_tests_are_no_cases(tmp_path):
    run = go_report(tmp_path, "TestA/b/wrong!", "TestA/b!", "TestA!", "TestA/right", "TestAlone")
    assert run.keys == ["bot::TestA/b/wrong", "bot::TestA/right", "bot::TestAlone"]
    assert not run.end.problems


@pytest.mark.parametrize("failed", ["TestMain!", "TestA!"])
def test_a_failure_around_gos_tests_spoils_the_run(tmp_path, failed):
    run = go_report(tmp_path, failed, "TestA/right")
    assert (run.keys, "is not whole" in run.end.problems[0]) == (["bot::TestA/right"], True)


def test_a_property_that_is_a_number_is_a_metric(tmp_path):
    properties = '<property name="ndcg" value="0.5"/><property name="cluster" value="3"/>'
    run = read_run(
        report(tmp_path, f'<testcase name="t"><properties>{properties}</properties></testcase>')
    )
    assert run.details[0].recorded == {"ndcg": 0.5}


@pytest.mark.parametrize(
    "name",
    [
        "initializationError",
        "[build failed]",
        " Test execution failure: could be caused by test hooks like 'afterAll'.",
        "bot &quot;before all&quot; hook for &quot;greets&quot;",
    ],
)
def test_a_failure_outside_the_tests_is_no_wrong_answer(tmp_path, name):
    cases = f'<testcase name="t"/><testcase name="{name}"><failure message="x"/></testcase>'
    run = read_run(report(tmp_path, cases))
    assert (run.keys, "failed outside its tests" in run.end.problems[0]) == (["t"], True)


def test_a_go_failure_keeps_its_own_words(tmp_path):
    case = '<testcase name="TestA"><failure message="Failed">a_test.go:9: 429</failure></testcase>'
    assert read_run(report(tmp_path, case)).details[0].message == "a_test.go:9: 429"


def test_gradles_parameters_without_their_method_get_advice(tmp_path):
    with pytest.raises(InputError, match="displayName"):
        read_run(report(tmp_path, '<testcase classname="Bot" name="[1] hi"/>' * 2))
