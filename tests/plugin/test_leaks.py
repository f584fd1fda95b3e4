import pytest

HIDING = """
import os, pytest_evalgate
POPPED = os.environ.pop("POPPED_KEY")
LOADED = os.environ["LOADED_KEY"] = "loaded-0123456789"

@pytest_evalgate.cases(["a"])
def test_it(case, evalgate, monkeypatch):
    monkeypatch.delenv("LOADED_KEY")
    evalgate.record(output=f"{POPPED} {LOADED}")
"""


@pytest.mark.slow
def test_a_secret_stays_masked_after_it_leaves_the_environment(project, monkeypatch):
    monkeypatch.setenv("POPPED_KEY", "popped-0123456789")
    monkeypatch.setenv("LOADED_KEY", "")
    project.write("test_it.py", HIDING)
    project.run("--evalgate-save=run.jsonl").expect(0)
    assert project.stored("run.jsonl")[0].detail.recorded == {"output": "[secret] [secret]"}
