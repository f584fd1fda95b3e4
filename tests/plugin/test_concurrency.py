"""Many calls at once. Calls meet at barriers here, so no test depends on how long one takes."""

import heapq
import json
import sys
from fractions import Fraction
from xml.etree import ElementTree

import pytest
from projects import EVALS, XDIST, ids
from support import outcomes, run_of

from pytest_evalgate.cli import main
from pytest_evalgate.gate.decide import decide
from pytest_evalgate.gate.scope import Scope
from pytest_evalgate.policy.model import Policy, Settings
from pytest_evalgate.sampling.sampler import Sampler

# Every call goes through `call` or `acall`, which log its start and end and can wait for others.
PROBE = """
import asyncio, os, pathlib, threading, time

LOG = pathlib.Path(os.environ["OUTSIDE"], "events.txt")
started = []

def log(*words):
    with LOG.open("a") as file:
        file.write(" ".join(map(str, words)) + "\\n")

def _waits(name, until):
    log("start", name)
    started.append(name)
    deadline = time.monotonic() + 10
    try:
        while len(started) < until:
            if time.monotonic() > deadline:
                raise TimeoutError(f"only {len(started)} calls started")
            yield 0.002
        yield 0.01
    finally:
        log("end", name)

def call(name, until=0):
    for seconds in _waits(name, until):
        time.sleep(seconds)

async def acall(name, until=0):
    for seconds in _waits(name, until):
        await asyncio.sleep(seconds)
"""
HEAD = """
import asyncio, os, sys, threading, time, unittest, pytest, pytest_evalgate
from unittest import mock
from probe import acall, call, log
def cases(count):
    return pytest_evalgate.cases([{"id": f"c{n}", "n": n} for n in range(count)], category="main")
"""
ASYNCIO = (
    "-p",
    "asyncio",
    "--asyncio-mode=auto",
    "-o",
    "asyncio_default_fixture_loop_scope=session",
)
ANYIO = ("-p", "anyio", "-o", "anyio_mode=auto")


class Flight:
    def __init__(self, project):
        self.project = project
        project.write("probe.py", PROBE)
        project.write("gate.yaml", "defaults: {retries: 0}")

    def module(self, source, name="test_it"):
        self.project.write(f"{name}.py", HEAD + source)
        return self

    def run(self, at_once, *options, code=0, **how):
        options = ("--evalgate-save=run.jsonl", f"--evalgate-concurrency={at_once}", *options)
        return self.project.run(*options, **how).expect(code)

    @property
    def samples(self):
        return {sample.case: sample for sample in self.project.stored("run.jsonl")}

    def assert_all_pass(self, count):
        samples = self.project.stored("run.jsonl")
        assert [(s.case, s.detail.message) for s in samples if s.outcome != "pass"] == []
        assert len(samples) == count

    @property
    def events(self):
        lines = (self.project.outside / "events.txt").read_text().splitlines()
        return [tuple(line.split(" ", 1)) for line in lines]

    def logged(self, kind):
        return [name for event, name in self.events if event == kind]

    def company(self):
        """For each call, the most calls that were in flight during it."""
        flying, most = set(), {}
        for event, name in self.events:
            if event == "start":
                flying.add(name)
                most |= {other: max(most.get(other, 0), len(flying)) for other in flying}
            elif event == "end":
                flying.remove(name)
        return most


@pytest.fixture
def flight(project):
    return Flight(project)


@pytest.mark.parametrize("plugin", [ASYNCIO, ANYIO], ids=["asyncio", "anyio"])
def test_the_limit_is_reached_and_never_exceeded_and_no_sample_is_called_twice(flight, plugin):
    source = """
@cases(6)
def test_sync_{0}(case, evalgate): call(f"s{0}{{case['n']}}#{{evalgate.sample}}", until=16)
@cases(6)
async def test_async_{0}(case, evalgate): await acall(f"a{0}{{case['n']}}#{{evalgate.sample}}", 16)
"""
    for name in "ab":
        flight.module(source.format(name), f"test_{name}")
    flight.run(16, "--evalgate-repeat=2", *plugin)
    flight.assert_all_pass(48)
    assert max(flight.company().values()) == 16
    assert len(set(flight.logged("start"))) == len(flight.logged("start")) == 48


