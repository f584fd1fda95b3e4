"""The reference table, from files and from Python."""

import pytest
from reference_table import TABLE, check_row
from support import outcomes, run_of, write_table

from pytest_evalgate import decide
from pytest_evalgate.reports.json import decision_document


@pytest.mark.parametrize("row", TABLE, ids=str)
def test_through_compare(cli, row):
    before, after = outcomes(row.cases, broken=row.broken, fixed=row.fixed)
    write_table("before.csv", run_of(main=before))
    write_table("after.csv", run_of(main=after))
    done = cli("compare", "before.csv", "after.csv", "--report", "report.json")
    check_row(row, done.code, done.report)


@pytest.mark.parametrize("row", TABLE, ids=str)
def test_through_the_python_api(row):
    before, after = outcomes(row.cases, broken=row.broken, fixed=row.fixed)
    decision = decide(run_of(main=before), run_of(main=after))
    check_row(row, decision.exit_code, decision_document(decision))
