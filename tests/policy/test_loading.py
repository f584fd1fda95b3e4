from fractions import Fraction
from pathlib import Path

import pytest
from mutations import mutated
from support import run_of, write_table

from pytest_evalgate import Settings, load_policy

FULL = """\
baseline: base.jsonl
paths: [evals]
correction: bonferroni
alpha: 1%
fdr: 0.2
power: 0.9
confidence: 0.9
interval: bootstrap
overall: {margin: 3%}
defaults:
  margin: 0.04
  repeats: 2
categories:
  "style/tone": {margin: 1%}
  "style/*": &advisory {severity: low, margin: 5%, errors: [KeyError]}
  "*": {severity: critical, underpowered: warn}
  007: {<<: *advisory, severity: medium}
"""


def load(tmp_path, text):
    (tmp_path / "gate.yaml").write_bytes(text.encode())
    return load_policy(tmp_path / "gate.yaml")


@pytest.fixture
def compare(cli):
    write_table(
        "run.csv", run_of(**{name: [True] * 3 for name in ("style/tone", "007", "injection")})
    )

    def run(policy):
        Path("gate.yaml").write_bytes(policy if isinstance(policy, bytes) else policy.encode())
        return cli("compare", "run.csv", "run.csv")

    return run


def test_every_key(tmp_path):
    policy = load(tmp_path, FULL)
    assert (policy.baseline_path, policy.paths) == (tmp_path / "base.jsonl", ("evals",))
    assert (policy.alpha, policy.fdr, policy.power, policy.confidence) == (0.01, 0.2, 0.9, 0.9)
    assert (policy.correction, policy.interval) == ("bonferroni", "bootstrap")
    assert policy.overall == Settings(margin=Fraction(3, 100))


def test_a_name_beats_a_pattern_and_a_longer_pattern_a_shorter_one(tmp_path):
    policy = load(tmp_path, FULL)
    found = {n: policy.settings(n) for n in ("style/tone", "style/length", "other", "007")}
    assert {name: (s.severity, s.margin * 100) for name, s in found.items()} == {
        "style/tone": ("low", 1),
        "style/length": ("low", 5),
        "other": ("critical", 4),
        "007": ("medium", 5),
    }
    assert {(s.repeats, s.underpowered) for s in found.values()} == {(2, "warn")}


@pytest.mark.parametrize(
    "text",
    [
        "defaults: {severity: low, margin: 0.025}",
        "\ufeff---\r\nDefaults:\r\n  Severity: LOW  # quiet\r\n\r\n  margin: '2.5 %'\r\n",
        "defaults:\n  severity: low\n  margin: 2,5%\n",
        "defaults: {severity: low, margin: 25e-3}\ncategories:\n",
    ],
)
def test_a_policy_as_people_type_it(tmp_path, text):
    assert load(tmp_path, text).defaults == Settings(severity="low", margin=Fraction(1, 40))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("alpha: 0.05\ncorection: tiered", 2, "Did you mean 'correction'?"),
        ("defaults:\n  severty: low", 2, "Did you mean 'severity'?"),
        ("margin: 2%", 1, "goes under `defaults:`"),
        ("defaults:\n  margin: 1%\n  margin: 2%", 3, "repeated from line 2"),
        ("categories:\n  injection: {}\n  injection: {}", 3, "repeated from line 2"),
        ("defaults:\n  margin: 2", 2, "write 2% or 0.02"),
        ("defaults:\n  margin: 1", 2, "write 1% or 0.01"),
        ("defaults:\n  margin: -1%", 2, "out of range"),
        ("defaults:\n  margin: .nan", 2, "not a number"),
        ("defaults:\n  margin:", 2, "no value"),
        ("alpha: 0", 1, "out of range"),
        ("power: 0.2", 1, "out of range"),
        ("defaults: {repeats: 1.5}", 1, "whole number"),
        ("defaults: {severity: hihg}", 1, "Did you mean 'high'?"),
        ("defaults: {errors: KeyError}", 1, "go in a list"),
        ("categories:\n  injection: low", 2, "expected `key: value` pairs"),
        ("categories:\n  injecton: {}", 2, "Did you mean 'injection'?"),
        ("categories:\n  'styel/*': {}", 2, "matches no category"),
        ("categories:\n  *: {}", 2, "put quotes around"),
        ("defaults:\n\tmargin: 2%", 2, "Indent with spaces"),
        ("alpha: 0.05\n<<<<<<< HEAD\n", 2, "merge-conflict markers"),
    ],
)
def test_a_mistake_exits_4_with_its_line_and_a_fix(compare, text, line, message):
    done = compare(text)
    assert done.code == 4
    assert f"gate.yaml, line {line}: " in done.text
    assert message in done.text


def test_a_policy_under_a_near_miss_of_its_name_is_not_ignored(cli):
    Path("gate.yml").write_text("defaults: {severity: low}")
    done = cli("compare", write_table("run.csv", run_of(a=[True])), "run.csv")
    assert (done.code, "rename it to gate.yaml" in done.text) == (4, True)


@pytest.mark.slow
def test_a_mutated_policy_never_ends_in_a_traceback(compare):
    codes = {compare(mutated(FULL.encode(), seed)).code for seed in range(300)}
    assert {0, 4} <= codes <= {0, 2, 4}