def test_one_slow_call_holds_up_nothing_and_progress_keeps_moving(flight):
    flight.module("@cases(12)\ndef test_it(case): call(case['id'], 12 if case['n'] == 0 else 0)")
    lines = [line for line in flight.run(2, "-v").raw.splitlines() if "PASSED" in line]
    flight.assert_all_pass(12)
    assert "[c1]" in lines[0] and "100%" in lines[-1]
    assert flight.samples["test_it[c0]"].detail.duration > 10 * 0.01


@pytest.mark.parametrize("plugin", [ASYNCIO, ANYIO], ids=["asyncio", "anyio"])
def test_async_fixtures_of_every_scope_share_the_evals_loop(flight, plugin):
    fixture = """
@pytest.fixture(scope="{0}")
async def of_{0}():
    log("open", "{0}")
    yield asyncio.get_running_loop()
    await asyncio.sleep(0)
    log("close", "{0}")
"""
    backend = "@pytest.fixture(scope='session')\ndef anyio_backend(): return 'asyncio'\n"
    scopes = ("session", "module", "function")
    flight.module(backend + "".join(map(fixture.format, scopes)), "conftest")
    source = """
@cases(3)
async def test_{0}(case, of_session, of_module, of_function):
    await acall("{0}" + case["id"], until=6)
    assert asyncio.get_running_loop() is of_session is of_module is of_function
"""
    ordinary = """
@cases(1)
async def test_alone(case, monkeypatch, of_session): assert asyncio.get_running_loop() is of_session
async def test_ordinary(of_session): assert asyncio.get_running_loop() is of_session
"""
    flight.module(source.format("a"), "test_a").module(source.format("b") + ordinary, "test_b")
    flight.run(8, *plugin)
    flight.assert_all_pass(7)
    expected = ["function"] * 6 + ["module"] * 2 + ["session"]
    assert sorted(flight.logged("open")) == sorted(flight.logged("close")) == expected


@pytest.mark.parametrize("scope", ["module", "session"])
def test_an_ordinary_test_stays_on_the_loop_that_it_shares_with_evals(flight, scope):
    flight.module(f"""
pytestmark = pytest.mark.asyncio(loop_scope="{scope}")
loops = set()
async def use_client():
    loops.add(asyncio.get_running_loop())
    assert len(loops) == 1
async def test_before(): await use_client()
@cases(2)
async def test_it(case): await use_client(); await acall(case["id"], until=2)
async def test_after(): await use_client()
""").run(4, *ASYNCIO)
    flight.assert_all_pass(2)


def test_an_old_pytest_asyncio_keeps_its_own_loops(flight):
    flight.module("""
@pytest.fixture(scope="module")
async def loop(): return asyncio.get_running_loop()
@pytest.mark.asyncio(loop_scope="session")
@cases(2)
async def test_it(case, loop): assert loop is asyncio.get_running_loop()
""")
    flight.project.write(
        "conftest.py",
        """
import pytest, pytest_asyncio.plugin
patch = pytest.MonkeyPatch()
def pytest_collection_finish(): patch.delattr(pytest_asyncio.plugin, "_function_scoped_runner")
def pytest_unconfigure(): patch.undo()
""",
    )
    assert "pytest-asyncio before 1.1" in flight.run(2, *ASYNCIO).text
    flight.assert_all_pass(2)


