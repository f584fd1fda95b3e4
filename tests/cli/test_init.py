import re
import shlex
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import msgspec
import numpy as np
import pytest
import yaml
from pytest import approx
from scored_runs import scored_run
from support import run_of, write_table

from pytest_evalgate import load_policy, read_run
from pytest_evalgate.analysis.planning import plan_runs
from pytest_evalgate.files.names import keyword
from pytest_evalgate.runs.stored import write_run

EVALS = """
import pytest_evalgate

@pytest_evalgate.cases(
    [{"id": n, "category": "safety" if n < 3 else "tone"} for n in range(5)]
    + [{"id": "hidden", "category": "tone", "split": "holdout"}]
)
def test_answer(case):
    open("called", "w").close()

def test_ordinary():
    pass
"""


def results(cases):
    return [index % 10 > 0 for index in range(cases)]


def next_command(finished):
    return shlex.split(finished.raw.partition("Next: ")[2])


@pytest.mark.parametrize(
    "run",
    [
        run_of(small=results(30), medium=results(400), perfect=[True] * 100),
        run_of(cluster_size=5, small=results(100), medium=results(400)),
        run_of(noisy=[[True, n % 4 > 0, n % 7 > 0] for n in range(300)], steady=[[True] * 3] * 80),
    ],
    ids=["plain", "clusters", "repeats"],
)
def test_margins_stay_at_the_default_and_the_comments_say_what_the_plan_detects(cli, run):
    write_table("run.csv", run)
    assert cli("init", "run.csv").code == 0
    policy, text = load_policy("gate.yaml"), Path("gate.yaml").read_text()
    assert (policy.overall, policy.pooled, policy.defaults.baseline_repeats) == (None, True, None)
    for planned in plan_runs([read_run("run.csv")], policy).categories:
        assert planned.settings.margin == Fraction(2, 100)
        size = f"{planned.name}: +# With {planned.design.cases} cases, only a drop of ([.0-9]+) "
        assert float(re.search(size, text)[1]) == approx(100 * planned.detectable_drop, rel=0.01)


def test_the_written_policy_blocks_a_drop_that_only_just_stands_out(cli):
    write_table("old.csv", run_of(injection=[True] * 100, other=results(400)))
    write_table("new.csv", run_of(injection=[True] * 90 + [False] * 10, other=results(400)))
    cli("init", "old.csv")
    assert cli("compare", "old.csv", "new.csv").code == 1


def test_small_categories_are_offered_a_rule_that_works_once_it_is_switched_on(cli):
    run = run_of(huge=[[True] * 5] * 500, tiny=[[True] * 5] * 3)
    write_table("run.csv", run)
    assert "no_new_failures" in cli("init", "run.csv").text
    text = Path("gate.yaml").read_text()
    assert "With 3 cases, it can't reliably detect" in text and "adds almost no calls" in text
    Path("gate.yaml").write_text(text.replace("    # rule:", "    rule:"))
    policy = load_policy("gate.yaml")
    assert [policy.settings(n).rule for n in ("huge", "tiny")] == ["regression", "no_new_failures"]
    write_table("new.csv", run_of(huge=[True] * 500, tiny=[[n > 0] * 30 for n in range(3)]))
    assert cli("compare", "run.csv", "new.csv").code == 1


def write_numbers(path, cost=0.01, rating=4, latency=1.0):
    rows = [
        f"{n},{'ab'[n % 2]},{rating + n % 3 - 1},{n % 5 > 0},{cost * (1 + n % 4)},"
        f"{latency + n / 100},{n % 2 * n},0,{30 + n}"
        for n in range(80)
    ]
    names = "id,category,rating,grounded,cost,latency,toolTokens,price,tokens_per_second"
    Path(path).write_text("\n".join([names, *rows]))


def test_recorded_numbers_become_metrics_with_a_margin_and_a_direction(cli):
    write_numbers("old.csv")
    assert cli("init", "old.csv").code == 0
    metrics = {keyword(name): m for name, m in load_policy("gate.yaml").metrics.items()}
    found = {
        name: (m.margin and float(m.margin), m.better, m.severity) for name, m in metrics.items()
    }
    assert found.pop("rating") == (0.1, None, None)
    assert found.pop("grounded") == (None, None, None)
    assert found.pop("cost") == (0.2, "lower", None)
    assert found.pop("latency") == (0.2, "lower", "low")
    assert found.pop("tokens_per_second") == (2, None, None)
    assert metrics["price"].kind == "score"  # It is zero today, and a check would refuse 0.01.


