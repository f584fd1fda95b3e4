"""`evalgate compare` on large files, against a peer and against parsing them."""

import sys
from pathlib import Path

from timing import Command, Stopwatch, print_header, print_ratios, print_row, script
from timing_data import PLAIN, Suite, write_evalsig_run, write_stored, write_table

JUDGED = (0, 1)
_FILES = ("before.jsonl", "after.jsonl")
_MILLION = Suite(1_000_000, categories=20)
_METRICS = """
metrics:
  rating: {margin: 0.1}
  grounded: {margin: 2%}
  cost: {better: lower, margin: 10%}
"""
_PARSING_LOOP = """
import json, sys
def parse(path):
    with open(path) as file:
        for line in file:
            json.loads(line)
for path in sys.argv[1:]:
    parse(path)
"""


def against_evalsig(folder: Path, watch: Stopwatch) -> None:
    """One category and no clusters, for which evalsig picks its quickest test, McNemar's."""
    suite = Suite(100_000, categories=1)
    for seed, name in enumerate(_FILES):
        write_table(folder / name, suite.rows(seed))
        write_evalsig_run((folder / name).with_suffix(".json"), suite.rows(seed))
    peer = [script("evalsig"), "compare", "--baseline=before.json", "--candidate=after.json"]
    commands = {
        "evalsig compare": Command(peer, folder),
        "evalgate compare": _compare(folder),
        "evalgate compare, with three metrics": _with_metrics(folder / "metrics", suite),
    }
    print_ratios("100,000 cases a side", watch.times(2).race(commands))


def against_parsing(folder: Path, watch: Stopwatch) -> None:
    def measure(name: str) -> None:
        loop = Command([sys.executable, "-c", _PARSING_LOOP, *_FILES], folder)
        parsing, ours = watch.race({"loop": loop, "ours": _compare(folder)}).values()
        times = f"{parsing.seconds:.2f}", f"{ours.seconds:.2f}"
        print_row(
            [name, *times, f"{ours.seconds / parsing.seconds:.2f}x", f"{ours.megabytes:,.0f}"]
        )

    print_header("A million rows a side", "files", "loop, s", "compare, s", "ratio", "peak MB")
    before, after = (folder / name for name in _FILES)
    write_table(before, _MILLION.rows(0))
    write_table(after, _MILLION.rows(1))
    measure("tables of id, category and grade")
    write_table(after, _MILLION.rows(1, reordered=True))
    measure("the candidate in another order")
    for column in ("cluster", "score", "output"):
        for seed, path in enumerate((before, after)):
            write_table(path, _MILLION.rows(seed), (*PLAIN, column))
        measure(f"with the column `{column}`")
    write_stored(before, _MILLION, 0, details=False)
    write_stored(after, _MILLION, 1, details=False)
    measure("two baselines")
    write_stored(after, _MILLION, 1, details=True)
    measure("a baseline, and a run with inputs and outputs")


def _with_metrics(folder: Path, suite: Suite) -> Command:
    folder.mkdir()
    (folder / "gate.yaml").write_text(_METRICS)
    for seed, name in enumerate(_FILES):
        write_table(folder / name, suite.rows(seed), (*PLAIN, "rating", "grounded", "cost"))
    return _compare(folder)


def _compare(folder: Path) -> Command:
    return Command([script("evalgate"), "compare", *_FILES], folder, JUDGED)
