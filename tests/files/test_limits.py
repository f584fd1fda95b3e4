"""Input past each limit is refused by a process whose memory and processor time are capped."""

import gzip
import subprocess
import sys

import pytest

from pytest_evalgate.files import limits

resource = pytest.importorskip("resource")
ROW = b'{"case_id": "a", "passed": true}\n'
LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


def sparse(size):
    return lambda file: file.truncate(size)


def content(data):
    return lambda file: file.write(data())


CASES = {
    "file size": ("t.jsonl", sparse(limits.FILE_BYTES + 1), "limit of 1,024 MiB"),
    "decompressed size": (
        "t.jsonl.gz",
        content(lambda: gzip.compress(ROW * (limits.MIB // len(ROW) + 1)) * 1025),
        "limit of 1,024 MiB",
    ),
    "line length": (
        "t.jsonl",
        content(lambda: ROW + b" " * 20 * limits.MIB),
        "line 2: the line is",
    ),
    "lines": ("t.jsonl", content(lambda: ROW + b"\n" * limits.FILE_LINES), "10,000,000 lines"),
    "columns": ("t.csv", content(lambda: b"id,passed" + b",x" * 2000 + b"\n"), "1,000 columns"),
    "JSON nesting": ("t.jsonl", content(lambda: b'{"a":' + b"[" * 10**6), "nested deeper"),
    "repeats": (
        "t.csv",
        content(lambda: b"id,sample,passed\n" + b"".join(b"a,%d,1\n" % n for n in range(1001))),
        "limit of 1,000 samples",
    ),
    "policy size": ("gate.yaml", sparse(limits.POLICY_BYTES + 1), "limit of 1 MiB"),
    "YAML nesting": ("gate.yaml", content(lambda: b"[" * 500_000), "nested deeper"),
    "YAML aliases": ("gate.yaml", content(LAUGHS.encode), "aliases expand past"),
    "YAML cycle": ("gate.yaml", content(lambda: b"&a {defaults: *a}"), "aliases expand past"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (1024 * limits.MIB,) * 2)


@pytest.mark.parametrize("limit", CASES)
@pytest.mark.slow
def test_input_past_a_limit_is_refused(tmp_path, limit):
    name, write, message = CASES[limit]
    (tmp_path / "fine.jsonl").write_bytes(ROW)
    with (tmp_path / name).open("wb") as file:
        write(file)
    candidate = "fine.jsonl" if name == "gate.yaml" else name
    command = [sys.executable, "-m", "pytest_evalgate", "compare", "fine.jsonl", candidate]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=capped, capture_output=True, text=True)
    assert done.returncode == 4, done.stderr
    assert message in done.stderr
