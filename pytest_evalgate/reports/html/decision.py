"""A decision, for a browser."""

from collections.abc import Sequence
from urllib.parse import urlencode

from ...gate.decision import Decision, Result
from .. import documents, terms
from ..advice import notes, size_notes
from ..cases import HOLDOUT_IS_UNLISTED
from ..context import runs_line
from ..figures import printable
from ..layout import Column
from ..stopping import has_figures
from ..summary import has_margin, listed_results, numbers_table, statistics_table, summary_table
from ..verdict import plain_reason, verdict, verdict_tone
from .cases import case_list
from .page import render, script_data
from .plots import IntervalRow, change_axis


def decision_page(decision: Decision) -> bytes:
    cases, results = case_list(decision), listed_results(decision)
    plot_columns, plot_rows = _plot(decision, results)
    in_view, folded = documents.in_view_and_folded(decision, plot_rows)
    statistics = statistics_table(decision, results)
    return render(
        "decision.html",
        assets=("cases.css", "differences.js", "cases.js"),
        decision=decision,
        documents=documents,
        verdict=verdict(decision),
        reason=plain_reason(decision),
        tone=verdict_tone(decision),
        facts=[*documents.facts(decision), runs_line(decision)],
        notes=notes(decision),
        sizes=size_notes(decision),
        axis=change_axis(plot_rows),
        plot_columns=plot_columns,
        in_view=in_view,
        folded=folded,
        plot_terms=terms.status_terms(row.status for row in plot_rows)
        + terms.column_terms(plot_columns, decision.policy),
        statistics=statistics,
        statistics_terms=terms.column_terms(statistics[0], decision.policy),
        numbers=numbers_table(decision),
        why_no_cases="" if cases.groups else _why_no_cases(decision),
        cases=script_data(cases.groups),
        cut_at=cases.cut_at,
    )


def _plot(decision: Decision, results: Sequence[Result]) -> tuple[list[Column], list[IntervalRow]]:
    """The summary table, with a drawing in each row."""
    columns, rows, tones = summary_table(decision, results)
    plotted = [
        IntervalRow(
            name=name,
            value=result.change if has_figures(decision, result) else None,
            interval=result.interval if has_figures(decision, result) else None,
            cells=cells,
            status=status,
            tone=tone,
            limit=-float(result.settings.margin) if has_margin(decision, result) else None,
            link=f"#{urlencode({'category': printable(name)})}"
            * bool(result.broken_cases or result.fixed_cases),
        )
        for result, (name, *cells, status), tone in zip(results, rows, tones, strict=True)
    ]
    return columns[1:-1], plotted


def _why_no_cases(decision: Decision) -> str:
    if decision.scope.holdout:
        return HOLDOUT_IS_UNLISTED
    if not decision.total.paired:
        return "No case could be compared with the baseline."
    return "Every case that was compared did as well as in the baseline, and no better."
