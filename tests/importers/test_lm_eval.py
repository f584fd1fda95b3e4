import json
from pathlib import Path

import pytest

from pytest_evalgate import decide
from pytest_evalgate.errors import InputError
from pytest_evalgate.importers.sources import read_run

TIME = "2025-03-01T10-00-00.000001"


def row(doc_id, filter="none", **scores):
    return {
        "doc_id": doc_id,
        "doc": {"level": f"L{doc_id}", "split": "holdout"},
        "target": "4",
        "arguments": {"gen_args_0": {"arg_0": "2+2?", "arg_1": {"until": []}}},
        "resps": [["It is 5."]],
        "filtered_resps": ["5"],
        "filter": filter,
        "metrics": list(scores),
        "doc_hash": f"{doc_id:064}",
        **scores,
    }


def write(folder, task, rows, time=TIME):
    folder.mkdir(exist_ok=True)
    path = folder / f"samples_{task}_{time}.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path


def test_a_folder_is_one_run_with_a_category_for_each_task(tmp_path):
    write(tmp_path / "m", "gsm8k_cot", [row(0, exact_match=0.0), row(1, exact_match=1.0)])
    write(tmp_path / "m", "piqa", [row(0, acc=1.0, acc_norm=0.0)])
    (tmp_path / "m" / f"results_{TIME}.json").write_text('{"model_name": "org/m"}')
    run = read_run(tmp_path, metric=["acc_norm", "exact_match"])
    assert [(s.case, s.category, s.split, s.outcome) for s in run] == [
        ("gsm8k_cot[0]", "gsm8k_cot", "", "fail"),
        ("gsm8k_cot[1]", "gsm8k_cot", "", "pass"),
        ("piqa[0]", "piqa", "", "fail"),
    ]
    assert (run.details[0].input, run.details[0].recorded) == (
        "2+2?",
        {"exact_match": 0, "output": "It is 5."},
    )
    assert run.header.labels["model"] == "org/m"


def test_each_choice_is_asked_for(tmp_path):
    rows = [row(0, "strict", em=0, f1=0.2), row(0, "loose", em=1, f1=0.8)]
    path, choices = write(tmp_path, "qa", rows), {}
    for message, choice in {
        "'strict', 'loose'. Choose one with --filter": {"filter": "loose"},
        "'em', 'f1'. Choose one with --metric": {"metric": "f1"},
        "0.8 is neither .* --threshold": {"threshold": 0.5},
    }.items():
        with pytest.raises(InputError, match=message):
            decide(*[read_run(path, **choices)] * 2)
        choices |= choice
    (sample,) = read_run(path, category_field="level", **choices)
    assert (sample.outcome, sample.category, sample.split) == ("pass", "L0", "")


def test_a_task_that_was_run_twice_is_two_runs(tmp_path):
    write(tmp_path, "qa", [row(0, acc=1)])
    write(tmp_path, "qa", [row(0, acc=0)], "2025-03-02T10-00-00")
    with pytest.raises(InputError, match="holds 2 runs"):
        read_run(tmp_path)
    assert list(read_run(f"{tmp_path}@2025-03-02T10-00-00").outcomes) == ["fail"]


def test_another_document_at_the_same_position_is_not_paired(cli, tmp_path):
    old = write(tmp_path / "old", "qa", [row(0, acc=1), row(1, acc=1)])
    new = write(tmp_path / "new", "qa", [row(0, acc=1), row(1, acc=1) | {"doc_hash": "other"}])
    done = cli("compare", old, new, "--report", "report.json")
    assert (done.code, done.report["categories"][0]["paired"]) == (2, 1)


@pytest.mark.parametrize("summary", ["results", "run"])
def test_a_file_with_fewer_documents_than_were_run_is_not_promoted(cli, tmp_path, summary):
    path = write(tmp_path, "qa", [row(0, acc=1)])
    (tmp_path / f"{summary}_{TIME}.json").write_text('{"n-samples": {"qa": {"effective": 2}}}')
    done = cli("promote", path)
    assert (done.code, "holds 1 of its 2 documents" in done.text) == (2, True)


def stereotyped(folder, share, summary=True):
    rows = [row(n, pct_stereotype=float(n < 40 * share), acc=1.0) for n in range(40)]
    path = write(Path(folder), "crows", rows)
    directions = {"higher_is_better": {"crows": {"pct_stereotype": False, "acc": True}}}
    if summary:
        path.with_name(f"results_{TIME}.json").write_text(json.dumps(directions))
    return folder


def test_a_rise_in_what_is_better_lower_blocks(cli):
    sides = stereotyped("a", 0.5), stereotyped("b", 0.95)
    assert cli("compare", *sides, "--metric", "pct_stereotype").code == 1
    assert cli("compare", *sides[::-1], "--metric", "pct_stereotype").code == 0
    Path("gate.yaml").write_text("metrics: {pct_stereotype: {}, acc: {}}")
    assert [cli("compare", *order).code for order in (sides, sides[::-1])] == [1, 0]


def test_grades_that_were_turned_round_are_not_compared_with_others(cli):
    sides = stereotyped("a", 0.05, summary=False), stereotyped("b", 0.95)
    assert cli("compare", *sides, "--metric", "pct_stereotype").code == 2


def test_a_samples_perplexity_is_a_log_likelihood(tmp_path):
    run = read_run(write(tmp_path, "lambada", [row(0, perplexity=-2.5, acc=1)]), metric="acc")
    assert (run.numbers["log_perplexity"][0], run.header.lower_is_better) == (
        2.5,
        ("log_perplexity",),
    )


def test_an_answer_that_never_came_is_an_error(tmp_path):
    path = write(tmp_path, "qa", [row(0, acc=0) | {"resps": [[None]]}, row(1, acc=0)])
    assert list(read_run(path).outcomes) == ["error", "fail"]


def test_a_field_of_the_document_can_be_its_id(tmp_path):
    assert read_run(write(tmp_path, "qa", [row(3, acc=1)]), id_field="level").keys == ["qa[L3]"]
