"""A decision, for a pull request comment or a job summary. Both are often public."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from ..files.secrets import masked
from ..gate.decision import CaseChange, Decision
from . import cases, commands, documents, summary
from .advice import Note, notes, size_notes
from .changes import is_score
from .context import runs_line
from .figures import CODE, counted, printable, shortened
from .layout import Tone
from .privacy import without_text
from .verdict import verdict, verdict_tone

COMMENT_BYTES = 65_536  # GitHub counts characters, and no character takes less than a byte
LEAST_BYTES = 1024
MOST_CATEGORIES_WITH_CASES = 12
MOST_CASES_IN_A_CATEGORY = 25
_MOST_SENTENCE_CHARACTERS = 2000
_MOST_TEXT_CHARACTERS = 500
_CUT = "Cut to fit. The HTML and JSON reports hold the rest.\n"
_SIGNS: dict[Tone, str] = {"bad": "\u274c ", "warning": "\u26a0\ufe0f ", "good": "\u2705 "}

# GitHub links mentions, references, addresses and commits, and draws emoji and formulas, after
# escapes are undone. Only a code span stops it.
_WORD_OR_MARKUP = re.compile(rf"(?P<code>{CODE}(?=[.,:]?(?: |$)))|(?P<word>[^\s`|\\]+)|[`|\\]")
_LINKED = re.compile(r"[@#$]|://|www\.|gh-\d|:[\w+-]+:|\b[0-9a-f]{7,40}\b", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`|*\[<&~]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+>/])")


def decision_markdown(
    decision: Decision, *, outputs: bool = False, limit: int = COMMENT_BYTES
) -> str:
    """At most `limit` bytes, which must be LEAST_BYTES or more. The verdict is always kept."""
    decision = decision if outputs else without_text(decision)
    # A character takes at most 8 bytes once it is spelled out and escaped.
    sentence = shortened(verdict(decision), min(limit // 12, _MOST_SENTENCE_CHARACTERS))
    page = _Page(limit)
    page.add([f"### {_SIGNS.get(verdict_tone(decision), '')}{text(sentence)}\n"])
    page.add([" \u00b7 ".join(documents.facts(decision)) + f". {text(runs_line(decision))}\n"])

    results, brief = summary.listed_results(decision), summary.brief_results(decision)
    in_view, folded = documents.in_view_and_folded([r for r in brief if not r.metric])
    in_view += (result for result in brief if result.metric)
    page.add(*_table(summary.summary_table(decision, in_view)), share=0.5)
    page.add(map(_item, notes(decision)), share=0.5)
    more = documents.more_categories(len(folded))
    page.fold(more, *_table(summary.summary_table(decision, folded)), share=0.6)
    metrics = [result for result in results if result.metric and len(brief) < len(results)]
    for title, cells in {
        "Metrics by category": summary.summary_table(decision, metrics),
        "Statistics": summary.statistics_table(decision, results),
        "Runs": documents.runs_table(decision),
        "Recorded numbers": summary.numbers_table(decision),
    }.items():
        page.fold(title, *_table(cells), share=0.25)
    page.fold("The cases that small categories need", map(_item, size_notes(decision)), share=0.25)

    if decision.scope.holdout:
        page.add([f"{cases.HOLDOUT_IS_UNLISTED}\n"])
    alarming = documents.behind_alarms(decision)
    others = (result for result in results if result.broken_cases and not is_score(result))
    lists = {result.name: cases.worse_cases(result) for result in (*alarming, *others)}
    ordered = list(lists.values())
    ordered[len(alarming) : len(alarming)] = cases.new_failures(decision)
    for each in ordered[:MOST_CATEGORIES_WITH_CASES]:
        page.fold(_title(each), _cases(each), share=0.5)
    page.cut |= len(ordered) > MOST_CATEGORIES_WITH_CASES
    if any(cases.lacks_old_output(result.broken_cases[0]) for result in alarming):
        page.add([text(commands.get_old_outputs(decision)) + "\n"])
    return page.finished()


class _Page:
    """Takes the leading parts of each block that fit, so a cut never lands inside markup."""

    def __init__(self, limit: int) -> None:
        self.blocks: list[str] = []
        self.room = limit - len(_CUT)
        self.cut = False

    def add(self, parts: Iterable[str], start: str = "", end: str = "", share: float = 1) -> None:
        """`share` is how much of the remaining room the block may take."""
        size, kept = len(f"{start}{end}\n".encode()), []
        for part in parts:
            if size + len(part.encode()) > self.room * share:
                self.cut = True
                break
            size += len(part.encode())
            kept.append(part)
        if kept:
            self.blocks.append(f"{start}{''.join(kept)}{end}\n")
            self.room -= size

    def fold(self, title: str, parts: Iterable[str], start: str = "", share: float = 1) -> None:
        self.add(parts, f"<details><summary>{title}</summary>\n\n{start}", "\n</details>\n", share)

    def finished(self) -> str:
        return "".join(self.blocks) + _CUT * self.cut


def text(value: str) -> str:
    """Inline Markdown that reads as this text, and links to and notifies nothing."""

    def inert(found: re.Match[str]) -> str:
        if found["code"]:
            return found[0]
        if found["word"] and _LINKED.search(found[0]):
            word = found[0].rstrip(".,)")
            return f"`{word}`{found[0][len(word) :]}"
        return _MARKUP.sub(r"\\\g<0>", found[0])

    return _WORD_OR_MARKUP.sub(inert, printable(value).strip())


def _fence(value: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", value))])


def _code(value: str) -> str:
    fence, padding = _fence(value, 1), " " * ("`" in value)
    return f"{fence}{padding}{printable(value)}{padding}{fence}"


def _html_code(value: str) -> str:
    safe = re.sub("[&<>]", lambda found: f"&#{ord(found[0])};", printable(shortened(value, 200)))
    return f"<code>{safe}</code>"


def _quoted_block(title: str, value: str) -> str:
    """Inside a list item. Quoted, so that no line of the file starts as a CI command does."""
    value = printable(shortened(masked(value), _MOST_TEXT_CHARACTERS), keep="\n")
    fence = _fence(value, 3)
    return "".join(f"  > {line}\n" for line in (title, fence, *value.split("\n"), fence))


def _item(note: Note) -> str:
    escaped = _SIGNS.get(note.tone, "") + text(shortened(note.text, _MOST_SENTENCE_CHARACTERS))
    return "- " + _BLOCK_START.sub(r"\1\\\2", escaped) + "\n"


def _row(cells: Sequence[str], *, strong: bool = False) -> str:
    texts = [text(shortened(cell, 200)) for cell in cells]
    if strong:
        texts[-1] = f"**{texts[-1]}**"
    return f"| {' | '.join(texts)} |\n"


def _table(cells: summary.Table) -> tuple[list[str], str]:
    """Its rows, and its heading."""
    columns, rows, tones = cells
    alignments = "|".join("--:" if column.numeric else ":--" for column in columns)
    lines = [_row(row, strong=tone == "bad") for row, tone in zip_longest(rows, tones)]
    return lines, f"{_row([column.title for column in columns])}|{alignments}|\n"


def _title(whole: cases.CaseList) -> str:
    if whole.word == "worse":
        return f"The largest changes for the worse in {_html_code(whole.name)}"
    kind = "failing new case" if whole.word == "new" else f"{whole.word} case"
    return f"{counted(len(whole.cases), kind)} in {_html_code(whole.name)}"


def _cases(whole: cases.CaseList) -> Iterator[str]:
    listed = whole.telling().cases[:MOST_CASES_IN_A_CATEGORY]
    for case in listed:
        counts, command = cases.case_summary(case), cases.rerun_command(case)
        line = _code(shortened(case.key, 200)) + (f" ({text(counts)})" if counts else "")
        line += f": {_code(command)}" if 0 < len(command) <= _MOST_TEXT_CHARACTERS else ""
        blocks = (_quoted_block(title, value) for title, value in _texts(case) if value)
        yield f"- {line}\n{''.join(blocks)}"
    if rest := cases.left_out(whole, len(listed)):
        yield f"- and {rest}, in the HTML and JSON reports\n"


def _texts(case: CaseChange) -> Iterator[tuple[str, str]]:
    if case.detail:
        yield "input", case.detail.input
        yield "failure", case.detail.message
    for side, detail in (("baseline", case.baseline_detail), ("candidate", case.detail)):
        for name, value in detail.recorded.items() if detail else ():
            if isinstance(value, str):
                yield f"{side} {text(shortened(name, 100))}", value
