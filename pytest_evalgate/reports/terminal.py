"""A decision, for a terminal or a CI log."""

from ..files.secrets import masked
from ..gate.decision import Decision, Result
from .advice import notes, status_tone
from .cases import broken_word, case_summary, rerun_command
from .context import runs_line
from .figures import counted, printable, shortened
from .layout import PROSE_WIDTH, Line, paragraph, spaced, table
from .summary import Table, listed_results, numbers_table, statistics_table, summary_table
from .terms import column_terms
from .verdict import verdict, verdict_tone

MOST_CATEGORIES_WITH_CASES = 6
QUIET_REPORT_LINES = 25  # cases that are no cause for alarm are listed only if they fit in these


def render_text(decision: Decision, *, verbose: bool = False) -> str:
    """The terminal report, without colour."""
    return "\n".join(printable(line.text) for line in decision_lines(decision, verbose=verbose))


def decision_lines(
    decision: Decision, width: int | None = None, *, verbose: bool = False
) -> list[Line]:
    """`verbose` adds the statistics and the sizes that categories need, and lists every case."""
    results, tone = listed_results(decision), verdict_tone(decision)
    sections = [
        paragraph(verdict(decision), width, "strong" if tone == "plain" else tone),
        _table(summary_table(decision, results), width),
    ]
    if verbose:
        statistics = statistics_table(decision, results)
        terms = column_terms(statistics[0], decision.policy)
        sections += [
            _table(statistics, width),
            [line for term in terms for line in paragraph(": ".join(term), width, lead="  ")],
            _table(numbers_table(decision), width),
        ]
    found = notes(decision, sizes_in_full=verbose)
    remarks = [line for note in found for line in paragraph(note.text, width, note.tone, "- ")]
    sections.append(remarks + paragraph(runs_line(decision), width, lead="- "))
    return spaced([*sections, *_case_lists(decision, width, verbose, len(spaced(sections)))])


def _table(cells: Table, width: int | None) -> list[Line]:
    columns, rows, tones = cells
    return table(columns, rows, width or PROSE_WIDTH, tones) if rows else []


def _case_lists(
    decision: Decision, width: int | None, verbose: bool, lines_above: int
) -> list[list[Line]]:
    results = [result for result in listed_results(decision) if result.broken_cases]
    if verbose:
        return [_cases(result, len(result.broken_cases)) for result in results]
    alarming = [result for result in results if status_tone(result) in ("bad", "warning")]
    shown = alarming[:MOST_CATEGORIES_WITH_CASES]
    lists = [_cases(result, 10 if result is shown[0] else 3) for result in shown]
    names = {result.name for result in shown}
    rest = [result for result in results if result.name not in names]
    quiet = [_cases(result, 3) for result in rest[:QUIET_REPORT_LINES]]
    if not rest or lines_above + 1 + len(spaced(quiet)) <= QUIET_REPORT_LINES:
        return lists + quiet
    count = counted(sum(len(result.broken_cases) for result in rest), "case")
    where = " in other categories" * bool(shown)
    return [*lists, paragraph(f"{count}{where} did worse than before; -v lists them.", width)]


def _cases(result: Result, most: int) -> list[Line]:
    total = len(result.broken_cases)
    cases = result.broken_cases if total <= most + 1 else result.broken_cases[:most]
    count = f"{total:,}; the first {most}, and -v lists all" if len(cases) < total else f"{total:,}"
    lines = [Line(f"{broken_word(result).capitalize()} in {result.name} ({count}):", "strong")]
    for case in cases:
        summary = case_summary(case)
        lines.append(Line(f"  {shortened(case.key, 200)}{f'  ({summary})' if summary else ''}"))
        if message := masked(case.detail.message).strip() if case.detail else "":
            lines.append(Line(f"    {shortened(message.splitlines()[0], 160)}"))
        if command := rerun_command(case):
            lines.append(Line(f"    {command}"))
    return lines
