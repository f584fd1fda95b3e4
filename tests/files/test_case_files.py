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
        ("c.txt", "a", "save the cases as"),
        ("c.json", '{"cases": []}', "expected a list"),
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
