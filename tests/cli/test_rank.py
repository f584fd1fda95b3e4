from pathlib import Path

import pytest
from support import run_of, write_table


def write_runs(**passes):
    for name, count in passes.items():
        write_table(f"{name}.csv", run_of(main=[n < count for n in range(1000)]))
    return [f"{name}.csv" for name in passes]


def test_a_variant_that_is_ten_points_better_is_found(cli):
    result = cli("rank", *write_runs(base=800, a=790, b=900, c=805), "--report", "report.json")
    report = result.report
    assert result.text.startswith("b.csv is the best of 3 variants, at +10.0 points")
    assert (result.code, report["winner"], report["winner_shown"]) == (0, "b.csv", True)
    ranked = [(variant["name"], variant["change"]) for variant in report["variants"]]
    assert ranked == [("b.csv", 0.1), ("c.csv", 0.005), ("a.csv", -0.01)]
    low, high = report["variants"][0]["interval"]
    assert 0 < report["selection_bias"] < low < 0.1 < high
    assert "split: holdout" in result.text


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ({"a": 803, "b": 802}, "its gain could be luck"),
        ({"a": 803, "b": 802}, "can't be told from the runner-up, b.csv"),
        ({"a": 803}, "the only variant, gains 0.3 points, which could be noise"),
        ({"a": 700, "b": 800}, "No variant beats the baseline"),
    ],
)
def test_it_claims_no_more_than_was_seen(cli, passes, words):
    result = cli("rank", *write_runs(base=800, **passes), "--report", "report.json")
    assert words in result.text and result.report["winner_shown"] is False


def test_the_answer_says_when_the_gate_would_block_the_winner(cli):
    write_table("base.csv", run_of(safety=[True] * 20, style=[False] * 100))
    write_table("v.csv", run_of(safety=[False] * 20, style=[True] * 100))
    result = cli("rank", "base.csv", "v.csv", "--report", "report.json")
    assert result.report["summary"].endswith("But the gate would block it.")
    assert "would block v.csv, in safety" in result.text


def test_the_holdout_plays_no_part_and_is_not_spent(cli):
    results = {"base": "0000", "<i>": "1000", "tuned": "0111"}
    rows = [
        f"{run},{case},{'holdout' if case else 'dev'},{passed}"
        for run, answers in results.items()
        for case, passed in enumerate(answers)
    ]
    Path("all.csv").write_text("\n".join(["run_id,case_id,split,passed", *rows]))
    result = cli("rank", "all.csv@base", "all.csv", "--report", "rank.html")
    assert result.text.startswith("all.csv@<i> is the best of 2 variants")
    assert "the holdout's 3 cases" in result.text
    assert "<i>" not in Path("rank.html").read_text(encoding="utf-8")
    assert not Path("evalgate-holdout.jsonl").exists()


def test_a_report_cannot_replace_a_variant(cli):
    (base,) = write_runs(base=800)
    Path("v.json").write_text('[{"id": "main/00000", "passed": true}]')
    result = cli("rank", base, "v.json", "--report", "v.json")
    assert result.code == 4 and "would overwrite an input" in result.text
