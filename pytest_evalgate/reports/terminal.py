"""A decision, for a terminal or a CI log."""

from ..gate.decision import Decision, Result
from ..gate.rule import Status
from .advice import case_summary, notes, rerun_command
from .documents import broken_word
from .figures import counted, printable, shortened
from .layout import Line, paragraph, spaced, table
from .summary import listed_results, numbers_table, summary_table
from .verdict import verdict, verdict_tone

MOST_CATEGORIES_WITH_CASES = 6
MOST_NUMBER_ROWS = 30


def render_text(decision: Decision, *, verbose: bool = False) -> str:
    """The terminal report, without colour."""
    return "\n".join(printable(line.text) for line in decision_lines(decision, verbose=verbose))


def decision_lines(
    decision: Decision, width: int | None = None, *, verbose: bool = False
) -> list[Line]:
    """`verbose` lists every broken case."""
    columns, rows, tones = summary_table(decision)
    sections = [
        paragraph(verdict(decision), width, verdict_tone(decision)),
        table(columns, rows, width, tones),
        [line for note in notes(decision) for line in paragraph(note.text, width, note.tone, "- ")],
        _numbers(decision, width, verbose),
        *_broken(decision, width, verbose),
    ]
    return spaced(sections)


def _numbers(decision: Decision, width: int | None, verbose: bool) -> list[Line]:
    columns, rows = numbers_table(decision)
    if not rows:
        return []
    shown = rows if verbose else rows[:MOST_NUMBER_ROWS]
    rest = [Line(f"and {len(rows) - len(shown):,} more; -v lists all.")] * (len(shown) < len(rows))
    return table(columns, shown, width) + rest


def _broken(decision: Decision, width: int | None, verbose: bool) -> list[list[Line]]:
    results = [result for result in listed_results(decision) if result.broken_cases]
    results.sort(key=lambda result: not result.shown)
    shown = results if verbose else results[:MOST_CATEGORIES_WITH_CASES]
    sections = [_cases(result, verbose) for result in shown]
    if rest := sum(len(result.broken_cases) for result in results[len(shown) :]):
        text = f"{counted(rest, 'more case')} broke in other categories; -v lists all."
        sections.append(paragraph(text, width))
    return sections


def _cases(result: Result, verbose: bool) -> list[Line]:
    most = 10 if result.shown or result.status is Status.BLOCKED else 3
    total = len(result.broken_cases)
    cases = result.broken_cases if verbose or total <= most + 1 else result.broken_cases[:most]
    count = f"{total:,}; the first {most}, and -v lists all" if len(cases) < total else f"{total:,}"
    lines = [Line(f"{broken_word(result).capitalize()} in {result.name} ({count}):", "strong")]
    for case in cases:
        summary = case_summary(case)
        lines.append(Line(f"  {shortened(case.key, 200)}{f'  ({summary})' if summary else ''}"))
        if case.detail and case.detail.message.strip():
            lines.append(Line(f"    {shortened(case.detail.message.strip().splitlines()[0], 160)}"))
        if command := rerun_command(case):
            lines.append(Line(f"    {command}"))
    return lines
