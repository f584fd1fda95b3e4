import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate import InputError, read_run
from pytest_evalgate.importers.numbers import NumberColumn
from pytest_evalgate.runs.run import GRADE


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text, name="t.csv", **options):
    Path(name).write_text(text, encoding="utf-8")
    return read_run(name, **options)


def costs(*cells, separator="\t"):
    rows = [("id", "passed", "cost"), *((f"q{n}", "1", cell) for n, cell in enumerate(cells))]
    return table("".join(separator.join(row) + "\n" for row in rows))


def values(run, name):
    return [None if math.isnan(value) else value for value in run.numbers[name].tolist()]


def test_every_column_of_numbers_or_of_true_and_false_is_kept():
    run = table(",id,Judge Score,grounded,note,passed\n0,a,4.5,TRUE,fine,1\n1,b,,no,odd,0\n")
    assert {name: values(run, name) for name in run.numbers} == {
        "judge_score": [4.5, None],
        "grounded": [1, 0],
    }
    assert list(run.outcomes) == ["pass", "fail"]
    assert "t.csv, line 2: in the column 'note', 'fine' is not a number" in run.unreadable["note"]


def test_a_table_of_metrics_needs_no_grade():
    run = table("case_id,score,characters\na,3,162\nb,,20\nc,,\n")
    assert list(run.outcomes) == ["scored", "scored", "error"]
    assert "--metric" in run.unreadable[GRADE]


def test_a_rating_may_be_named_grade():
    run = table("id,grade\na,1\nb,4\n")
    assert (list(run.outcomes), values(run, "grade")) == (["scored"] * 2, [1, 4])
    assert "line 3: the grade '4' is neither" in run.unreadable[GRADE]


def test_a_score_that_gives_the_grade_is_still_a_metric():
    run = table("id,score\na,3\nb,8\n", threshold=5)
    assert (list(run.outcomes), values(run, "score")) == (["fail", "pass"], [3, 8])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$0.02", "-$1", "$ 1,234.50"], [0.02, -1, 1234.5]),
        (["0,5", "1,234", "1.234,5", "0,125"], [0.5, 1.234, 1234.5, 0.125]),
        (["1,234,567", "1\u202f234", "1'234.5", "1.234"], [1234567, 1234, 1234.5, 1.234]),
        (["\u22122", "\uff15", "1e-3", " 7 "], [-2, 5, 0.001, 7]),
        (["85%", "8.2 %", "", "100%"], [0.85, 0.082, None, 1]),
        (["12 ms", "1,234.5ms", "N/A"], [12, 1234.5, None]),
        (["0,02 €", "€1"], [0.02, 1]),
        (["1", "", "NaN", "#N/A", "null"], [1, None, None, None, None]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert values(costs(*cells), "cost") == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "12 ms"], "'12 ms' and '1' have different units"),
        (["900 ms", "1.2 s"], "'1.2 s' and '900 ms' have different units"),
        (["1", "2 apples"], "'2 apples' is not a number"),
        (["1", "85%"], "'85%' and '1' have different units"),
        (["1", "inf"], "'inf' is not a number"),
        (["1", "1,2,3"], "'1,2,3' is not a number"),
        (["980", "1,234"], "could mark decimals or thousands"),
        (["0.5", "1,234"], "could mark decimals or thousands"),
        (["0.5", "0,5"], "different decimal marks"),
        (["0,5", "1.234"], "different decimal marks"),
    ],
)
def test_a_doubtful_cell_is_named_with_its_line(cells, message):
    run = costs(*cells)
    assert "cost" not in run.numbers
    assert run.unreadable["cost"].startswith("t.csv, line 3: in the column 'cost', ")
    assert message in run.unreadable["cost"]


def test_between_semicolons_a_point_may_separate_thousands():
    assert "decimals or thousands" in costs("980", "1.234", separator=";").unreadable["cost"]
    assert values(costs("0.5", "1.234", separator=";"), "cost") == [0.5, 1.234]


def test_a_doubtful_score_gives_no_grade():
    with pytest.raises(InputError, match=r"line 2: .* decimals or thousands"):
        table('id,score\na,"1,234"\n', threshold=2)


@pytest.mark.slow
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_amounts_are_read_back_in_any_style(cents, marks):
    column = NumberColumn(semicolons=marks[1] == ",")
    column.add(0, [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents])
    assert column.finish(len(cents)).tolist() == [c / 100 for c in cents]


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_json_metrics_may_start_or_spoil_far_down(name):
    rows = [{"id": n, "ndcg": n / 8, "safe": n % 2 == 0, "cost": 1} for n in range(4000)]
    rows[-1] |= {"late": "0.5", "cost": [1]}
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    run = table(lines if name.endswith("l") else json.dumps(rows), name)
    assert np.array_equal(run.numbers["ndcg"], np.arange(4000) / 8)
    assert (run.numbers["safe"].sum(), values(run, "late")[-2:]) == (2000, [None, 0.5])
    place = "line 4000" if name.endswith("l") else "the case '3999'"
    assert place in run.unreadable["cost"]


def test_the_number_of_metrics_is_limited():
    names = [f"m{n}" for n in range(101)]
    run = table(f"id,{','.join(names)}\na{',1' * 101}\n")
    assert (len(run.numbers), "limit of 100" in run.unreadable["m100"]) == (100, True)


@pytest.mark.parametrize(
    "command", [["compare", "t.csv"], ["promote"], ["plan"], ["noise", "t.csv"]]
)
def test_a_bad_cell_is_refused_once_the_policy_names_its_column(cli, command):
    Path("t.csv").write_text("id,passed,latency\na,1,3\nb,1,12 ms\n")
    assert cli("compare", "t.csv", "t.csv").code == 0
    Path("gate.yaml").write_text("metrics: {Latency: {better: lower, margin: 20%}}")
    done = cli(*command, "t.csv")
    assert (done.code, "t.csv, line 3: in the column 'latency', '12 ms'" in done.text) == (4, True)


def test_a_unit_far_below_plain_numbers_is_noticed():
    assert "different units" in costs(*["1"] * 600, "2 s").unreadable["cost"]


def test_a_threshold_on_percentages_is_a_share():
    assert list(table("id,score\na,85%\nb,7%\n", threshold=0.85).outcomes) == ["pass", "fail"]
    with pytest.raises(InputError, match="Write --threshold 80%"):
        read_run("t.csv", threshold=80)


@pytest.mark.parametrize(
    ("before", "after", "settings", "code", "words"),
    [
        ("100 ms", "200 ms", "better: lower, margin: 50", 1, "BLOCKED"),
        ("100 ms", "2 s", "better: lower, margin: 50", 4, "ms in evalgate-baseline.jsonl and s in"),
        ("85%", "40", "margin: 5%", 4, "no unit in b.csv"),
        ("85%", "40%", "margin: 0.05", 1, "BLOCKED"),
        ("85%", "40%", "margin: 5", 4, "Write 5%, or 0.05"),
        ("85%", "85%", "margin: 5%, ceiling: 100%", 0, ""),
    ],
)
def test_a_column_with_a_unit_is_gated_in_that_unit(cli, before, after, settings, code, words):
    for name, cell in (("a.csv", before), ("b.csv", after)):
        Path(name).write_text("id,m\n" + "".join(f"q{n},{cell}\n" for n in range(30)))
    Path("gate.yaml").write_text(f"metrics: {{M: {{{settings}}}}}")
    promoted = cli("promote", "a.csv")
    done = promoted if promoted.code else cli("compare", "evalgate-baseline.jsonl", "b.csv")
    assert (done.code, words in done.text) == (code, True)
