"""Shards, and workers that share no files with the controller."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from projects import ids

pytestmark = pytest.mark.slow

SHARDS = [f"shard-{n}.jsonl" for n in range(1, 5)]
SERVER = """
import execnet.script.socketserver as server
from execnet.gateway_base import get_execmodel
server.execmodel = get_execmodel("thread")
listener = server.bind_and_listen("127.0.0.1:0", server.execmodel)
print("port", listener.getsockname()[1], flush=True)
server.startserver(listener, loop=False)
"""


def save_shard(project, group, *arguments):
    split = ("-p", "pytest-split", "--splits=4", f"--group={group}")
    return project.run(f"--evalgate-save=shard-{group}.jsonl", *split, *arguments)


@pytest.fixture
def suite(project):
    project.write("gate.yaml", "categories:\n  main: {repeats: 2}\n  tone: {severity: low}")
    return project.with_baseline(main=30, tone=10)


@pytest.fixture
def sharded(suite):
    for group in range(1, 5):
        save_shard(suite, group).expect(0)
    return suite


def test_four_shards_give_the_serial_categories_and_can_be_promoted(suite):
    suite.script(fail=ids("main", 12), error=["tone-001"])
    serial = suite.gate().expect(1)
    for group in range(1, 5):
        save_shard(suite, group).expect(0)
    merged = suite.evalgate("compare", suite.baseline, *SHARDS).expect(1)
    assert merged.report["categories"] == serial.report["categories"]
    suite.evalgate("promote", *SHARDS, "--prune").expect(0, "12 changed, 0 added, 0 pruned")


def test_a_missing_shard_cannot_pass_even_if_it_is_all_advisory(sharded):
    sharded.evalgate("compare", sharded.baseline, *SHARDS[:3]).expect(2, "Shard 4 of 4 is missing")
    sharded.evalgate("promote", *SHARDS[:3]).expect(2, "The baseline is unchanged")


def test_a_cut_off_shard_cannot_pass(sharded):
    last = sharded.path / SHARDS[3]
    last.write_text("".join(last.read_text().splitlines(keepends=True)[:-1]))
    sharded.evalgate("compare", sharded.baseline, *SHARDS).expect(2, "shard-4.jsonl was cut off")


def test_a_killed_shard_does_not_leave_its_older_file_to_pass(sharded):
    sharded.script({"main-000": "SIGKILL"})
    sharded.run("--evalgate-save=shard-1.jsonl", subprocess=True)
    sharded.evalgate("compare", sharded.baseline, *SHARDS).expect(2, "shard-1.jsonl was cut off")


def test_a_shard_given_twice_does_not_become_repeats(sharded):
    once = sharded.evalgate("compare", sharded.baseline, *SHARDS).expect(0)
    twice = sharded.evalgate("compare", sharded.baseline, *SHARDS, SHARDS[0]).expect(0)
    assert twice.report["categories"] == once.report["categories"]


def test_two_draws_of_one_shard_are_refused(sharded):
    shutil.copy(sharded.path / SHARDS[0], sharded.path / "first-draw.jsonl")
    sharded.script(fail=["main-000"])
    save_shard(sharded, 1)
    sharded.evalgate("compare", sharded.baseline, *SHARDS, "first-draw.jsonl").expect(
        4, "both hold"
    )


def test_shards_of_different_labels_or_commits_are_refused(sharded):
    save_shard(sharded, 2, "--evalgate-label=model=b")
    sharded.evalgate("compare", sharded.baseline, *SHARDS).expect(4, "differ in their labels")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *identity, *command], check=True, capture_output=True)
    save_shard(sharded, 2)
    sharded.evalgate("compare", sharded.baseline, *SHARDS).expect(4, "differ in their commit")


def test_workers_over_a_loopback_socket_in_other_folders_give_the_serial_categories(suite):
    suite.script(fail=ids("main", 12), error=["tone-001"])
    serial = suite.gate().expect(1)
    transports = []
    with ExitStack() as stack:
        for name in ("one", "two"):
            private = shutil.ignore_patterns(".evalgate", "evalgate-baseline.jsonl", "gate.yaml")
            folder = shutil.copytree(suite.path, suite.outside / name, ignore=private)
            server = subprocess.Popen(
                [sys.executable, "-c", SERVER], cwd=folder, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            port = next(m[1] for line in server.stdout if (m := re.match(r"port (\d+)", line)))
            transports.append(f"--tx=socket=127.0.0.1:{port}//chdir={folder}")
        remote = suite.gate("-p", "xdist", "--dist=load", *transports, subprocess=True).expect(1)
    assert remote.report["categories"] == serial.report["categories"]
    assert not (suite.outside / "one/.evalgate").exists()
