"""Everything in format_1/ was written by release 0.1.0, from the suite in evals.py.txt."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from pytest_evalgate import read_run

FROZEN = Path(__file__).with_name("format_1")
RUNS = [FROZEN / "evalgate-baseline.jsonl", FROZEN / "saved.jsonl", *FROZEN.glob("log/*.jsonl")]


@pytest.fixture
def project(cli):
    shutil.copytree(FROZEN, ".", dirs_exist_ok=True)
    Path("log").rename(".evalgate")
    Path("evals.py.txt").rename("test_evals.py")
    Path("report.json").rename("released.json")


@pytest.mark.parametrize("path", RUNS, ids=lambda path: path.name)
def test_a_run_opens_whole(path):
    run = read_run(path)
    records = [json.loads(msgspec.json.encode(record)) for record in (run.header, *run, run.end)]
    assert records == list(map(json.loads, path.read_text("utf-8").splitlines()))


def test_a_saved_run_gives_the_released_figures(project, cli):
    Path("gate.yaml").write_text("overall: off")
    done = cli("compare", "evalgate-baseline.jsonl", "saved.jsonl", "--report=report.json")
    released = json.loads(Path("released.json").read_text("utf-8"))
    assert done.code == released["exit_code"] == 1
    assert done.report.keys() >= released.keys()
    for now, then in zip(done.report["categories"], released["categories"], strict=True):
        for field in ("name", "status", "paired", "missing", "broken_cases", "recorded"):
            assert now[field] == then[field]
        for field in ("change", "interval", "p_adjusted", "detectable_drop"):
            assert now[field] == pytest.approx(then[field])


def test_the_log_is_listed_and_promoted_and_the_ledger_remembered(project, cli):
    assert cli("runs", "--report=report.json").report["runs"][0]["state"] == "finished"
    holdout, _, update = sorted((path.stem for path in FROZEN.glob("log/*.jsonl")), key=_time)[::-1]
    done = cli("compare", "evalgate-baseline.jsonl", holdout, "--holdout", "--report=report.json")
    assert (done.code, done.report["holdout_spent"]) == (0, True)
    assert cli("promote", update, "--baseline=new.jsonl").code == 0
    assert list(read_run("new.jsonl")) == list(read_run("evalgate-baseline.jsonl"))


def _time(run_id):
    return read_run(FROZEN / "log" / f"{run_id}.jsonl").header.time


@pytest.mark.slow
def test_the_baseline_still_pairs_with_its_suite(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = ["-p", "evalgate", "--evalgate-resume", "--evalgate-report=report.json"]
    assert subprocess.run([sys.executable, "-m", "pytest", *options]).returncode == 0
    total = json.loads(Path("report.json").read_text("utf-8"))["total"]
    assert [total[count] for count in ("paired", "missing", "new", "broken")] == [22, 0, 0, 0]
