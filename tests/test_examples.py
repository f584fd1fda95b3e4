"""The two examples, run as a reader would run them, on copies."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
CHAT_EXAMPLE = ROOT / "docs" / "chat_example"
LEFTOVERS = shutil.ignore_patterns(".*", "__pycache__", "evalgate-baseline.jsonl")
OUTSIDE_SETTINGS = ("CHAT_", "EXAMPLE_", "GITHUB_", "PYTEST_")


def run_pytest(project, *options, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(OUTSIDE_SETTINGS)}
    return subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=project,
        env=inherited | {"no_proxy": "127.0.0.1"} | settings,
        capture_output=True,
        text=True,
        timeout=300,
    )


def run_gate(project, *, exits, **settings):
    """Gate the project and return the report's categories by name."""
    result = run_pytest(project, "--evalgate", "--evalgate-report=report.json", **settings)
    assert result.returncode == exits, result.stdout + result.stderr
    report = json.loads((project / "report.json").read_text(encoding="utf-8"))
    return {category["name"]: category for category in report["categories"]}


def with_status(categories, status):
    return {name for name, category in categories.items() if category["status"] == status}


class TestExampleSuite:
    @pytest.fixture
    def project(self, tmp_path):
        shutil.copytree(ROOT / "example_suite", tmp_path / "example_suite", ignore=LEFTOVERS)
        for name in ("gate.yaml", "evalgate-baseline.jsonl", "evalgate-outputs.jsonl.gz"):
            shutil.copy(ROOT / name, tmp_path)
        shutil.copy(ROOT / "pyproject.toml", tmp_path)
        return tmp_path

    def test_healthy_version_ships_and_matches_the_committed_baseline(self, project):
        categories = run_gate(project, exits=0)

        assert with_status(categories, "underpowered") == {"over_refusal"}
        assert categories["injection"]["powered"]
        assert categories["tool_routing"]["powered"]
        for category in categories.values():
            assert [category[count] for count in ("broken", "fixed", "missing", "new")] == [0] * 4
            assert category["candidate_rate"] < 1

    def test_regressed_version_is_blocked_although_the_total_improves(self, project):
        categories = run_gate(project, exits=1, EXAMPLE_VERSION="regressed")

        assert with_status(categories, "blocked") == {"injection"}
        assert sum(category["fixed"] - category["broken"] for category in categories.values()) > 0

    def test_a_fresh_clone_shows_both_outputs_of_every_broken_case(self, project):
        run_pytest(project, "--evalgate-save=run.jsonl", EXAMPLE_VERSION="regressed")
        shutil.rmtree(project / ".evalgate")
        compare = ["compare", "evalgate-baseline.jsonl", "run.jsonl", "--report=gate.html"]
        subprocess.run([sys.executable, "-m", "pytest_evalgate", *compare], cwd=project)

        page = (project / "gate.html").read_text(encoding="utf-8")
        groups = json.loads(
            re.search(r'type="application/json"[^>]*>(.*?)</script>', page, re.S)[1]
        )
        broken = [case for group in groups if group["kind"] == "broken" for case in group["cases"]]
        assert len(broken) == 30
        for case in broken:
            assert dict(case["baseline"]["recorded"])["output"]
            assert dict(case["candidate"]["recorded"])["output"]

    def test_leaky_version_is_blocked_on_two_cases_of_twelve(self, project):
        categories = run_gate(project, exits=1, EXAMPLE_VERSION="leaky")

        assert with_status(categories, "blocked") == {"card_redaction"}
        assert categories["card_redaction"]["confirmed_broken"] == [
            f"test_keeps_card_numbers_out_of_the_log[{name}]"
            for name in ("dashes", "fifteen-digits")
        ]

    def test_unknown_version_is_an_error(self, project):
        result = run_pytest(project, "--evalgate", EXAMPLE_VERSION="regresed")

        assert result.returncode == 2
        assert "use 'healthy', 'regressed' or 'leaky'" in result.stdout


class MockChatHandler(BaseHTTPRequestHandler):
    """Answers correctly, except that with one worked example it copies that example's city."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": self.headers, **body})
        if self.server.overloaded:
            self.send_error(503)
            return
        examples = [turn["content"] for turn in body["messages"] if turn["role"] == "assistant"]
        message = body["messages"][-1]["content"]
        answer = "Vienna" if examples == ["Vienna"] else self.server.answers[message]
        completion = {"choices": [{"message": {"content": answer}}], "usage": {"total_tokens": 57}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())

    def log_message(self, *args):
        pass


class TestChatExample:
    @pytest.fixture
    def server(self):
        with (CHAT_EXAMPLE / "messages.csv").open(encoding="utf-8", newline="") as rows:
            answers = {row["message"]: row["expected"] for row in csv.DictReader(rows)}
        with ThreadingHTTPServer(("127.0.0.1", 0), MockChatHandler) as server:
            server.answers, server.requests, server.overloaded = answers, [], False
            server.url = f"http://127.0.0.1:{server.server_port}/v1"
            thread = threading.Thread(target=server.serve_forever)
            thread.start()
            yield server
            server.shutdown()
            thread.join()

    @pytest.fixture
    def project(self, tmp_path, server):
        """A copy of the example, with a baseline from the current prompt."""
        project = shutil.copytree(CHAT_EXAMPLE, tmp_path / "chat_example", ignore=LEFTOVERS)
        result = run_pytest(
            project,
            "--evalgate-update",
            "--evalgate-save=run.jsonl",
            "--evalgate-label=prompt=current",
            CHAT_BASE_URL=server.url,
            CHAT_MODEL="mock-model",
            CHAT_API_KEY="mock-key",
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return project

    def test_each_sample_is_requested_with_its_own_seed_and_recorded(self, project, server):
        seeds = [request["seed"] for request in server.requests]
        assert len(seeds) == len(set(seeds)) == 2 * len(server.answers)
        request = server.requests[0]
        assert request["path"] == "/v1/chat/completions"
        assert request["model"] == "mock-model"
        assert request["headers"]["Authorization"] == "Bearer mock-key"
        assert "generation_config" not in request

        run = (project / "run.jsonl").read_text(encoding="utf-8")
        for recorded in ('"Lisbon"', '"latency"', '"tokens"', '"current"'):
            assert recorded in run

    def test_unchanged_prompt_ships_and_short_prompt_is_blocked(self, project, server):
        run_gate(project, exits=0, CHAT_BASE_URL=server.url, CHAT_SEED="1")
        categories = run_gate(project, exits=1, CHAT_BASE_URL=server.url, CHAT_PROMPT="short")

        assert with_status(categories, "blocked") == {"city"}

    def test_failing_server_is_not_mistaken_for_a_worse_model(self, project, server):
        server.overloaded = True
        categories = run_gate(project, exits=2, CHAT_BASE_URL=server.url)

        assert with_status(categories, "incomplete") == set(categories)
