"""A decision, for a terminal or a CI log."""

from collections import Counter

from ..files.secrets import masked
from ..gate.decision import CaseChange, Decision
from . import cases, commands, summary
from .advice import Note, is_alarming, notes
from .changes import is_score
from .context import runs_line
from .documents import behind_alarms
from .figures import excerpt, printable, shortened
from .layout import PROSE_WIDTH, Line, paragraph, spaced, table
from .terms import column_terms
from .verdict import verdict, verdict_tone

MOST_LISTS = 6
MOST_LISTS_FOR_A_METRIC = 2
QUIET_REPORT_LINES = 25  # cases that are no cause for alarm are listed only if they fit in these


def render_text(decision: Decision, *, verbose: bool = False) -> str:
    """The terminal report, without colour."""
    return "\n".join(printable(line.text) for line in decision_lines(decision, verbose=verbose))


def decision_lines(
    decision: Decision, width: int | None = None, *, verbose: bool = False
) -> list[Line]:
    """`verbose` adds the statistics and the sizes that categories need, and lists every case."""
    tone = verdict_tone(decision)
    results = (summary.listed_results if verbose else summary.brief_results)(decision)
    sections = [
        paragraph(verdict(decision), width, "strong" if tone == "plain" else tone),
        _table(summary.summary_table(decision, results), width),
    ]
    if verbose:
        statistics = summary.statistics_table(decision, results)
        terms = column_terms(statistics[0], decision.policy)
        sections += [
            _table(statistics, width),
            [line for term in terms for line in paragraph(": ".join(term), width, lead="  ")],
            _table(summary.numbers_table(decision), width),
        ]
    found = [*notes(decision, sizes_in_full=verbose), Note(runs_line(decision))]
    sections.append([line for n in found for line in paragraph(n.text, width, n.tone, "- ")])
    if verbose:
        lists = [
            # Some cases' scores fall in any run, so a few are enough where nothing is wrong.
            _listed(cases.worse_cases(r), 3 if is_score(r) and not is_alarming(r) else None)
            for r in results
            if r.broken_cases
        ]
        lists += (_listed(each, None) for each in cases.new_failures(decision))
        return spaced([*sections, *lists])
    return spaced([*sections, *_brief_lists(decision, width, len(spaced(sections)))])


def _table(cells: summary.Table, width: int | None) -> list[Line]:
    columns, rows, tones = cells
    return table(columns, rows, width or PROSE_WIDTH, tones) if rows else []


def _brief_lists(decision: Decision, width: int | None, lines_above: int) -> list[list[Line]]:
    """The cases behind an alarm. Other broken cases follow only if the report stays short."""
    shown, seen = [], Counter[str]()
    for result in behind_alarms(decision):
        seen[result.metric] += 1
        if not result.metric or seen[result.metric] <= MOST_LISTS_FOR_A_METRIC:
            shown.append(cases.worse_cases(result))
    # A mere suspicion gets a few cases, so that an unchanged system's report stays short.
    is_sure = any(result.shown or result.blocks for result in decision.gated)
    del shown[MOST_LISTS if is_sure else 2 :]
    sections = [
        _listed(each, 10 if is_sure and not at and each.word != "worse" else 3)
        for at, each in enumerate(shown)
    ]
    sections += (_listed(each, 5) for each in cases.new_failures(decision)[:MOST_LISTS])
    if any(cases.lacks_old_output(each.cases[0]) for each in shown):
        sections.append(paragraph(commands.get_old_outputs(decision), width))

    names = {each.name for each in shown}
    results = summary.listed_results(decision)
    rest = [r for r in results if r.broken_cases and r.name not in names and not is_score(r)]
    quiet = [_listed(cases.worse_cases(result), 3) for result in rest[:QUIET_REPORT_LINES]]
    if not rest or lines_above + 1 + len(spaced(quiet)) <= QUIET_REPORT_LINES:
        return sections + quiet
    text = "-v adds the statistics, and lists every case that did worse than before."
    return [*sections, paragraph(text, width)]


def _listed(whole: cases.CaseList, most: int | None) -> list[Line]:
    """The first `most` of the cases that say much, or with None every case."""
    listed = whole.cases if most is None else whole.telling().cases
    listed = listed[:most] if most and len(listed) > most + 1 else listed
    is_ranking = whole.word == "worse"
    lines = [Line(whole.title + f" ({len(whole.cases):,})" * (not is_ranking) + ":", "strong")]
    lines += (line for case in listed for line in _case_lines(case))
    if most and not is_ranking and (rest := cases.left_out(whole, len(listed))):
        lines.append(Line(f"  and {rest}; -v lists all."))
    return lines


def _case_lines(case: CaseChange) -> list[Line]:
    counts = cases.case_summary(case)
    texts = []
    if case.means:
        for side, detail in (("before", case.baseline_detail), ("now", case.detail)):
            if detail and isinstance(output := detail.recorded.get("output"), str):
                texts.append(f"{side + ':':7} {excerpt(output, 88)}")
    elif case.detail and (message := masked(case.detail.message).strip()):
        texts.append(shortened(message.splitlines()[0], 160))
    heading = f"  {shortened(case.key, 200)}" + f"  ({counts})" * bool(counts)
    return [Line(heading), *(Line(f"    {t}") for t in (*texts, cases.rerun_command(case)) if t)]
