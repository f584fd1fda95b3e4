"""Text that the baseline hides stays out of public reports, and secrets stay out of all."""

import json
from dataclasses import replace

import msgspec
import pytest
from report_support import policy_of, runs_with_text

from pytest_evalgate import Sample, decide, render_text
from pytest_evalgate.reports.files import publish
from pytest_evalgate.runs.keys import concealed
from pytest_evalgate.runs.records import Detail
from pytest_evalgate.runs.run import Run

KEY = "sk-0123456789abcdefghij"


@pytest.fixture
def reports(tmp_path, monkeypatch):
    """Every report of a decision, by its name."""
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))

    def written(decision, outputs=False):
        paths = [tmp_path / name for name in ("gate.md", "gate.json", "gate.html")]
        annotations = "\n".join(publish(decision, paths, outputs=outputs))
        files = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
        return files | {"annotations": annotations, "terminal": render_text(decision, verbose=True)}

    return written


@pytest.mark.parametrize("spelling", ["test_a[my card is {}]", "says that my card is {}"])
def test_a_prompt_in_an_id_is_hashed_in_every_public_report(reports, spelling):
    def with_prompt(sample):
        number, is_new = int(sample.case[-5:]), "new-" in sample.detail.recorded["output"]
        key = spelling.format(number)
        changes = {"case": key, "detail": Detail(node=f"t.py::{key}")}
        if is_new and number in (40, 41):
            changes["outcome"] = "error" if number == 40 else "skip"
        if is_new and number == 42:
            changes["category"] = "moved"
        if number == 43:
            changes["fingerprint"] = str(is_new)
        if is_new and number in (44, 45):
            changes |= {"case": spelling.format(-number), "outcome": ("fail", "error")[number % 2]}
        return msgspec.structs.replace(sample, **changes)

    found = reports(decide(*runs_with_text({"main": (50, 20, 2)}, edit=with_prompt)))
    assert {name for name in found if "my card" in found[name]} == {"terminal", "gate.html"}
    for name in ("gate.md", "gate.json", "summary"):
        assert concealed(spelling.format(0)) in found[name]


def test_the_ids_of_scores_and_retests_are_hashed_too(reports):
    def run(results, score):
        return Run.of(
            Sample(f"my card {case}", "a", outcome, sample=number, measures={"q": score})
            for case, outcomes in enumerate(results)
            for number, outcome in enumerate(outcomes)
        )

    passes, failures = ["pass"] * 9, ["fail"] * 9
    after = run([failures, ["fail", *passes[1:]], failures[:1], *[passes] * 9], 2.0)
    policy = policy_of("defaults: {rule: no_new_failures}\nmetrics: {q: {margin: 0.1}}")
    found = reports(decide(run([passes] * 12, 4.0), after, policy))
    assert {name for name in found if "my card" in found[name]} == {"terminal", "gate.html"}
    (category,) = json.loads(found["gate.json"])["categories"]
    assert category["confirmed_broken"] == [concealed("my card 0")]


def test_a_secret_is_masked_in_every_report_even_where_a_text_is_cut(reports, monkeypatch):
    def detail(sample, _):
        text = f"{'x' * (145 + int(sample.case[-5:]))} {KEY}"
        return Detail(None, f"t.py::t[{KEY}]", text, text, ("Refused",), {"output": text * 3})

    def one_error(sample):
        lost = sample.case.endswith("00") and sample.outcome == "fail"
        return msgspec.structs.replace(sample, outcome="error") if lost else sample

    baseline, candidate = runs_with_text({"main": (50, 20, 0)}, detail, one_error)
    header = msgspec.structs.replace(candidate.header, labels={"url": f"https://a/?key={KEY}"})
    decision = replace(decide(baseline, Run.of(candidate, header)), problems=(f"Bad {KEY}.",))
    monkeypatch.setenv("PROVIDER_API_KEY", KEY)
    for name, report in reports(decision, outputs=True).items():
        assert KEY[:5] not in report and "secret]" in report, name


def test_an_id_is_never_masked(reports, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "main/00000/x")
    renamed = lambda sample: msgspec.structs.replace(sample, case=f"{sample.case}/x")  # noqa: E731
    found = reports(decide(*runs_with_text({"main": (50, 20, 0)}, edit=renamed)))
    assert all("main/00000/x" in found[name] for name in found if name != "annotations")
