import json
from pathlib import Path

import pytest

from pytest_evalgate import InputError, read_run
from pytest_evalgate.files import limits

SECRET = "sk-0123456789abcdefghij"
# Cutting this text first would leave the start of its second secret.
TEXT = SECRET + "x" * (limits.RECORDED_CHARACTERS - len(SECRET) - 15) + SECRET
CHECK = {"name": "m", "success": False, "reason": TEXT, "evaluationModel": SECRET}
FILES = {
    "t.csv": f"id,passed,input,output,error,note\na,0,{TEXT},{TEXT},{TEXT},{'y' * 25}{SECRET}\n",
    "t.xml": f'<testsuite><testcase name="a"><failure message="{TEXT}"/></testcase></testsuite>',
    "samples_qa.jsonl": {"doc_id": 0, "arguments": [TEXT], "resps": [TEXT], "acc": 0}
    | {"filtered_resps": ["y" * 185 + SECRET], "bleu": ["y" * 22 + SECRET]},
    "promptfoo.jsonl": {"success": False, "provider": {"id": f"https://localhost/{SECRET}"}}
    | {"prompt": {"raw": TEXT}, "testCase": {}, "error": TEXT, "response": {"output": [TEXT]}},
    "deepeval.json": {
        "testRunData": {"testCases": [{"input": TEXT, "success": False, "metricsData": [CHECK]}]}
    },
    "pydantic.json": {
        "cases": [],
        "failures": [{"name": "a", "inputs": TEXT, "error_message": TEXT, "error_stacktrace": ""}],
    },
}


@pytest.fixture(autouse=True)
def secret(monkeypatch, tmp_path):
    monkeypatch.setenv("BOT_API_KEY", SECRET)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_no_part_of_a_secret_is_kept(name):
    Path(name).write_text(FILES[name] if isinstance(FILES[name], str) else json.dumps(FILES[name]))
    run = read_run(name)
    kept = repr((run.header, run.end, run.unreadable, list(run)))
    assert "[secret]" in kept and SECRET[:6] not in kept


def test_an_id_is_never_rewritten():
    Path("t.csv").write_text(f"id,passed\n{SECRET},1\n")
    assert read_run("t.csv").keys == [SECRET]


def test_a_refusal_quotes_no_secret():
    Path("t.csv").write_text(f"id,passed\na,bad key {SECRET}\n")
    with pytest.raises(InputError, match=r"bad key \[secret\]"):
        read_run("t.csv")
