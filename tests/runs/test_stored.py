from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mutations import check_mutations, mutated
from support import run_of

from pytest_evalgate.errors import InputError
from pytest_evalgate.runs.records import Detail, End, Header, Sample
from pytest_evalgate.runs.run import Run
from pytest_evalgate.runs.stored import read_stored, write_run

text = st.text(max_size=12)
numbers = st.floats(allow_nan=False, allow_infinity=False)
details = st.builds(
    Detail,
    duration=st.none() | numbers,
    node=text,
    input=text,
    message=text,
    error_types=st.lists(text, max_size=2).map(tuple),
    recorded=st.dictionaries(text, text | numbers, max_size=2),
)
samples = st.builds(
    Sample,
    case=text,
    category=text,
    outcome=st.sampled_from(["pass", "fail", "error", "skip"]),
    fingerprint=st.text("0123456789abcdef", max_size=16),
    cluster=text,
    split=text,
    sample=st.integers(0, 99),
    repeats=st.integers(1, 9),
    detail=st.none() | details,
    measures=st.dictionaries(text, numbers, max_size=2),
    retest=st.booleans(),
)

# Format 1, as it was released. Every later release must read it whole.
FORMAT_1 = """\
{"evalgate":1,"run_id":"r1","purpose":"gate","time":"2027-01-02T08:00:00+00:00","commit":"abc",\
"labels":{"model":"m"},"grader_files":{"judge.py":"00ff"},"shard":[1,2],"seed":7}
{"case":"t[a]","category":"c","outcome":"pass","fingerprint":"0a"}
{"case":"t[b]","category":"c","outcome":"error","cluster":"k","split":"holdout","sample":1,\
"repeats":2,"detail":{"duration":0.5,"node":"t.py::t[b]","input":"q","message":"429",\
"error_types":["E"],"recorded":{"cost":0.25,"output":"o"}}}
{"samples":2,"problems":["Stopped."],"unselected":["t[c]"],"uncollected":["u.py"]}
"""


def test_format_1_reads_whole(tmp_path):
    (tmp_path / "run.jsonl").write_text(FORMAT_1)
    run = read_stored(tmp_path / "run.jsonl")
    time, grader = "2027-01-02T08:00:00+00:00", {"judge.py": "00ff"}
    assert run.header == Header(1, "r1", "gate", time, "abc", {"model": "m"}, grader, (1, 2), 7)
    detail = Detail(0.5, "t.py::t[b]", "q", "429", ("E",), {"cost": 0.25, "output": "o"})
    assert list(run) == [
        Sample("t[a]", "c", "pass", "0a"),
        Sample("t[b]", "c", "error", "", "k", "holdout", 1, 2, detail),
    ]
    assert run.end == End(2, ("Stopped.",), ("t[c]",), ("u.py",))


@pytest.mark.slow
@given(st.lists(samples, max_size=8, unique_by=lambda s: s.case), st.sampled_from(["", ".gz"]))
def test_a_stored_run_reads_back_whole(tmp_path_factory, rows, compression):
    path = tmp_path_factory.getbasetemp() / f"round-trip.jsonl{compression}"
    run = Run.of(rows)
    write_run(path, run)
    read = read_stored(path)
    assert (read.header, list(read), read.end) == (run.header, rows, run.end)


def test_a_file_cut_at_any_byte_is_never_taken_for_finished(tmp_path):
    whole = FORMAT_1.replace('"q"', '"問題"').encode().rstrip()
    path, header_length = tmp_path / "run.jsonl", whole.index(b"\n")
    for length in range(header_length):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            read_stored(path)
    for length in range(header_length, len(whole)):
        path.write_bytes(whole[:length])
        assert read_stored(path).end is None


def test_a_baseline_checked_out_on_windows_reads_the_same(tmp_path):
    (tmp_path / "unix.jsonl").write_text(FORMAT_1)
    (tmp_path / "windows.jsonl").write_text("\ufeff" + FORMAT_1, "utf-8", newline="\r\n")
    unix, windows = (read_stored(tmp_path / name) for name in ("unix.jsonl", "windows.jsonl"))
    assert (list(windows), windows.end) == (list(unix), unix.end)


@pytest.mark.slow
def test_a_mutated_run_never_ships_or_ends_in_a_traceback(cli):
    detail = Detail(0.5, "t.py::t[b]", "q", "no", ("E",), {"cost": 0.25, "output": "o"})
    outcomes = enumerate(["pass", "fail", "fail"])
    rows = [Sample(f"t[{n}]", "c", o, "0a", detail=detail, measures={"m": 2}) for n, o in outcomes]
    write_run(Path("run.jsonl"), Run.of(rows, Header(2, "r1", "gate", labels={"model": "m"})))
    check_mutations(cli, "run.jsonl", 250, "--report=report.html")


@pytest.mark.slow
def test_a_mutated_baseline_or_ledger_never_ends_in_a_traceback(cli):
    rows = list(run_of(2, a=[[True, False], [True, True], [False, False]]))
    hidden = [Sample(f"h{n}", "a", "pass", split="holdout") for n in range(3)]
    write_run(Path("run.jsonl"), Run.of(rows + hidden))
    assert cli("promote", "run.jsonl").code == 0
    look = ("compare", "evalgate-baseline.jsonl", "run.jsonl", "--holdout")
    assert cli(*look).code == 0
    for path in map(Path, ("evalgate-holdout.jsonl", "evalgate-baseline.jsonl")):
        content, codes = path.read_bytes(), set()
        for seed in range(60):
            path.write_bytes(mutated(content, seed))
            for done in (cli(*look), cli("promote", "run.jsonl")):
                assert done.code in (0, 1, 2, 4), done.raw
                codes.add(done.code)
        path.write_bytes(content)
        assert {0, 4} <= codes
