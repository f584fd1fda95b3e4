import gzip
import json
from pathlib import Path

import pytest
from mutations import check_mutations

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = [
    {"id": f"q{n // 2}", "category": "a", "cluster": n // 4, "sample": n % 2, "run_id": "r"}
    | {"passed": n % 3 > 0, "cost": 0.5, "output": "text"}
    for n in range(6)
]
CSV = "".join(",".join(map(str, row)) + "\n" for row in (ROWS[0], *(r.values() for r in ROWS)))
PROMPTFOO = (FIXTURES / "promptfoo.jsonl").read_text().splitlines()[-12:-4]
LM_EVAL = {"doc": {"q": "?"}, "arguments": [["?"]], "resps": [["a"]], "filtered_resps": ["a"]} | {
    "filter": "none",
    "metrics": ["acc"],
    "doc_hash": "ab",
    "acc": 1.0,
}
FILES = {
    "t.csv": CSV,
    "t.csv.gz": CSV,
    "t.jsonl": "\n".join(map(json.dumps, ROWS)),
    "t.json": json.dumps(ROWS, indent=1),
    "promptfoo.jsonl": "\n".join(PROMPTFOO),
    "promptfoo.json": '{"results": {"results": [\n' + ",\n".join(PROMPTFOO) + "]}}",
    "samples_qa.jsonl": "\n".join(
        json.dumps(LM_EVAL | {"doc_id": n, "acc": n // 2}) for n in range(3)
    ),
    "deepeval.json": (FIXTURES / "deepeval.json").read_text(),
    "pydantic_evals.json": (FIXTURES / "pydantic_evals.json").read_text(),
    "promptfoo_graders.json": (FIXTURES / "promptfoo_graders.json").read_text(),
    "jest.xml": (FIXTURES / "jest.xml").read_text(),
    "junit.xml": """<testsuites><testsuite name="s">
<testcase classname="m" name="a[1]" time="0.1"><failure message="assert 0">E</failure></testcase>
<testcase classname="m" name="b"><error type="x.Error" message="no"/></testcase>
<testcase name="c"><properties><property name="cost" value="2"/></properties></testcase>
</testsuite></testsuites>""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_ends_in_a_verdict_or_a_clear_error(cli, name):
    content, zipped = FILES[name].encode(), name.endswith(".gz")
    Path(name).write_bytes(gzip.compress(content, mtime=0) if zipped else content)
    assert cli("compare", name, name).code in (0, 2)
    check_mutations(cli, name, 60)
