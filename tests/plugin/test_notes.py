"""What a run says about its own pace, and what it keeps to itself."""

import pytest
from projects import EVALS, WAYS

from pytest_evalgate.runner import pace

SECRET = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz"
HINT = "--evalgate-concurrency 16"


@pytest.mark.parametrize(
    ("work", "arguments", "hints"),
    [
        ("time.sleep(0.04)", [], 1),
        ("time.sleep(0.04)", ["--evalgate-concurrency=1"], 0),
        ("time.sleep(0.04)", ["--evalgate-concurrency=2"], 0),
        ("time.sleep(0)", [], 0),
    ],
)
def test_a_slow_serial_run_mentions_concurrency_once(project, monkeypatch, work, arguments, hints):
    monkeypatch.setattr(pace, "_SLOW_SECONDS", 0.2)
    project.suite(main=5)
    project.write("test_evals.py", f"import time\n{EVALS}    {work}")
    assert project.update(*arguments).expect(0).text.count(HINT) == hints


def test_a_run_that_mostly_computes_gets_no_hint(monkeypatch):
    run = pace.Pace()
    for second in range(20):
        monkeypatch.setattr(pace.time, "process_time", lambda now=second: now)
        run.record("test_it[case]", 1.0, "")
    assert run.hints_for_serial_run() == []


def test_an_eval_that_ran_alone_is_named_with_the_cause(project):
    project.suite(main=3)
    project.write(
        "test_evals.py", EVALS.replace("(case, evalgate)", "(case, evalgate, monkeypatch)")
    )
    outcome = project.update("--evalgate-concurrency=4")
    outcome.expect(0, "test_answer ran one sample at a time", "`monkeypatch`")


@pytest.mark.parametrize("way", WAYS)
def test_no_file_of_a_run_holds_a_secret_or_a_piece_of_one(project, monkeypatch, way):
    monkeypatch.setenv("SERVICE_KEY", SECRET)
    project.write(
        "test_leaks.py",
        """
        import os, pytest
        KEY = os.environ["SERVICE_KEY"]

        @pytest.mark.evalgate
        @pytest.mark.parametrize("how", ["cut", "error", "skip", "repr", "answer"])
        def test_leaks(how, evalgate):
            evalgate.record(long="x" * 19_980 + KEY, nested={"key": KEY}, input=KEY)
            if how == "cut":
                pytest.fail("x" * 1_980 + KEY)
            if how == "error":
                raise RuntimeError("x" * 170 + KEY)
            if how == "skip":
                pytest.skip(KEY)
            if how == "answer":
                evalgate.answer(dict, key=KEY)
            assert KEY * 3 == "", "short"

        @pytest.mark.evalgate
        @pytest.mark.parametrize("key", [KEY], ids=["plain"])
        def test_parameter(key):
            assert key == ""
        """,
    )
    label = f"--evalgate-label=url=x?key={SECRET}"
    outcome = project.run("--evalgate-save=run.jsonl", label, *way).expect(0)
    files = [project.path / "run.jsonl", *project.path.glob(".evalgate/*.*")]
    for text in (outcome.raw, *(file.read_text() for file in files)):
        assert SECRET[:12] not in text
        assert SECRET[-12:] not in text
    assert "[secret]" in files[0].read_text()