def test_each_sample_has_its_own_fixtures_values_and_output(flight):
    flight.module("""
class Client:
    closed = False
    def close(self):
        self.closed = True
        log("close", id(self))
@pytest.fixture
def client(case, evalgate):
    made = Client()
    made.owner = case["id"]
    yield made
    made.close()
    evalgate.record(cost=case["n"])
@cases(6)
def test_it(case, client, tmp_path, evalgate):
    (tmp_path / case["id"]).touch()
    print("before", case["id"])
    call(case["id"], until=6)
    print("after", case["id"])
    evalgate.record(output=client.owner)
    assert not client.closed and os.listdir(tmp_path) == [case["id"]]
""")
    outcome = flight.run(6, "--junitxml=out.xml", "-o", "junit_logging=system-out")
    flight.assert_all_pass(6)
    assert len(flight.logged("close")) == 6 and "before c" not in outcome.text
    for n in range(6):
        assert flight.samples[f"test_it[c{n}]"].detail.recorded == {"output": f"c{n}", "cost": n}
        case = ElementTree.parse(flight.project.path / "out.xml").find(
            f".//*[@name='test_it[c{n}]']"
        )
        assert case.find("system-out").text.split()[-4:] == ["before", f"c{n}", "after", f"c{n}"]


FIXTURE = (
    "STATE = {{}}\n@pytest.fixture\ndef setting():\n    {}\n@cases(2)\ndef test_x(case, setting):"
)
ALONE = {
    "`monkeypatch`": "@cases(2)\ndef test_x(case, monkeypatch):",
    "`capsys`": "@cases(2)\ndef test_x(case, capsys):",
    "`caplog`": "@cases(2)\ndef test_x(case, caplog):",
    "`setting`": FIXTURE.format("STATE.clear()"),
    "`place`": "ONE = threading.Lock()\n@pytest.fixture\ndef place():\n    with ONE: yield\n"
    "@cases(2)\ndef test_x(case, place):",
    "`sys.model`": "@cases(2)\ndef test_x(case):\n    sys.model = case['id']; del sys.model",
    "`sqlite3.Connection": "import sqlite3\nDB = sqlite3.connect(':memory:')\n"
    "@cases(2)\ndef test_x(case):\n    DB.execute('select 1')",
    "run_until_complete`": "@cases(2)\ndef test_x(case):\n"
    "    if case['n'] < 0: case['loop'].run_until_complete(acall('never'))",
    "`monkeypatch`, which `key` uses": "@pytest.fixture\ndef key(monkeypatch): pass\n"
    "@cases(2)\ndef test_x(case, key):",
    "`filterwarnings`": "@pytest.mark.filterwarnings('error')\n@cases(2)\ndef test_x(case):",
    "mock.patch`": "@cases(2)\n@mock.patch('os.getlogin', str)\ndef test_x(case):",
}


@pytest.mark.parametrize("cause", ALONE)
def test_an_eval_that_needs_the_process_runs_alone_and_the_report_says_why(flight, cause):
    flight.module(f"""
@cases(3)
def test_before(case): call("before" + case["id"], until=3)
{ALONE[cause]}
    call("alone" + case["id"])
@cases(3)
def test_between(case): call("between" + case["id"], until=8)
def test_ordinary():
    assert threading.current_thread() is threading.main_thread()
    call("ordinary")
@cases(3)
def test_after(case): call("after" + case["id"], until=12)
""")
    assert cause in flight.run(8).text
    flight.assert_all_pass(11)
    alone = {name for name, most in flight.company().items() if most == 1}
    assert alone == {"alonec0", "alonec1", "ordinary"}


@pytest.mark.parametrize(("body", "most"), [("self.seen = []", 3), ("self.seen.clear()", 1)])
def test_setup_method_stops_the_overlap_only_if_it_changes_something_shared(flight, body, most):
    flight.module(f"""
class TestIt:
    seen = []
    def setup_method(self): {body}
    @cases(3)
    def test_it(self, case):
        self.seen.append(case["id"])
        call(case["id"], until={most})
        assert self.seen == [case["id"]]
""").run(3)
    flight.assert_all_pass(3)
    assert max(flight.company().values()) == most


