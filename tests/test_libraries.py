"""The examples in docs/libraries, with the real libraries and nothing sent anywhere."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from socketserver import StreamRequestHandler, TCPServer

import pytest

from pytest_evalgate.runs.stored import read_stored

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[1] / "docs" / "libraries"
CASES = 12
PLUGINS = {"deepeval": ["deepeval"], "langsmith": ["langsmith_plugin"], "pydantic-evals": []}
QUIET = {
    "DO_NOT_TRACK": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "ERROR_REPORTING": "0",
    "LANGSMITH_TEST_TRACKING": "false",
    "LANGSMITH_TRACING": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}
ADDRESSES = ("http_proxy", "https_proxy", "LANGSMITH_ENDPOINT", "CONFIDENT_BASE_URL")


class Listener(StreamRequestHandler):
    def handle(self):
        self.server.requests.append(self.rfile.readline())


@pytest.fixture(scope="module")
def offline():
    """An environment that sends any request to a local server, which must get none."""
    with TCPServer(("127.0.0.1", 0), Listener) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield QUIET | dict.fromkeys(ADDRESSES, f"http://127.0.0.1:{server.server_address[1]}")
        server.shutdown()
    assert server.requests == []


@pytest.fixture(scope="module", params=PLUGINS)
def gate(request, offline, tmp_path_factory):
    """Runs the gate on a copy of one library's example, which has a baseline."""
    library = request.param
    # Importing DeepEval here would start its telemetry before anything has turned that off.
    if not find_spec(library.replace("-", "_")):
        pytest.skip(f"{library} is not installed")
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp(library) / "example")
    plugins = [f"-p{name}" for name in ("evalgate", *PLUGINS[library])]
    environment = offline | {"PATH": os.environ["PATH"], "HOME": str(folder.parent)}

    def run(*options, **settings):
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                *plugins,
                f"--evalgate-policy={library}.yaml",
                *options,
            ],
            cwd=folder,
            env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | settings,
            capture_output=True,
            text=True,
        )
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    def judge(*options, exits, **settings):
        code, output = run(
            "--evalgate-report=r.json", "--evalgate-save=r.jsonl", *options, **settings
        )
        assert code == exits, output
        outcomes = Counter(sample.outcome for sample in read_stored(folder / "r.jsonl"))
        return outcomes, json.loads((folder / "r.json").read_text("utf-8")), output

    code, output = run("--evalgate-update")
    assert code == 0, output
    return judge


def test_an_unchanged_bot_ships_and_its_run_can_be_resumed(gate):
    outcomes, report, _ = gate(exits=0)
    assert outcomes == {"pass": CASES}
    (metric,) = report["metrics"]
    assert (metric["name"], metric["paired"]) == ("prices:helpfulness", CASES)
    assert metric["candidate_mean"] == pytest.approx(0.9)
    assert f"{CASES} of {CASES} samples" in gate("--evalgate-resume", exits=0)[2]


def test_wrong_answers_block_and_their_scores_are_kept(gate):
    outcomes, report, _ = gate(exits=1, BOT="confused")
    assert outcomes == {"fail": CASES}
    (metric,) = report["metrics"]
    assert (metric["status"], metric["change"]) == ("blocked", pytest.approx(-0.8))


@pytest.mark.parametrize("service", ["bot", "judge"])
def test_an_outage_is_neither_a_pass_nor_a_wrong_answer(gate, service):
    outcomes, _, output = gate(exits=2, DOWN=service, IGNORE_DEEPEVAL_ERRORS="1")
    assert outcomes == {"error": CASES}
    assert f"503 from the {service}" in output
