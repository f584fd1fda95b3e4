"""Which evals run alone under concurrency, and which must not be slowed."""

import pytest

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