def test_a_hook_around_the_call_keeps_its_meaning(flight):
    hook = """
@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with mock.patch.dict(os.environ, CURRENT=item.name):
        return (yield)
"""
    source = "@cases(3)\ndef test_it(case): assert case['id'] in os.environ['CURRENT']"
    assert "`conftest`" in flight.module(hook, "conftest").module(source).run(4).text
    flight.assert_all_pass(3)


@pytest.mark.parametrize(
    ("body", "most"),
    [("os.environ['CASE'] = item.name", 1), ("if 'slow' in item.keywords: pytest.skip()", 3)],
)
def test_a_setup_hook_stops_the_overlap_only_if_it_changes_something(flight, body, most):
    hook = f"import os, pytest\ndef pytest_runtest_setup(item):\n    {body}"
    flight.project.write("conftest.py", hook)
    outcome = flight.module(f"@cases(3)\ndef test_it(case): call(case['id'], {most})").run(3)
    assert max(flight.company().values()) == most
    assert ("a hook around each test in `conftest`" in outcome.text) == (most == 1)


def test_a_hook_in_another_folder_slows_nothing_here(flight):
    flight.module("def pytest_runtest_call(): pass", "hooked/conftest")
    flight.module("@cases(1)\ndef test_hooked(case): pass", "hooked/test_hooked")
    flight.module("@cases(3)\ndef test_it(case): call(case['id'], until=3)", "free/test_it").run(4)
    flight.assert_all_pass(4)


@pytest.mark.slow
def test_calls_overlap_with_every_installed_plugin_loaded(flight, monkeypatch):
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    flight.module("@cases(6)\ndef test_it(case): call(case['id'], until=6)")
    flight.run(6, "-p", "no:pytest-retry", "--timeout=60", "--reruns=1", subprocess=True)
    flight.assert_all_pass(6)


@pytest.mark.parametrize("scope", ["module", "session"])
def test_a_wider_fixture_that_changes_the_process_reaches_no_earlier_eval(flight, scope):
    source = """
@cases(3)
def test_{0}(case, {1}):
    call("{0}" + case["id"], until={2})
    assert os.environ.get("MODEL_OF_B") == {3!r}
"""
    fixture = f"""
@pytest.fixture(scope="{scope}")
def model():
    os.environ["MODEL_OF_B"] = "b"
    yield
    del os.environ["MODEL_OF_B"]
"""
    flight.module(source.format("a", "", 3, None), "test_a")
    flight.module(fixture + source.format("b", "model", 6, "b"), "test_b")
    flight.module(source.format("c", "", 9, "b" if scope == "session" else None), "test_c")
    flight.run(16)
    flight.assert_all_pass(9)


def test_an_ordinary_modules_fixture_slows_nothing_once_it_has_ended(flight):
    fixture = "@pytest.fixture(scope='module')\ndef seeded(): __import__('random').seed(0)\n"
    flight.module(fixture + "def test_ordinary(seeded): pass", "test_a")
    flight.module("@cases(3)\ndef test_it(case): call(case['id'], until=3)", "test_b").run(4)
    flight.assert_all_pass(3)


def test_a_parametrized_wider_fixture_stays_open_for_its_calls(flight):
    flight.module("""
@pytest.fixture(scope="module", params=["small", "large"])
def model(request):
    state = {"open": True, "name": request.param}
    yield state
    state["open"] = False
@cases(3)
def test_it(case, model):
    call(model["name"] + case["id"], until=3)
    assert model["open"]
""").run(16)
    flight.assert_all_pass(6)


