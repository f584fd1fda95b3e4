"""What the reports of a decision share, beyond its sentences and its table."""

from collections.abc import Sequence

from ..gate.decision import Decision, Result
from ..runs.records import Header
from .advice import is_alarming
from .changes import gain, own_results
from .figures import NONE, categories, counted, excerpt
from .layout import Column
from .summary import Table, by_measure

MOST_ROWS_IN_VIEW = 12


def facts(decision: Decision) -> list[str]:
    """The size of the comparison, for under the verdict."""
    cases: dict[str, int] = {}
    for result in own_results(decision):
        cases[result.category] = max(result.paired, cases.get(result.category, 0))
    compared = f"{counted(sum(cases.values()), 'case')} compared in {categories(len(cases))}"
    return [compared, f"exit code {decision.exit_code}"]


def in_view_and_folded(results: Sequence[Result]) -> tuple[list[Result], list[Result]]:
    """Of one measure's results, the first categories and the pools stay in view."""
    pools = sum(not result.is_pool for result in results)
    cut = pools if pools <= MOST_ROWS_IN_VIEW + 3 else MOST_ROWS_IN_VIEW
    return [*results[:cut], *results[pools:]], list(results[cut:pools])


def more_categories(count: int) -> str:
    return counted(count, "more category", "more categories")


def behind_alarms(decision: Decision) -> list[Result]:
    """The results whose cases explain a block or a warning, the gravest first.

    Where only a pool raises one, they are the categories in it that got worse.
    """
    found = []
    for results in by_measure(decision).values():
        own = [result for result in results if not result.is_pool]
        alarming = [result for result in own if is_alarming(result)]
        pools = (result for result in results if result.is_pool and result.shown)
        if not any(result.shown for result in alarming) and any(pools):
            alarming = [result for result in own if gain(result) < 0 or is_alarming(result)]
        found += alarming
    found.sort(key=lambda result: not result.blocks)
    return [result for result in found if result.broken_cases]


def runs_table(decision: Decision) -> Table:
    """Where each side came from, without the rows that neither has."""
    headers = decision.baseline, decision.candidate
    before, after = map(_provenance, headers)
    rows = [[name, before[name], after[name]] for name in before]
    files = zip(headers, decision.sources, strict=True)
    rows.insert(0, ["file", *(name * (header.purpose == "imported") for header, name in files)])
    for name in sorted({name for header in headers for name in header.labels}):
        rows.append([f"label {name}", *(header.labels.get(name, "") for header in headers)])
    columns = [Column(title, numeric=False) for title in ("", "baseline", "candidate")]
    return columns, [[excerpt(c, 200) or NONE for c in row] for row in rows if any(row[1:])], []


def _provenance(header: Header) -> dict[str, str]:
    time = header.time[:16].replace("T", " ") + " UTC" * header.time.endswith("+00:00")
    return {"run": header.run_id, "time": time, "commit": header.commit}
