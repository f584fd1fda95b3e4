"""The reference table, through real pytest runs."""

import pytest
from projects import XDIST
from reference_table import TABLE, check_row
from support import THOROUGH

SUITE = """
import pytest
from model import SCRIPT

@pytest.mark.evalgate(category="main")
@pytest.mark.parametrize("n", range({cases}))
def test_it(n):
    assert n not in range(*SCRIPT["wrong"])
"""


@pytest.mark.parametrize("row", [row for row in TABLE if THOROUGH or row.cases <= 1000], ids=str)
@pytest.mark.slow
def test_serially_and_under_xdist(project, row):
    project.write("test_it.py", SUITE.format(cases=row.cases))
    # pytester's in-process runs keep every hook call, which is slow for a large suite.
    how = {"subprocess": row.cases > 300}
    project.script({"wrong": [row.broken, row.broken + row.fixed]})
    project.update("-q", **how).expect(0)
    project.script({"wrong": [0, row.broken]})
    for workers in ((), XDIST):
        outcome = project.gate("-q", *workers, **how)
        check_row(row, outcome.code, outcome.report)
