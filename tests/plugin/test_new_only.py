"""--evalgate-new-only pays for new and edited cases alone."""

import pytest
from projects import WAYS


@pytest.mark.parametrize("way", WAYS)
def test_only_new_and_edited_cases_are_run_and_stored(project, way):
    project.with_baseline(main=4).suite(main=5)
    cases = project.path / "cases.jsonl"
    cases.write_text(cases.read_text().replace("prompt main-001", "edited"))
    project.script({"*": "fail"})
    project.update("--evalgate-new-only", *way).expect(0)
    assert sorted(project.calls) == ["main-001 0", "main-004 0"]
    assert [row.outcome for row in project.stored()] == ["pass", "fail", "pass", "pass", "fail"]


@pytest.mark.parametrize("way", WAYS)
def test_with_nothing_new_it_succeeds_without_a_call_or_a_change(project, way):
    before = project.with_baseline(main=4).baseline.read_bytes()
    project.update("--evalgate-new-only", "--evalgate-prune", *way).expect(0, "up to date")
    assert (project.calls, project.baseline.read_bytes()) == ([], before)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_broken.py", "import absent_module"),
        ("conftest.py", "import pytest\ndef pytest_collection(): pytest.exit('', 0)"),
        ("conftest.py", "def pytest_collection(): return True"),
    ],
)
def test_a_run_that_never_saw_the_cases_is_no_success(project, name, text):
    project.with_baseline(main=4).write(name, text)
    project.update("--evalgate-new-only").expect(2, "The baseline is unchanged")
