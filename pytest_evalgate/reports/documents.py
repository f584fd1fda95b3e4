"""What the reports of a decision share, beyond its sentences and its table."""

from collections.abc import Sequence
from typing import TypeVar

from ..gate.decision import Decision, Result
from ..runs.records import Header
from .figures import NONE, categories, counted, excerpt
from .layout import Column
from .summary import Table, listed_results

MOST_ROWS_IN_VIEW = 12
_Row = TypeVar("_Row")


def facts(decision: Decision) -> list[str]:
    """The size of the comparison, for under the verdict."""
    compared = counted(decision.total.paired, "case")
    return [
        f"{compared} compared in {categories(len(decision.categories))}",
        f"exit code {decision.exit_code}",
    ]


def in_view_and_folded(decision: Decision, rows: Sequence[_Row]) -> tuple[list[_Row], list[_Row]]:
    """Of a row for each listed result, the first categories and the pools stay in view."""
    pools = len(decision.categories)
    cut = pools if pools <= MOST_ROWS_IN_VIEW + 3 else MOST_ROWS_IN_VIEW
    return [*rows[:cut], *rows[pools:]], list(rows[cut:pools])


def more_categories(count: int) -> str:
    return counted(count, "more category", "more categories")


def results_with_cases(decision: Decision) -> list[Result]:
    return [r for r in listed_results(decision) if r.broken_cases or r.fixed_cases]


def runs_table(decision: Decision) -> Table:
    """Where each side came from, without the rows that neither has."""
    headers = decision.baseline, decision.candidate
    before, after = map(_provenance, headers)
    rows = [[name, before[name], after[name]] for name in before]
    for name in sorted({name for header in headers for name in header.labels}):
        rows.append([f"label {name}", *(header.labels.get(name, "") for header in headers)])
    columns = [Column(title, numeric=False) for title in ("", "baseline", "candidate")]
    return columns, [[excerpt(c, 200) or NONE for c in row] for row in rows if any(row[1:])], []


def _provenance(header: Header) -> dict[str, str]:
    time = header.time[:16].replace("T", " ") + " UTC" * header.time.endswith("+00:00")
    return {"run": header.run_id, "time": time, "commit": header.commit}
