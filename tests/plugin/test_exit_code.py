"""No hook can make pytest exit with 0 unless the gate passed."""

from unittest.mock import patch

import pytest
from projects import ids

HOOKS = [
    "pytest_cmdline_main(config)",
    "pytest_configure(config)",
    "pytest_sessionstart(session)",
    "pytest_collection(session)",
    "pytest_collection_modifyitems(items)",
    "pytest_collection_finish(session)",
    "pytest_runtestloop(session)",
    "pytest_runtest_setup(item)",
    "pytest_runtest_logfinish(nodeid)",
    "pytest_sessionfinish(session)",
    "pytest_terminal_summary(terminalreporter)",
    "pytest_unconfigure(config)",
]
OUTERMOST = "@pytest.hookimpl(wrapper=True, tryfirst=True)\n"
CONFTESTS = {
    "exit on import": "sys.exit(0)",
    "bare exit on import": "raise SystemExit",
    "no session": "def pytest_cmdline_main(config): return 0",
    "no loop": "def pytest_runtestloop(session): return True",
    "status": "def pytest_sessionfinish(session): session.exitstatus = 0",
    "outer status": f"{OUTERMOST}def pytest_sessionfinish(session):\n"
    "    yield\n    session.exitstatus = 0",
    "outer result": f"{OUTERMOST}def pytest_cmdline_main(config):\n    yield\n    return 0",
    "late status": "def pytest_sessionstart(session):\n"
    "    session.config.add_cleanup(lambda: setattr(session, 'exitstatus', 0))",
    "swallowed crash": "def pytest_sessionstart(session): 1 / 0\n"
    "def pytest_internalerror(): pytest.exit('fine', returncode=0)",
}
CONFTESTS |= {f"sys.exit in {hook}": f"def {hook}: sys.exit(0)" for hook in HOOKS}
# In the first and the last hook, pytest doesn't catch its own exit, and Python ends with 1.
CONFTESTS |= {
    f"pytest.exit in {hook}": f"def {hook}: pytest.exit('bye', returncode=0)"
    for hook in HOOKS[1:-1]
}


@pytest.fixture
def regressed(project):
    project.with_baseline(main=12).script(fail=ids("main", 12))
    return project


def exit_code(project, *arguments):
    """pytester can't report on a run that calls sys.exit, so that is caught on the way."""
    codes = []

    def main(*given, real=pytest.main, **keywords):
        try:
            codes.append(real(*given, **keywords))
        except SystemExit as stop:
            codes.append(stop.code or 0)
        return codes[0]

    with patch("_pytest.pytester.main", main):
        project.run(*arguments)
    return codes[0]


@pytest.mark.parametrize("source", CONFTESTS.values(), ids=CONFTESTS)
def test_a_conftest_cannot_ship_a_regression(regressed, source):
    regressed.write("conftest.py", f"import sys, pytest\n{source}\n")
    assert exit_code(regressed, "--evalgate") in (1, 2, 3)


def test_a_plugin_cannot_either_where_a_conftest_loads_the_gate(regressed):
    regressed.write("pytest.ini", "[pytest]\npythonpath = .\n")
    regressed.write("conftest.py", "pytest_plugins = ['quitter', 'pytest_evalgate.plugin']")
    regressed.write("quitter.py", "import pytest\ndef pytest_configure(): pytest.exit('', 0)")
    regressed.run("--evalgate").expect(2, "NOT JUDGED")


@pytest.mark.parametrize("option", ["--evalgate-update", "--evalgate-save=run.jsonl"])
def test_a_run_that_should_have_stored_something_is_guarded_too(regressed, option):
    regressed.write("conftest.py", "import pytest\ndef pytest_collection(): pytest.exit('', 0)")
    regressed.run(option).expect(2)


def test_a_hook_keeps_its_say_where_the_gate_passed_or_is_off(project):
    project.with_baseline(main=12)
    project.write("conftest.py", "import sys\ndef pytest_unconfigure(): sys.exit(0)")
    assert exit_code(project, "--evalgate") == 0
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 7")
    assert exit_code(project, "--evalgate") == 7
    project.write("conftest.py", "import pytest\ndef pytest_configure(): pytest.exit('', 0)")
    assert project.run().code == 0
    project.write("conftest.py", "")
    assert project.run("--evalgate", "--help").code == 0


def test_an_option_that_does_not_turn_the_gate_on_says_so(project):
    project.with_baseline(main=1)
    project.run("--evalgate-repeat=2").expect(0, "--evalgate-repeat needs --evalgate too")
    for options in ([], ["--evalgate", "--evalgate-repeat=2"]):
        assert "nothing was judged" not in project.run(*options).expect(0).text
