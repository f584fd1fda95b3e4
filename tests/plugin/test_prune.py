"""Pruning removes a case only when a run shows that it is gone."""

import textwrap

import pytest
from projects import XDIST

pytestmark = pytest.mark.slow

PRUNE = "--evalgate-prune"
ROWS = '[{"id": "a"}, {"id": "b"}]'
EVERY_CASE = {f"test_{name}[{case}]" for name in ("tone", "safety") for case in "ab"}


def evals(name, rows=ROWS):
    return f"import pytest_evalgate\n@pytest_evalgate.cases({rows})\ndef test_{name}(case): pass\n"


def suite(project, *options, pattern="test_{}.py"):
    for name in ("tone", "safety"):
        project.write(pattern.format(name), evals(name))
    project.with_baseline(*options)


def left(project, *options):
    project.update(PRUNE, *options).expect(0)
    return {sample.case for sample in project.stored()}


@pytest.mark.parametrize(
    "options",
    [
        ["test_tone.py"],
        ["test_tone.py", "test_safety.py::test_safety[a]"],
        ["--ignore=test_safety.py"],
        ["--ignore-glob=*safety*"],
        ["--deselect=test_safety.py"],
        ["-k", "tone"],
        ["-o", "python_files=test_tone.py"],
        ["-o", "python_functions=test_tone"],
        ["-o", "testpaths=test_tone.py"],
        ["test_tone.py", *XDIST],
    ],
    ids=" ".join,
)
def test_cases_that_an_option_left_out_stay(project, options):
    suite(project)
    assert left(project, *options) == EVERY_CASE


HIDING = {
    "collect_ignore": ("conftest.py", "collect_ignore = ['test_safety.py']"),
    "a hook that ignores": (
        "conftest.py",
        "def pytest_ignore_collect(collection_path):\n return 'fe' in collection_path.name or None",
    ),
    "a hook that filters": (
        "conftest.py",
        "def pytest_collection_modifyitems(items): del items[:2]",
    ),
    "importorskip": ("test_safety.py", "import pytest\npytest.importorskip('absent_sdk')"),
    "a condition": ("test_safety.py", "if False:\n" + textwrap.indent(evals("safety"), " ")),
    "__test__": ("test_safety.py", evals("safety") + "test_safety.__test__ = False"),
    "no data": ("test_safety.py", evals("safety", "[]")),
}


@pytest.mark.parametrize("how", HIDING)
def test_cases_that_the_project_hid_from_pytest_stay(project, how):
    suite(project)
    project.write(*HIDING[how])
    assert left(project) == EVERY_CASE


def test_cases_outside_the_working_folder_stay(project, monkeypatch):
    suite(project, pattern="{0}/test_{0}.py")
    monkeypatch.chdir("tone")
    assert left(project) == EVERY_CASE


@pytest.mark.parametrize(
    ("name", "text", "paths"),
    [
        ("gate.yaml", "paths: [evals/tone.py, evals/safety.py]", []),
        ("pytest.ini", "[pytest]\naddopts = -p evalgate\npython_files = evals/*.py", []),
        ("README", "Nothing lists the files.", ["evals/tone.py", "evals/safety.py"]),
    ],
    ids=["paths", "python_files", "arguments"],
)
def test_cases_in_files_with_other_names_stay(project, name, text, paths):
    project.write(name, text)
    suite(project, *paths, pattern="evals/{}.py")
    assert left(project, "evals/tone.py") == EVERY_CASE


def test_cases_in_a_file_that_pytest_finds_only_by_name_stay(project):
    project.write("safety_eval.py", evals("safety"))
    project.write("test_tone.py", evals("tone"))
    project.with_baseline("safety_eval.py", "test_tone.py")
    project.update(PRUNE).expect(0, "safety_eval.py")
    assert len(project.stored()) == 4


EDITS = {
    "an eval made an ordinary test": ("def test_safety(): pass", set()),
    "a deleted case": (evals("safety", '[{"id": "a"}]'), {"test_safety[a]"}),
    "a renamed case": (evals("safety", '[{"id": "c"}]'), {"test_safety[c]"}),
    "a renamed eval": (evals("harm"), {"test_harm[a]", "test_harm[b]"}),
    "a deleted eval": ("", set()),
    "a deleted file": (None, set()),
}


@pytest.mark.parametrize(
    "options",
    [[], ["."], ["-m", "evalgate"]],
    ids=str,
)
@pytest.mark.parametrize("edit", EDITS)
def test_a_whole_run_prunes_what_is_gone(project, edit, options):
    suite(project)
    project.write("tests/test_ordinary.py", "def test_it(): pass")
    project.write("env/pyvenv.cfg", "")
    for hidden in ("env", "node_modules", ".tox"):
        project.write(f"{hidden}/test_theirs.py", "")
    text, remaining = EDITS[edit]
    file = project.write("test_safety.py", text or "")
    if text is None:
        file.unlink()
    assert left(project, *options) == {"test_tone[a]", "test_tone[b]", *remaining}


def test_only_the_policys_paths_must_be_collected(project):
    suite(project, pattern="evals/test_{}.py")
    project.write("tests/test_gpu.py", "import pytest\npytest.importorskip('absent_sdk')")
    (project.path / "evals/test_safety.py").unlink()
    project.update(PRUNE).expect(0, "tests/test_gpu.py")
    assert len(project.stored()) == 4
    project.write("gate.yaml", "paths: [evals]")
    assert left(project) == {"test_tone[a]", "test_tone[b]"}