def test_a_skipped_or_deselected_case_is_never_called(flight):
    hook = "def pytest_runtest_setup(item):\n    log('hook', item.name)\n"
    flight.module(hook + "    if 'c0' in item.name: pytest.skip()", "conftest")
    flight.module("""
@pytest.fixture
def key(case):
    if case["n"] == 1: pytest.skip("no key")
@cases(5)
def test_it(case, key): call(case["id"], until=2)
@pytest.mark.skipif("True")
@cases(2)
def test_marked(case): call("marked")
@pytest.mark.xfail(run=False)
@cases(2)
def test_not_run(case): call("not run")
""").run(8, "-k", "not c2")
    assert sorted(flight.logged("start")) == ["c3", "c4"]
    assert len(set(flight.logged("hook"))) == len(flight.logged("hook"))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_timeout_ends_only_its_own_call(flight, kind):
    wait = "time.sleep(0.01)" if kind == "def" else "await asyncio.sleep(0.01)"
    flight.module(f"""
@pytest.mark.timeout(0.2)
@cases(1)
{kind} test_hangs(case):
    try:
        while True: {wait}
    finally:
        log("stopped", "it")
@pytest.mark.timeout(20)
@cases(2)
{kind} test_patient(case):
    from probe import LOG
    while not LOG.exists(): {wait}
""").run(4, "-p", "timeout", *ASYNCIO)
    found = {case: (s.outcome, s.detail.error_types[:1]) for case, s in flight.samples.items()}
    assert found.pop("test_hangs[c0]") == ("error", ("Timeout",))
    assert list(found.values()) == [("pass", ())] * 2


@pytest.mark.parametrize(
    "body", ["def test_it(case): return acall('x')", "async def test_it(case): yield"]
)
def test_a_call_that_nothing_awaited_is_never_a_pass(flight, body):
    flight.module(f"@cases(2)\n{body}").run(4, "-W", "ignore", code=2).expect(2, "nothing ran it")


@pytest.mark.slow
def test_async_evals_can_all_wait_in_threads_at_once(flight):
    flight.module(
        "@cases(40)\nasync def test_it(case): await asyncio.to_thread(call, case['id'], 40)"
    )
    flight.run(40, *ASYNCIO)
    flight.assert_all_pass(40)


def test_an_interruption_tears_every_fixture_down(flight):
    flight.module("""
@pytest.fixture(scope="module")
def server():
    yield
    log("close", "server")
@pytest.fixture
def client(case, server):
    yield
    log("close", case["id"])
@cases(3)
async def test_it(case, client):
    await acall(case["id"], until=3)
    if case["n"] == 2:
        raise KeyboardInterrupt
    await asyncio.sleep(600)
""").run(3, *ASYNCIO, code=2)
    closed = flight.logged("close")
    assert (sorted(closed[:3]), closed[3:]) == (["c0", "c1", "c2"], ["server"])


@pytest.mark.slow
@pytest.mark.parametrize("plugin", [ASYNCIO, ANYIO], ids=["asyncio", "anyio"])
def test_real_clients_made_at_import_or_by_a_fixture_of_any_scope(flight, plugin):
    flight.module(
        """
import http.server, json, httpx, openai
everyone = threading.Barrier(12, timeout=20)
class Model(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        everyone.wait()
        body = json.dumps({"choices": [{"message": asked["messages"][0]}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)
class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64
server = Server(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{server.server_port}"
def connect():
    direct = openai.DefaultAsyncHttpxClient(trust_env=False)
    return openai.AsyncOpenAI(base_url=URL, api_key="none", max_retries=0, http_client=direct)
IMPORTED = connect()
@pytest.fixture(scope="session")
def anyio_backend(): return "asyncio"
@pytest.fixture(scope="session")
async def plain():
    async with httpx.AsyncClient(base_url=URL, trust_env=False, timeout=30) as client: yield client
@pytest.fixture(scope="module")
async def shared():
    async with connect() as client: yield client
@pytest.fixture
async def own():
    async with connect() as client: yield client
""",
        "conftest",
    )
    source = """
from conftest import IMPORTED
@cases(12)
async def test_{}(case, plain, shared, own):
    request = dict(model="m", messages=[dict(role="user", content=case["id"])])
    if case["n"] % 4:
        reply = await [0, IMPORTED, shared, own][case["n"] % 4].chat.completions.create(**request)
        assert reply.choices[0].message.content == case["id"]
    else:
        assert case["id"] in (await plain.post("/", json=request)).text
"""
    flight.module(source.format("a"), "test_a").module(source.format("b"), "test_b")
    flight.run(12, *plugin, subprocess=True)
    flight.assert_all_pass(24)


