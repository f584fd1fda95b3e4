import json

import pytest
from mutations import mutated

from pytest_evalgate.errors import InputError
from pytest_evalgate.files.case_files import read_cases

FILES = {
    "c.jsonl": '{"id": "a", "category": "x", "q": [1, 2]}\n{"id": "b", "q": {"k": null}}\n',
    "c.json": '[{"id": "a", "category": "x", "q": [1, 2]},\n{"id": "b", "q": 2.5}]\n',
    "c.csv": 'id,category,q\na,x,"one, two"\nb,y,three\n',
    "c.yaml": "- &first {id: a, day: 2027-01-02, n: 0x1f}\n- <<: *first\n  id: b\n  q: !!int 3\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_a_mutated_case_file_gives_cases_or_a_clear_error(tmp_path, name):
    path, refused = tmp_path / name, 0
    for seed in range(400):
        path.write_bytes(mutated(FILES[name].encode(), seed))
        try:
            read_cases(path)
        except InputError as error:
            assert str(error).startswith(str(path))
            refused += 1
    assert 0 < refused < 400


def test_a_csv_column_is_found_by_either_spelling(tmp_path):
    (tmp_path / "c.csv").write_text("Question Text;Expected\nhi;there\n")
    (row,) = read_cases(tmp_path / "c.csv")
    assert (row["Question Text"], row["question_text"], row.get("EXPECTED")) == (
        "hi",
        "hi",
        "there",
    )
    assert "absent" not in row


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "- refuse: true\n- refuse: no", 'line 2: no is text, .* Write false, or "no"'),
        ("c.yaml", "cases:\nchecks: [{Equals: 1}]", "expected a list"),
        ("c.json", '{"cases": {"a": {}}, "checks": [{"Equals": 1}]}', "expected a list"),
        ("c.yaml", "id: a\nmessages: [{role: user}, {role: bot}]", "expected a list"),
        ("c.yaml", "id: a\n---\nid: b", "Remove the ---"),
        ("c.yaml", "good: [{q: 1}]\nbad: [{q: 2}]", "several lists: 'good', 'bad'"),
        ("c.yaml", "id: a\ntags: [x, y]", "expected a list"),
        ("c.csv", "utterance\nhello, there\nthanks, bye\n", "line 2: the row has 2 cells"),
        ("c.csv", "text,intent\nhi, you,a\nwell, what,question\n", "line 2: the row has 3"),
        ("c.txt", "a", "save the cases as"),
        ("c.jsonl", '{"id": 1}\n{"id": 2,}\n', "line 2: it is not valid JSON"),
        ("c.csv", "id,q\n,-\na,x\n", "line 2: the row has no id and no text"),
        ("c.json", "", "it is empty"),
        ("c.yaml", "- id:\xa0a\n  q: x", "no-break space"),
        ("c.csv", "id,q\na,one, two\n", "line 2: the row has 3 cells"),
        ("c.csv", "id,q,n\na,x,1\nTotal,,1\n", "line 3: the last row is a total"),
        ("c.yaml", "- {id: a}\n- {id: a}", "line 2: the id 'a' is repeated from line 1"),
    ],
)
def test_a_bad_case_file_names_the_place_and_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_cases(tmp_path / name)


@pytest.mark.parametrize("word", ["question", "answer", "id", "input"])
@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_first_row_that_can_be_the_header_is_the_header(tmp_path, word, end):
    rows = ["utterance,intent", "hello,greeting", f"category,{word}", "thanks,closing"]
    (tmp_path / "c.csv").write_text(end.join(rows) + ",a note" * ("," in end))
    utterances = [row["utterance"] for row in read_cases(tmp_path / "c.csv")]
    assert utterances == ["hello", "category", "thanks"]


@pytest.mark.parametrize("title", ["Cases;;\n", "Cases\n\n", "Cases;;\nSaved:;today;\n;;\n"])
def test_a_title_is_passed_over(tmp_path, title):
    (tmp_path / "c.csv").write_text(f"{title}text;intent;n\nhi, you;question;1\n")
    assert read_cases(tmp_path / "c.csv") == [{"text": "hi, you", "intent": "question", "n": "1"}]


@pytest.mark.parametrize(
    "text",
    [
        "012",
        "12:30",
        "1:30.5",
        "1_000",
        "0x1F",
        "+4930123",
        "2027-01-02",
        "00.5",
        "=",
        "NO",
        "yes",
        "Off",
    ],
)
def test_yaml_text_reaches_the_eval_as_typed(tmp_path, text):
    (tmp_path / "c.yaml").write_text(f"- a: {text}\n  b:\n  - {text}\n")
    assert read_cases(tmp_path / "c.yaml") == [{"a": text, "b": [text]}]


def test_yaml_keeps_what_json_would_read_and_what_is_tagged(tmp_path):
    text = '- {id: 1.10, category: no, on: [-12, 0.5, 1.0e+3, True, null, "NO", !!int 012]}'
    (tmp_path / "c.yaml").write_text(text)
    assert read_cases(tmp_path / "c.yaml") == [
        {"id": "1.10", "category": "no", "on": [-12, 0.5, 1000, True, None, "NO", 10]}
    ]


@pytest.mark.parametrize("name", ["c.json", "c.yaml"])
def test_cases_may_be_under_a_key(tmp_path, name):
    case = {"name": "france", "inputs": "Capital?", "metadata": {"category": "west"}}
    (path := tmp_path / name).write_text(
        json.dumps({"evaluators": [{"Equals": 1}], "cases": [case]})
    )
    assert read_cases(path) == [case | {"id": "france", "category": "west"}]
    path.write_text(json.dumps({"version": 2, "tags": ["a"], "examples": [{"q": 1}]}))
    assert read_cases(path) == [{"q": 1}]


@pytest.mark.parametrize("name", ["c.json", "c.yaml"])
@pytest.mark.parametrize(
    ("document", "cases"),
    [
        ({"cases": [], "checks": [{"Equals": 1}]}, []),
        ({"providers": [{"id": "bot"}], "tests": [{"q": 1}]}, [{"q": 1}]),
        ({"tools": [{"name": "search"}], "questions": [{"q": 1}]}, [{"q": 1}]),
    ],
)
def test_another_list_is_not_taken_for_the_cases(tmp_path, name, document, cases):
    (tmp_path / name).write_text(json.dumps(document))
    assert read_cases(tmp_path / name) == cases


def test_a_quoted_no_may_stand_beside_true(tmp_path):
    (tmp_path / "c.yaml").write_text("- {a: true, b: SE}\n- {a: 'no', b: NO}")
    assert read_cases(tmp_path / "c.yaml") == [{"a": True, "b": "SE"}, {"a": "no", "b": "NO"}]


def test_a_row_with_a_note_below_a_blank_line_is_no_header(tmp_path):
    (tmp_path / "c.csv").write_text("text,intent,\nhi,greet,\n,,\nbye,close,unsure\nok,agree,\n")
    assert [row["text"] for row in read_cases(tmp_path / "c.csv")] == ["hi", "bye", "ok"]
