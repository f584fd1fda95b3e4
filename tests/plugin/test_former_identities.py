"""A baseline that release 0.1.0 wrote still pairs, after its ids or fields are read another way."""

from pathlib import Path

import pytest

from pytest_evalgate.runs.aliases import renames

SUITE = """
import pytest, pytest_evalgate
from model import ask

@pytest.mark.evalgate(category="main")
@pytest.mark.parametrize("language", ["en"], ids=["english"])
@pytest.mark.parametrize("question,kind", [
    pytest.param("Who wrote it?", "grounded", id="grounded"),
    pytest.param("Refund policy for damaged goods?", "faq", id="refund-policy"),
    pytest.param("My card is 4111 1111", "pii", id="my-card-is-4111"),
])
def test_params(question, kind, language): ask(kind)

ROWS = [
    {"id": "a", "q": "one", "notes": "x", "meta": {"by": "x", "level": 1}},
    {"q": "two", "notes": "x", "meta": {"by": "x", "level": 1}},
]
@pytest_evalgate.cases(ROWS, category="main")
def test_rows(case): ask(case["q"])
"""
# Release 0.1.0 stored this for SUITE.
BASELINE = Path(__file__).with_name("released-baseline.jsonl")
CASES = 5


@pytest.fixture
def released(project):
    project.write("test_it.py", SUITE)
    project.baseline.write_bytes(BASELINE.read_bytes())
    return project


def ignoring(names, suite=SUITE):
    return suite.replace("cases(ROWS,", f"cases(ROWS, ignore={names!r},")


def with_owner(suite=SUITE):
    return suite.replace('"notes"', '"Owner": object(), "notes"')


def paired(project):
    return project.gate().category()["paired"]


def keys(project):
    return {sample.case for sample in project.stored()}


def test_harmless_ids_are_readable_and_still_pair(released):
    released.script(fail=["grounded"])
    released.write("test_it.py", SUITE.replace("ask(kind)", "assert ask(kind) == 'right'"))
    outcome = released.gate().expect(0, "test_params[english-grounded]")
    counts = [outcome.category()[name] for name in ("paired", "broken", "missing", "new")]
    assert counts == [CASES, 1, 0, 0]


@pytest.mark.slow
def test_a_run_that_was_saved_without_the_baseline_pairs_too(released):
    released.write("test_it.py", ignoring(["notes"]))
    released.run("--evalgate-save=run.jsonl", "--evalgate-baseline=none.jsonl").expect(0)
    outcome = released.evalgate("compare", released.baseline, "run.jsonl")
    assert outcome.expect(0).category()["paired"] == CASES


@pytest.mark.parametrize(
    "options", [[], ["--evalgate-new-only"], ["--evalgate-prune", "-k", "test_rows"]], ids=str
)
def test_an_update_renames_them_and_neither_loses_nor_doubles_one(released, options):
    released.update(*options).expect(0)
    assert len(keys(released)) == CASES
    assert {"test_params[english-grounded]", "test_params[english-refund-policy]"} < keys(released)
    assert "card" not in released.baseline.read_text()


@pytest.mark.parametrize(
    ("names", "suite"),
    [
        (["owner"], with_owner()),
        (["notes"], SUITE),
        (["owner", "notes"], with_owner()),
        ("meta.by, case.notes", SUITE),
    ],
    ids=["new field", "hashed field", "both", "nested"],
)
def test_ignoring_fields_needs_no_new_baseline(released, names, suite):
    released.write("test_it.py", ignoring(names, suite))
    assert paired(released) == CASES


def test_an_ignored_field_is_free_to_change_once_the_baseline_knows(released):
    suite = ignoring(["notes", "meta.by"])
    released.write("test_it.py", suite.replace('"x"', '"y"'))
    assert paired(released) == CASES - 2  # nothing shows that only these fields changed
    released.write("test_it.py", suite)
    released.script()
    released.update("--evalgate-new-only").expect(0)
    assert released.calls == []
    released.write("test_it.py", suite.replace('"x"', '"y"'))
    assert paired(released) == CASES


@pytest.mark.parametrize("edit", [('"one"', '"uno"'), ('"level": 1', '"level": 2')], ids=str)
def test_an_edit_to_any_other_field_still_unpairs_the_case(released, edit):
    released.write("test_it.py", ignoring(["notes", "meta.by"]).replace(*edit, 1))
    assert paired(released) == CASES - 1


def test_a_name_that_is_a_parameter_does_not_also_ignore_a_field(released):
    suite = ignoring(["q"]).replace("def test_rows(case", "@STACKED\ndef test_rows(case, q")
    suite = suite.replace("STACKED", "pytest.mark.parametrize('q', [1])")
    released.write("test_it.py", suite.replace('"one"', '"uno"'))
    assert paired(released) == CASES - 1


def test_two_stored_cases_never_take_one_key():
    aliases = [("new", "f", "old", "f"), ("new", "f", "older", "f")]
    assert renames([("old", "f"), ("older", "f")], aliases) == {("old", "f"): ("new", "f")}
    assert renames([("old", "f"), ("new", "f")], aliases) == {}
