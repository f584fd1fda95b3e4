"""Small builders that the tests share."""

import csv
import os
import tempfile
from functools import cache
from pathlib import Path

from pytest_evalgate.importers.choices import Choices
from pytest_evalgate.importers.sources import named_runs
from pytest_evalgate.policy.loading import load_policy
from pytest_evalgate.runs.records import Sample
from pytest_evalgate.runs.run import Run

# CI sets this once, for the tests that take minutes at their full size.
THOROUGH = bool(os.environ.get("EVALGATE_TEST_THOROUGH"))


@cache
def policy_of(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "gate.yaml").write_text(text, encoding="utf-8")
        return load_policy(path)


def outcomes(cases, *, broken=0, fixed=0):
    """A baseline's and a candidate's outcomes with these counts; the other cases pass in both."""
    same = [True] * (cases - broken - fixed)
    return [True] * broken + [False] * fixed + same, [False] * broken + [True] * fixed + same


def samples_of(results, category="main", cluster_size=None):
    """A case for each result: True, False, an outcome's name, or a list of those for repeats."""
    for index, result in enumerate(results):
        repeats = result if isinstance(result, list | tuple) else [result]
        for number, outcome in enumerate(repeats):
            yield Sample(
                case=f"{category}/{index:05}",
                category=category,
                outcome=outcome if isinstance(outcome, str) else "pass" if outcome else "fail",
                cluster=f"{category}/{index // cluster_size}" if cluster_size else "",
                sample=number,
                repeats=len(repeats),
            )


def run_of(cluster_size=None, **categories):
    return Run.of(
        sample
        for name, results in categories.items()
        for sample in samples_of(results, name, cluster_size)
    )


def write_table(path, run):
    grades = {"pass": 1, "fail": 0}
    with open(path, "w", newline="", encoding="utf-8") as stream:
        table = csv.writer(stream)
        table.writerow(["case_id", "category", "cluster", "sample", "split", "passed"])
        for row in run:
            grade = grades.get(row.outcome, "")
            table.writerow([row.case, row.category, row.cluster, row.sample, row.split, grade])
    return path


def read_runs(path):
    return list(named_runs(str(path), None, Choices({})).values())
