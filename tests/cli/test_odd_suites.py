"""`init`, `plan`, `noise` and `rank` on small, degenerate suites."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import THOROUGH

VALUES = ([0], [1], [3.5], [0, 1], [-2, 2], [1, 2, 3, 4, 5], [1e-8, 3e-8, ""], [0, 0, 0, 1e9])
GRADES = ([1], [0], [0, 1], [1] * 9 + [0, ""], None)
RULES = ("regression", "non_inferiority", "must_pass", "no_new_failures")


def pick(random, choices):
    return choices[random.integers(len(choices))]


def write_tables(random):
    grades, values = pick(random, GRADES), pick(random, VALUES)
    cases, repeats, cluster = (pick(random, sizes) for sizes in ([1, 2, 7, 30], [1, 5], [0, 1, 40]))
    for name in "abc":
        rows = ["id,category,cluster,sample,value" + ",passed" * bool(grades)]
        for case, sample in np.ndindex(cases, repeats):
            cells = [case, f"c{case % 2}", case % cluster if cluster else "", sample]
            cells += [pick(random, choices) for choices in (values, grades) if choices]
            rows.append(",".join(map(str, cells)))
        Path(f"{name}.csv").write_text("\n".join(rows))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(300 if THOROUGH else 8))
def test_each_command_gives_real_numbers_or_a_clear_refusal(cli, seed):
    random = np.random.default_rng(seed)
    write_tables(random)
    if (written := cli("init", "a.csv")).code:
        assert written.code == 4, written.raw
        return
    assert cli("compare", "a.csv", "a.csv").code in (0, 2)
    Path("gate.yaml").write_text(
        f"defaults: {{rule: {pick(random, RULES)}, severity: {pick(random, ['high', 'low'])}, "
        f"floor: 50%}}\nmetrics: {{value: {{margin: {pick(random, [0, 0.1])}, ceiling: 1, "
        f"better: {pick(random, ['higher', 'lower'])}}}}}"
    )
    for command in (
        "plan a.csv",
        "plan a.csv b.csv",
        "noise a.csv b.csv",
        "rank a.csv b.csv c.csv",
    ):
        result = cli(*command.split(), "--report=report.json", "--report=page.html")
        assert result.code in (0, 4), result.raw
        if not result.code:
            assert not re.search(r"\b(nan|inf|None)\b", result.text), result.raw
            assert not re.search(r'"[^"]*(nan|inf)%?"', Path("page.html").read_text("utf-8"))
            for test in json.loads(Path("report.json").read_text()).get("metrics", ()):
                assert all(0 <= (p or 0) <= 1 for p in test.get("block_chance", {}).values())
