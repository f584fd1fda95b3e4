"""Seeded results to time the commands on, written a row at a time."""

import json
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_evalgate.runs.keys import digest
from pytest_evalgate.runs.records import Detail, End, Header, Sample
from pytest_evalgate.runs.stored import line

CLUSTER_SIZE = 5
PLAIN = ("case_id", "category", "passed")
_STRIDE = 7919  # a prime, so stepping by it visits every case once


class Row(NamedTuple):
    case_id: str
    category: str
    cluster: str
    sample: int
    passed: bool
    score: float
    output: str

    @property
    def rating(self) -> int:
        return 1 + round(4 * self.score)

    @property
    def grounded(self) -> bool:
        return self.score > 0.1

    @property
    def cost(self) -> float:
        return round(0.002 * math.exp(3 * self.score), 8)


class Suite(NamedTuple):
    """As in the calls benchmark, 95% of samples pass and 7.6% flip between runs."""

    cases: int
    categories: int
    repeats: int = 1

    def rows(self, seed: int, *, reordered: bool = False) -> Iterator[Row]:
        difficulty, luck = random.Random(0), random.Random(f"run {seed}")
        chances = [difficulty.betavariate(3.8, 0.2) for _ in range(1009)]
        for place in range(self.cases):
            case = place * _STRIDE % self.cases if reordered else place
            cluster = case // CLUSTER_SIZE
            for sample in range(self.repeats):
                draw = luck.random()
                yield Row(
                    case_id=f"case-{case:07}",
                    category=f"category-{cluster % self.categories:03}",
                    cluster=f"cluster-{cluster:06}",
                    sample=sample,
                    passed=draw < chances[case % len(chances)],
                    score=round(1 - draw, 6),
                    output=f"The answer to question {case} is {draw:.12f}, as far as I can tell.",
                )


def write_table(path: Path, rows: Iterable[Row], columns: Sequence[str] = PLAIN) -> None:
    with path.open("w") as file:
        for row in rows:
            file.write(json.dumps({name: getattr(row, name) for name in columns}) + "\n")


def write_stored(path: Path, suite: Suite, seed: int, *, details: bool) -> None:
    """With `details`, what the plugin saves; without, what a baseline holds."""
    with path.open("wb") as file:
        file.write(line(Header.new("gate" if details else "baseline")))
        for row in suite.rows(seed):
            detail = Detail(
                duration=row.score,
                node=f"test_suite.py::test_answer[{row.case_id}]",
                input=f"What is the answer in {row.case_id}?",
                message="" if row.passed else "assert answer == expected",
                recorded={"output": row.output, "score": row.score},
            )
            sample = Sample(
                case=f"test_answer[{row.case_id}]",
                category=row.category,
                outcome="pass" if row.passed else "fail",
                fingerprint=digest(row.case_id),
                cluster=row.cluster if suite.repeats > 1 else "",
                sample=row.sample,
                repeats=suite.repeats,
                detail=detail if details else None,
            )
            file.write(line(sample))
        file.write(line(End(suite.cases * suite.repeats)))


def write_evalsig_run(path: Path, rows: Iterable[Row]) -> None:
    """evalsig's own format, RunFrame JSON."""
    names = {"run_id": path.stem, "model_id": path.stem, "task_id": "task", "metric_name": "passed"}
    with path.open("w") as file:
        file.write(json.dumps(names).removesuffix("}") + ', "items": [')
        for place, row in enumerate(rows):
            item = json.dumps({"item_id": row.case_id, "score": int(row.passed)})
            file.write(f",{item}" if place else item)
        file.write("]}")