def test_a_hook_that_judges_the_report_sees_each_calls_own_log_and_duration(flight):
    flight.project.write(
        "conftest.py",
        """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if call.when == "call" and "leak" in report.caplog and report.duration >= 0.01:
        report.outcome, report.longrepr = "failed", report.caplog
    return report
""",
    )
    flight.module("""
import logging
@cases(4)
def test_it(case):
    call(case["id"], until=4)
    if case["n"] % 2: logging.info("leak %s", case["id"])
""").run(4, "--log-level=INFO", "--log-format=%(message)s")
    messages = [flight.samples[f"test_it[c{n}]"].detail.message for n in range(4)]
    assert messages == ["", "leak c1", "", "leak c3"]


@pytest.mark.parametrize("at_once", [1, 4])
def test_under_anyio_an_exception_that_reaches_the_loop_fails_its_own_eval(flight, at_once):
    flight.module("""
@pytest.fixture
def anyio_backend(): return "asyncio"
async def grade(): assert False
@cases(3)
async def test_it(case):
    if case["n"] == 1: asyncio.get_running_loop().call_soon(lambda: 1 / 0)
    if case["n"] == 2: asyncio.create_task(grade())
    await acall(case["id"])
""").run(at_once, *ANYIO)
    outcomes = [flight.samples[f"test_it[c{n}]"].outcome for n in range(3)]
    assert outcomes == ["pass", "error", "fail"]


@pytest.mark.slow
@pytest.mark.parametrize(("func_only", "outcome"), [(False, "error"), (True, "pass")])
def test_a_timeout_covers_the_setup_and_the_call_together(flight, func_only, outcome):
    flight.module(f"""
@pytest.fixture
def client(): time.sleep(0.9)
@pytest.mark.timeout(1.5, func_only={func_only})
@pytest.mark.evalgate("main")
def test_it(client): time.sleep(0.7)
@pytest.mark.evalgate("main")
def test_quick(): pass
""").run(2, "-p", "timeout")
    assert flight.samples["test_it"].outcome == outcome


def test_soft_assertions_stay_with_their_sample(flight):
    flight.module("""
from pytest_check import check
@cases(8)
def test_it(case):
    check.equal(case["n"] % 2, 0, case["id"])
    call(case["id"], until=8)
""").run(8, "-p", "check")
    for n in range(8):
        sample = flight.samples[f"test_it[c{n}]"]
        assert (sample.outcome, f"c{n}" in sample.detail.message) == (
            ["pass", "fail"][n % 2],
            n % 2,
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "workers", [(), pytest.param(XDIST, marks=pytest.mark.slow)], ids=["one process", "xdist"]
)
def test_the_stored_run_and_the_report_equal_the_serial_runs(project, workers):
    project.with_baseline(main=20, other=10)
    project.write("gate.yaml", "defaults: {retries: 0, repeats: 2}")
    project.write("test_evals.py", EVALS.replace('output == "right"', '[output] == ["right"]'))
    found = []
    for options in ((), ("--evalgate-concurrency=7", *workers)):
        project.script(fail=ids("main", 12), error=["other-001"], skip=["other-002"])
        saved = project.outside / "run.jsonl"
        report = project.gate(f"--evalgate-save={saved}", *options).expect(1).report
        rows = [json.loads(line) for line in saved.read_text().splitlines()[1:]]
        found.append(json.dumps(_without_times([report, rows]), indent=1))
    assert found[0] == found[1]


def _without_times(value):
    if isinstance(value, list):
        return [_without_times(part) for part in value]
    if isinstance(value, dict):
        varying = ("duration", "run_id", "time")
        return {key: _without_times(part) for key, part in value.items() if key not in varying}
    return value