@pytest.mark.parametrize(
    ("change", "code"), [({}, 0), ({"cost": 0.02}, 1), ({"rating": 3.6}, 1), ({"latency": 9}, 0)]
)
def test_the_written_metrics_gate(cli, change, code):
    write_numbers("old.csv")
    write_numbers("new.csv", **change)
    cli("init", "old.csv")
    assert cli("compare", "old.csv", "new.csv").code == code


def test_a_pytest_run_gets_a_repeated_baseline_and_its_tool_s_directions(cli):
    run = scored_run(np.arange(30.0)[:, None])
    header = msgspec.structs.replace(run.header, purpose="gate", lower_is_better=("score",))
    write_run(Path("run.jsonl"), replace(run, header=header))
    assert next_command(cli("init", "run.jsonl")) == ["pytest", "--evalgate-update"]
    policy = load_policy("gate.yaml")
    assert (policy.defaults.baseline_repeats, policy.metrics["score"].better) == (3, "lower")


def test_names_stay_text_and_each_gets_its_own_entry(cli):
    names = [
        "no",
        "007",
        "a: b #c",
        "*",
        "x?",
        "xy",
        "x[y]",
        "[*]",
        "安全",
        'q"\x1b\nz',
        "w" * 1100,
    ]
    sizes = {name: 30 + 15 * index for index, name in enumerate(names)}
    write_run(Path("run.jsonl"), run_of(**{name: [True] * n for name, n in sizes.items()}))
    assert cli("init", "run.jsonl").code == 0
    keys = yaml.safe_load(Path("gate.yaml").read_text(encoding="utf-8"))["categories"]
    assert {"no", "007", "x[?]"} < set(keys)
    policy = load_policy("gate.yaml")
    policy.check_categories(set(names))
    assert [policy.entries_for(name)[-1] for name in sorted(names)] == list(policy.categories)


def test_the_next_command_keeps_the_options_and_works(cli):
    Path("my run.csv").write_text("id,score\n" + "".join(f"{n},0.{n % 9}\n" for n in range(50)))
    finished = cli("init", "my run.csv", "--metric=score", "--threshold=0.2", "--policy=new.yaml")
    assert next_command(finished)[:2] == ["evalgate", "promote"]
    assert cli(*next_command(finished)[1:]).code == 0
    assert next_command(cli("init", "evalgate-baseline.jsonl")) == ["pytest", "--evalgate"]


@pytest.mark.parametrize(("name", "message"), [("gate.yaml", "exists"), ("gate.yml", "rename it")])
def test_a_policy_is_never_overwritten_or_hidden(cli, name, message):
    write_table("run.csv", run_of(main=results(30)))
    Path(name).write_text("alpha: 1%")
    finished = cli("init", "run.csv")
    assert (finished.code, message in finished.text) == (4, True)
    assert [path.read_text() for path in Path().glob("gate.*")] == ["alpha: 1%"]


@pytest.fixture
def init(pytester, monkeypatch):
    """In a process of its own, because it imports the project's tests."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_evalgate.plugin")
    return lambda *paths: pytester.run(sys.executable, "-m", "pytest_evalgate", "init", *paths)


@pytest.mark.slow
def test_a_suite_is_collected_without_a_call_even_if_addopts_gates(pytester, init):
    pytester.makeini("[pytest]\naddopts = --evalgate\nfilterwarnings = error")
    pytester.makepyfile(test_evals=EVALS)
    init().stdout.fnmatch_lines(["Next: pytest --evalgate-update"])
    assert "tone:  # With 2 cases" in Path("gate.yaml").read_text()
    assert load_policy("gate.yaml").defaults.baseline_repeats == 3
    assert [entry.pattern for entry in load_policy("gate.yaml").categories] == ["safety", "tone"]
    assert not Path("called").exists()


@pytest.mark.slow
def test_a_test_path_is_kept_in_a_policy_at_the_rootdir(pytester, init, monkeypatch):
    pytester.makeini("[pytest]")
    pytester.makepyfile(**{"src/evals/test_evals": EVALS})
    monkeypatch.chdir("src")
    assert init("evals").ret == 0
    assert load_policy(pytester.path / "gate.yaml").paths == ("src/evals",)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "message"),
    [("def test_it(): pass", "found no eval"), ("import absent_sdk", "absent_sdk")],
)
def test_a_suite_without_evals_exits_4_and_writes_nothing(pytester, init, source, message):
    pytester.makepyfile(test_evals=source)
    result = init()
    assert (result.ret, message in result.stderr.str()) == (4, True)
    assert not Path("gate.yaml").exists()
