"""A decision, for a browser."""

from ...gate.decision import Decision, Result
from .. import documents
from ..advice import notes
from ..figures import NONE, points
from ..layout import Column
from ..summary import listed_results, numbers_table, summary_table
from ..verdict import verdict, verdict_tone
from .cases import case_list
from .page import render, script_data
from .plots import IntervalRow, change_axis


def decision_page(decision: Decision) -> bytes:
    cases = case_list(decision)
    plot_columns, plot_rows = _forest(decision)
    in_view, folded = documents.in_view_and_folded(decision, plot_rows)
    return render(
        "decision.html",
        assets=("cases.css", "cases.js"),
        decision=decision,
        documents=documents,
        verdict=verdict(decision),
        tone=verdict_tone(decision),
        notes=notes(decision),
        axis=change_axis(plot_rows),
        plot_columns=plot_columns,
        in_view=in_view,
        folded=folded,
        figures=summary_table(decision),
        numbers=numbers_table(decision),
        with_cases=documents.results_with_cases(decision),
        cases=script_data(cases.groups),
        cut_at=cases.cut_at,
    )


def _forest(decision: Decision) -> tuple[list[Column], list[IntervalRow]]:
    columns, rows, tones = summary_table(decision)
    at = {column.title.split()[0]: index for index, column in enumerate(columns)}
    plotted = []
    for result, row, tone in zip(listed_results(decision), rows, tones, strict=True):
        has_margin = _has_margin(decision, result)
        margin = points(result.settings.margin) if has_margin else NONE
        plotted.append(
            IntervalRow(
                name=row[0],
                value=result.change,
                interval=result.interval,
                cells=(row[at["change"]], margin, points(result.detectable_drop)),
                status=row[at["status"]],
                tone=tone,
                limit=-float(result.settings.margin) if has_margin else None,
                link="#cases" if result.broken_cases or result.fixed_cases else "",
            )
        )
    return [columns[at["change"]], Column("margin"), Column("detectable drop")], plotted


def _has_margin(decision: Decision, result: Result) -> bool:
    """Whether a margin bears on the status that the row shows."""
    return result.shown if result is decision.total else result.settings.rule != "must_pass"
