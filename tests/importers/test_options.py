"""Every option either acts or is refused."""

import json
from pathlib import Path

import pytest

from pytest_evalgate import InputError, read_run

SCORES = "id,faithfulness,relevancy,passed\n" + "".join(f"{n},0.9,0.1,1\n" for n in range(5))
GRADED = ("--metric", "faithfulness", "--threshold", "0.8")


@pytest.fixture(autouse=True)
def files(cli):
    Path("t.csv").write_text(SCORES)
    Path("t.xml").write_text('<testsuite><testcase name="0"/></testsuite>')


@pytest.mark.parametrize(
    ("name", "options", "refused"),
    [
        ("t.csv", (*GRADED, "--metric", "relevancy"), "--metric 'relevancy'"),
        ("t.csv", ("--scorer", "match"), "--scorer 'match'"),
        ("t.csv", ("--provider", "bot"), "--provider 'bot'"),
        ("t.csv", ("--filter", "none"), "--filter 'none'"),
        ("t.csv", ("--threshold", "7"), "--threshold 7"),
        ("t.xml", ("--threshold", "0.5"), "--threshold 0.5"),
        ("evalgate-baseline.jsonl", GRADED[:2], "--metric 'faithfulness'"),
        ("evalgate-baseline.jsonl", GRADED[2:], "--threshold 0.8"),
        ("evalgate-baseline.jsonl", ("--id-field", "id"), "--id-field 'id'"),
        ("evalgate-baseline.jsonl", ("--category-field", "id"), "--category-field 'id'"),
    ],
)
def test_an_option_that_acts_on_no_file_is_refused(cli, name, options, refused):
    cli("promote", "t.csv")
    done = cli("compare", name, name, *options)
    assert (done.code, refused in done.text, "has no effect" in done.text) == (4, True, True)


def test_an_option_need_act_on_only_one_file(cli):
    Path("renamed.csv").write_text(SCORES.replace("faithfulness", "truth"))
    assert cli("compare", "t.csv", "renamed.csv", *GRADED, "--metric", "truth").code == 0
    assert cli("promote", "t.csv", *GRADED).code == 0
    assert cli("compare", "evalgate-baseline.jsonl", "t.csv", *GRADED).code == 0
    assert cli("rank", "evalgate-baseline.jsonl", "t.csv", *GRADED, "--id-field=id").code == 0


def test_a_baseline_is_not_compared_with_grades_from_another_threshold(cli):
    cli("promote", "t.csv", *GRADED)
    done = cli("compare", "evalgate-baseline.jsonl", "t.csv", *GRADED[:3], "0.05")
    assert (done.code, "graded with --threshold '0.8'" in done.text) == (4, True)


def test_a_threshold_beside_a_grade_and_a_score_must_say_which():
    Path("t.csv").write_text("id,passed,score\na,1,0.2\n")
    with pytest.raises(InputError, match="Name that score with --metric"):
        read_run("t.csv", threshold=0.5)
    assert list(read_run("t.csv", threshold=0.5, metric="score").outcomes) == ["fail"]


def test_the_columns_that_could_be_ids_are_listed():
    Path("t.csv").write_text("user_input,reference,faithfulness\nWhy?,x,0.9\nHow?,x,0.8\n")
    with pytest.raises(InputError, match=r"--id-field. These could serve: 'user_input'\.$"):
        read_run("t.csv")
    assert read_run("t.csv", id_field="User Input").keys == ["Why?", "How?"]
    assert read_run("t.csv", id_field=["reference", "user_input"]).keys == ["x/Why?", "x/How?"]
    with pytest.raises(InputError, match="no column is named 'question'"):
        read_run("t.csv", id_field="question")


def test_tau_bench_has_trials_and_rewards_and_scores_a_crash_as_zero():
    rows = [
        {"task_id": 7, "trial": trial, "reward": reward, "info": info, "traj": [{"role": "user"}]}
        for trial, (reward, info) in enumerate([(1.0, {}), (0.0, {}), (0.0, {"error": "429"})])
    ]
    Path("t.json").write_text(json.dumps(rows))
    with pytest.raises(InputError, match="These could serve: 'task_id'"):
        read_run("t.json")
    run = read_run("t.json", id_field="task_id")
    assert [(s.case, s.sample, s.outcome) for s in run] == [
        ("7", 0, "pass"),
        ("7", 1, "fail"),
        ("7", 2, "error"),
    ]
    assert run.details[2].message == "429"


def test_langsmith_pairs_on_the_example_and_repeats_it():
    rows = ["q,,True,e1,run-1", "q,,False,e1,run-2", "r,Timeout(),False,e2,run-3"]
    Path("t.csv").write_text("\n".join(["inputs.q,error,feedback.ok,example_id,id", *rows]))
    assert [(s.case, s.sample, s.outcome) for s in read_run("t.csv", metric="feedback.ok")] == [
        ("e1", 0, "pass"),
        ("e1", 1, "fail"),
        ("e2", 0, "error"),
    ]


def test_another_table_with_both_ids_keeps_its_own():
    Path("t.csv").write_text("example_id,id,passed\ne,a,1\ne,b,0\n")
    assert read_run("t.csv").keys == ["a", "b"]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_table_may_be_under_a_key(indent):
    document = {"model": "m", "results": [{"id": "a", "passed": True}], "tags": ["x"]}
    Path("t.json").write_text(json.dumps(document, indent=indent))
    assert read_run("t.json").keys == ["a"]