@pytest.mark.slow
def test_every_xdist_worker_fills_its_own_places(flight):
    flight.module("@cases(40)\ndef test_it(case): call(case['id'], until=4)").run(4, *XDIST)
    flight.assert_all_pass(40)
    assert 4 <= max(flight.company().values()) <= 8
    assert len(flight.logged("start")) == 40


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize(
    "wait",
    ["time.sleep(600)", "await asyncio.sleep(600)", "await asyncio.to_thread(time.sleep, 600)"],
)
@pytest.mark.parametrize("signal", ["SIGINT", "SIGKILL"])
def test_after_ctrl_c_or_a_kill_only_the_calls_in_flight_are_repeated(flight, signal, wait):
    kind = "async def" if "await" in wait else "def"
    flight.module(f"""
import signal
from probe import LOG
SECOND_RUN = LOG.exists()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
signal.alarm(60)  # a run that doesn't end is killed, and fails the test
@cases(12)
{kind} test_it(case):
    log("start", case["id"])
    if case["n"] in (0, 4, 9) and not SECOND_RUN:
        if case["n"] == 9:
            os.kill(os.getpid(), signal.{signal})
        {wait}
""")
    flight.run(3, *ASYNCIO, code=2 if signal == "SIGINT" else -9, subprocess=True)
    first = len(flight.logged("start"))
    flight.run(3, *ASYNCIO, "--evalgate-resume", subprocess=True)
    flight.assert_all_pass(12)
    assert sorted(flight.logged("start")[first:]) == ["c0", "c10", "c11", "c4", "c9"]


def test_shards_add_up_to_the_whole_run(project):
    project.with_baseline(main=20).script(fail=ids("main", 5, 15))
    for group in (1, 2):
        split = ("-p", "pytest-split", "--splits=2", f"--group={group}")
        project.run(f"--evalgate-save={group}.jsonl", "--evalgate-concurrency=8", *split).expect(0)
    assert sorted(project.calls) == [f"{case} 0" for case in ids("main", 20)]
    assert main(["compare", "evalgate-baseline.jsonl", "1.jsonl", "2.jsonl"]) == 1


@pytest.mark.slow
def test_fast_right_answers_cannot_outrun_slow_wrong_ones(project):
    project.with_baseline(main=150).write("gate.yaml", "defaults: {margin: 10%}")
    slow = "    __import__('time').sleep(0.3 * (output != 'right'))\n    assert"
    project.write("test_evals.py", EVALS.replace("    assert", slow))
    project.script(fail=ids("main", 40))
    options = ("--evalgate-early-stop", "--evalgate-seed=0", "--evalgate-concurrency=50")
    project.gate(*options, "--evalgate-save=run.jsonl").expect(1)
    answered = [sample for sample in project.stored("run.jsonl") if sample.answered]
    assert len(answered) == len(project.calls) == len(set(project.calls))


@pytest.mark.slow
@pytest.mark.parametrize(("broken", "blocks"), [(12, False), (13, True)])
def test_with_slow_wrong_answers_an_early_verdict_is_the_full_runs(broken, blocks):
    """One answer from the threshold, with 50 in flight and wrong answers 30 times as slow."""
    policy = Policy(defaults=Settings(margin=Fraction(8, 100)))
    baseline, candidate = (run_of(main=results) for results in outcomes(150, broken=broken))
    assert bool(decide(baseline, candidate, policy).blocked) == blocks
    samples, differing = list(candidate), 0
    for seed in range(200):
        sampler, in_flight, now = Sampler(baseline, candidate, policy, Scope(), seed), [], 0
        for row in sampler.schedule():
            if len(in_flight) == 50:
                now, ended = heapq.heappop(in_flight)
                sampler.record(samples[ended])
            if sampler.wanted(row):
                heapq.heappush(
                    in_flight, (now + (1 if samples[row].outcome == "pass" else 30), row)
                )
        for _, ended in sorted(in_flight):
            sampler.record(samples[ended])
        differing += sampler.blocked != blocks
    assert differing <= 5  # a true rate of 1% gives more than this once in 60 times
