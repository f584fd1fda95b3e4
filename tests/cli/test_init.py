import shlex
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import yaml
from support import run_of, write_table

from pytest_evalgate import load_policy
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
def test_every_margin_is_seen_and_a_tighter_one_is_not(cli, run):
    write_table("run.csv", run)
    assert cli("init", "run.csv").code == 0
    policy = load_policy("gate.yaml")
    plan = cli("plan", "run.csv", "--report=report.json").report
    for member in [*plan["categories"], plan["overall"]]:
        settings = policy.overall if member is plan["overall"] else policy.settings(member["name"])
        assert 0 < settings.margin - member["detectable_drop"] <= 0.01
    gate = cli("compare", "run.csv", "run.csv", "--report=report.json").report
    assert gate["overall"]["gated"]
    assert all(result["powered"] for result in [*gate["categories"], gate["overall"]])


def test_a_huge_and_a_tiny_category_keep_the_default_margin(cli):
    write_table("run.csv", run_of(huge=[True] * 3000, tiny=[True] * 3))
    assert "Too small to see any drop: 1." in cli("init", "run.csv").text
    policy = load_policy("gate.yaml")
    assert policy.settings("huge").margin == policy.settings("tiny").margin == Fraction(2, 100)
    assert "# 3 cases: too few to see any drop" in Path("gate.yaml").read_text()


def test_names_stay_text_and_each_gets_its_own_margin(cli):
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
    written = [entry.changes["margin"] for entry in policy.categories]
    assert [policy.settings(name).margin for name in sorted(names)] == written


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


def test_a_suite_is_collected_without_a_call_even_if_addopts_gates(pytester, init):
    pytester.makeini("[pytest]\naddopts = --evalgate\nfilterwarnings = error")
    pytester.makepyfile(test_evals=EVALS)
    init().stdout.fnmatch_lines(["Next: pytest --evalgate-update"])
    assert "tone: {severity: high, margin: 2%}  # 2 cases" in Path("gate.yaml").read_text()
    assert [entry.pattern for entry in load_policy("gate.yaml").categories] == ["safety", "tone"]
    assert not Path("called").exists()


def test_a_test_path_is_kept_in_a_policy_at_the_rootdir(pytester, init, monkeypatch):
    pytester.makeini("[pytest]")
    pytester.makepyfile(**{"src/evals/test_evals": EVALS})
    monkeypatch.chdir("src")
    assert init("evals").ret == 0
    assert load_policy(pytester.path / "gate.yaml").paths == ("src/evals",)


@pytest.mark.parametrize(
    ("source", "message"),
    [("def test_it(): pass", "found no eval"), ("import absent_sdk", "absent_sdk")],
)
def test_a_suite_without_evals_exits_4_and_writes_nothing(pytester, init, source, message):
    pytester.makepyfile(test_evals=source)
    result = init()
    assert (result.ret, message in result.stderr.str()) == (4, True)
    assert not Path("gate.yaml").exists()
