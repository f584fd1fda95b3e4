"""A decision, for a browser."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from ...gate.decision import Decision, Result
from ...stats.intervals import Interval
from .. import commands, documents, summary, terms
from ..advice import notes, size_notes
from ..cases import HOLDOUT_IS_UNLISTED
from ..changes import is_score
from ..context import runs_line
from ..figures import printable
from ..layout import Column
from ..stopping import has_figures
from ..verdict import plain_reason, verdict, verdict_tone
from .cases import case_list
from .page import render, script_data
from .plots import Axis, IntervalRow, change_axis


class Plot(NamedTuple):
    """One measure's rows of the summary table, with a drawing in each."""

    title: str
    axis_title: str
    axis: Axis
    columns: list[Column]
    in_view: list[IntervalRow]
    folded: list[IntervalRow]
    terms: list[tuple[str, str]]


def decision_page(decision: Decision) -> bytes:
    cases = case_list(decision)
    statistics = summary.statistics_table(decision, summary.listed_results(decision))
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
        plots=_plots(decision),
        statistics=statistics,
        statistics_terms=terms.column_terms(statistics[0], decision.policy),
        numbers=summary.numbers_table(decision),
        why_no_cases="" if cases.groups else _why_no_cases(decision),
        old_outputs=commands.get_old_outputs(decision),
        cases=script_data(cases.groups),
        cut_at=cases.cut_at,
    )


def _plots(decision: Decision) -> list[Plot]:
    """What stops the release comes first. A term is explained where it first appears."""
    groups = summary.by_measure(decision).values()
    plots, explained = [], set[tuple[str, str]]()
    for results in sorted(groups, key=lambda group: not any(result.blocks for result in group)):
        plot = _plot(decision, results)
        plots.append(plot._replace(terms=[term for term in plot.terms if term not in explained]))
        explained.update(plot.terms)
    return plots


def _plot(decision: Decision, results: Sequence[Result]) -> Plot:
    first = results[0]
    relative = all(result.margin_share is not None for result in results if result.paired)
    relative &= is_score(first)
    columns = summary.summary_table(decision, [])[0][1 : -2 if is_score(first) else -1]
    in_view, folded = (
        _rows(decision, part, len(columns), relative)
        for part in documents.in_view_and_folded(results)
    )
    unit = (
        "percent of the baseline" if relative else "its own unit" if is_score(first) else "points"
    )
    better = "lower" if first.measure.lower_is_better else "higher"
    explained = terms.status_terms(row.status for row in (*in_view, *folded))
    explained += terms.column_terms(columns, decision.policy)
    explained += terms.row_terms(result.category for result in results if result.is_pool)
    return Plot(
        title=f"{first.metric} by category ({better} is better)"
        if first.metric
        else "Pass rate by category",
        axis_title=f"change in {unit}",
        axis=change_axis([*in_view, *folded], in_points=relative or not is_score(first)),
        columns=columns,
        in_view=in_view,
        folded=folded,
        terms=explained,
    )


def _rows(
    decision: Decision, results: Sequence[Result], cells: int, relative: bool
) -> list[IntervalRow]:
    _, texts, tones = summary.summary_table(decision, results)
    rows = []
    for result, text, tone in zip(results, texts, tones, strict=True):
        unit = abs(result.baseline_rate or 1) if relative else 1
        ends = result.interval if has_figures(decision, result) else None
        limit = summary.allowed_change(decision, result) if result.paired else None
        has_cases = bool(result.broken_cases or result.fixed_cases)
        rows.append(
            IntervalRow(
                name=result.category,
                value=(result.change or 0) / unit if ends else None,
                interval=ends and Interval(ends.low / unit, ends.high / unit),
                cells=text[1 : 1 + cells],
                status=text[-1],
                tone=tone,
                limit=None if limit is None else limit / unit,
                link=f"#{urlencode({'category': printable(result.name)})}" * has_cases,
                lower_is_better=result.measure.lower_is_better,
            )
        )
    return rows


def _why_no_cases(decision: Decision) -> str:
    if decision.scope.holdout:
        return HOLDOUT_IS_UNLISTED
    if not any(result.paired for result in decision.gated):
        return "No case could be compared with the baseline."
    return "No case that was compared did worse than in the baseline, and none was fixed."
