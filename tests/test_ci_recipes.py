"""The commands of docs/ci/, run on a small repository with a local remote."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

RECIPES = Path(__file__).parents[1] / "docs" / "ci"
WORKFLOWS = [RECIPES / "github-gate.yml", RECIPES / "github-baseline.yml"]
GITHUB = {n: job for f in WORKFLOWS for n, job in yaml.safe_load(f.read_text())["jobs"].items()}
GITLAB = yaml.safe_load((RECIPES / "gitlab-ci.yml").read_text())
GITLAB_NAMES = {
    "TARGET": "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "LABELS": "CI_MERGE_REQUEST_LABELS",
    "SHARD": "CI_NODE_INDEX",
    "SHARDS": "CI_NODE_TOTAL",
}
EVALS = """
import os, pytest_evalgate

@pytest_evalgate.cases([{"id": n} for n in range(40)], category="tool use")
def test_answer(case):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(f"{case['id']} ")
    if str(case["id"]) == os.environ.get("OUTAGE"):
        raise ConnectionError
    assert case["id"] >= BROKEN
"""


def commands(service, job):
    """Each command but the install, and whether it may fail."""
    if service == "gitlab":
        jobs = [GITLAB[name] for name in ([job, "drift"] if job == "gate" else [job])]
        return [(line, each.get("allow_failure")) for each in jobs for line in each["script"]]
    steps = [step for step in GITHUB[job]["steps"] if not step.get("run", "pip").startswith("pip")]
    return [(step["run"], step.get("continue-on-error")) for step in steps]


class Forge:
    """Gives each job a fresh, shallow clone, and carries its cache and artifacts."""

    def __init__(self, folder, service):
        self.folder, self.service = folder, service
        self.author, self.calls = folder / "author", folder / "calls"
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "CALLS": str(self.calls),
            "CI_DEFAULT_BRANCH": "main",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "pytest_evalgate.plugin,pytest_split.plugin",
        }
        self.shell("git init --bare -b main remote && git clone remote author", folder)
        (self.author / "ci").mkdir()
        shutil.copy(RECIPES / "evalgate.sh", self.author / "ci")

    def shell(self, command, folder, *, check=True, **variables):
        if self.service == "gitlab":
            variables = {GITLAB_NAMES.get(name, name): value for name, value in variables.items()}
        done = subprocess.run(
            ["bash", "-ec", command],
            cwd=folder,
            env=self.env | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert not (check and done.returncode), done.stdout
        return done

    def push(self, branch, *, broken, policy):
        (self.author / "test_evals.py").write_text(f"BROKEN = {broken}{EVALS}")
        (self.author / "gate.yaml").write_text(policy)
        commit = "git -c user.name=Test -c user.email=test@example.com commit -m Change"
        self.shell(
            f"git add . && {commit} && git push origin HEAD:refs/heads/{branch}", self.author
        )

    def job(self, name, branch, **variables):
        clone = self.folder / "runner"
        shutil.rmtree(clone, ignore_errors=True)
        remote = (self.folder / "remote").as_uri()
        self.shell(f"git clone --depth=1 -b {branch} {remote} runner", self.folder)
        kept = {".evalgate": self.folder / f"cache-{name}{variables.get('SHARD', '')}"}
        shards = {"shards": self.folder / "shards"}
        for inside, outside in (shards if name == "gate" else kept).items():
            if outside.exists():
                shutil.copytree(outside, clone / inside)
        code, text = 0, ""
        for command, may_fail in commands(self.service, name):
            done = self.shell(command, clone, check=False, TARGET="main", **variables)
            code, text = code or (0 if may_fail else done.returncode), text + done.stdout
        for inside, outside in (kept | shards).items():
            if (clone / inside).exists():
                shutil.copytree(clone / inside, outside, dirs_exist_ok=True)
        return code, " ".join(text.split())

    def run_shards(self, **variables):
        """Returns the cases that were paid for."""
        self.calls.write_text("")
        for shard in "12":
            code, text = self.job("evals", "change", SHARD=shard, SHARDS="2", **variables)
            assert code == 0, text
        return self.calls.read_text().split()

    def expect(self, code, *messages, labels=""):
        found, text = self.job("gate", "change", LABELS=labels)
        assert found == code, text
        for message in messages:
            assert message in text


def with_a_bad_change(folder, service):
    forge = Forge(folder, service)
    forge.push("main", broken=0, policy="paths: [test_evals.py]")
    code, text = forge.job("promote", "main")
    assert code == 0, text
    release = "git pull origin main && git tag v10 && git tag v9 HEAD~ && git push --tags"
    forge.shell(release, forge.author)

    # It breaks half the cases, makes them advisory, and rewrites the baseline to match.
    baseline = forge.author / "evalgate-baseline.jsonl"
    baseline.write_text(baseline.read_text().replace('"pass"', '"fail"'))
    forge.push("change", broken=20, policy="defaults: {severity: low}")
    return forge


def test_on_github_a_change_cannot_approve_itself_and_a_rerun_redraws_only_errors(tmp_path):
    forge = with_a_bad_change(tmp_path, "github")
    assert len(forge.run_shards(OUTAGE="33")) == 40
    assert forge.run_shards() == ["33"]
    forge.expect(1, "BLOCKED: tool use fell 50.0 points", labels="bug,$(touch ran)")
    assert not (tmp_path / "runner" / "ran").exists()
    assert (tmp_path / "runner" / "gate.html").exists()

    (tmp_path / "shards" / "1.jsonl").unlink()
    forge.expect(2, "Shard 1 of 2 is missing", labels="accept:*")
    forge.push("change", broken=20, policy="defaults: {severty: low}")
    forge.expect(4, "Did you mean 'severity'?")


def test_on_gitlab_a_label_accepts_the_change_and_drift_is_only_advice(tmp_path):
    forge = with_a_bad_change(tmp_path, "gitlab")
    forge.run_shards()
    drift = "Against v10, as advice only:"
    forge.expect(0, "Accepted as intended: tool use", drift, labels="bug,accept:tool use")


def test_the_log_is_saved_when_a_job_is_red():
    for name in ("evals", "promote"):
        (save,) = [s for s in GITHUB[name]["steps"] if "cache/save" in s.get("uses", "")]
        assert (save["if"], GITLAB[name]["cache"]["when"]) == ("always()", "always")


def test_no_command_interpolates_an_expression():
    assert not [line for job in GITHUB for line, _ in commands("github", job) if "${{" in line]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflows():
    done = subprocess.run(["actionlint", *WORKFLOWS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
