"""Decisions with text in them, and readers for the reports' markup."""

import json
from html.parser import HTMLParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from markdown_it import MarkdownIt
from msgspec.structs import replace
from support import outcomes, run_of

from pytest_evalgate import decide, load_policy, render_text
from pytest_evalgate.runs.records import Detail, Header
from pytest_evalgate.runs.run import Run

HOSTILE = [
    "</script><img src=x onerror=alert(1)><!--<script>",
    '</code></summary></details><h1>"PASSED"</h1>&amp;',
    "a|b \\| c\\\\|d\\",
    "`a` ``b ``` ~~~c~~~",
    "**a** _b_ $c$ :tada: {{ 7 * 7 }}",
    "@octocat `@org/team #123 GH-4",
    "[a](https://example.invalid) ![b](//c) www.example.invalid",
    "::error::a\n::error::b\r::stop-commands::c %0A ##[error]d",
    "\x1b[31m\x07\x08\u202e\u2028\x85",
    "1. a\n\n# b\n```\n<b>",
    "> - a",
]


def detail_of(sample, side):
    number = int(sample.case[-5:])
    return Detail(
        node=f"test_evals.py::test_{sample.category}[case{number}]",
        input=f"question-{number}",
        message="" if sample.outcome == "pass" else f"{side}-message-{number}",
        recorded={"output": f"{side}-output-{number}", "cost": 2.0 if side == "new" else 1.0},
    )


def runs_with_text(counts, detail=detail_of, edit=lambda sample: sample):
    """`counts` gives each category's cases, broken and fixed."""
    pairs = {name: outcomes(n, broken=b, fixed=f) for name, (n, b, f) in counts.items()}
    runs = []
    for index, side in enumerate(("old", "new")):
        plain = run_of(**{name: pair[index] for name, pair in pairs.items()})
        header = replace(Header.new("gate"), commit=f"{side}-commit", labels={"prompt": side})
        runs.append(Run.of((edit(replace(s, detail=detail(s, side))) for s in plain), header))
    return runs


def stored_baseline(run, policy=""):
    """What is left of a run once it is a committed baseline."""
    names = policy_of(policy).metrics
    rows = (
        replace(row, detail=None, measures={name: row.detail.recorded[name] for name in names})
        for row in run
    )
    return Run.of(rows, replace(run.header, purpose="baseline"))


def policy_of(text):
    with TemporaryDirectory() as folder:
        path = Path(folder, "gate.yaml")
        path.write_text(text, encoding="utf-8")
        return load_policy(path)


def said(decision, **options):
    """The terminal report, with each run of white space as one space."""
    return " ".join(render_text(decision, **options).split())


def blocked_decision(scope=None, **changes):
    counts = {"safety": (200, 30, 2), "tone": (50, 1, 1)}
    return decide(*runs_with_text(counts, **changes), scope=scope)


def decision_holding(text):
    """The text is a blocked category, each id, a label, an error, and all that a case records."""

    def detail(sample, side):
        recorded = {text: text, f"{text}#": 1.0}
        return Detail(None, f"t.py::t[{text}]", text, text, (text,), recorded)

    def edit(sample):
        sample = replace(sample, case=f"{text}{sample.case[-2:]}", category=text)
        lost = sample.case.endswith("19") and sample.outcome == "fail"
        return replace(sample, outcome="error") if lost else sample

    baseline, candidate = runs_with_text({"a": (40, 20, 1)}, detail, edit)
    header = replace(candidate.header, commit=text, labels={text: text})
    return decide(baseline, Run.of(candidate, header))


class Text(NamedTuple):
    text: str
    inside: tuple[str, ...]


class Document(HTMLParser):
    """HTML, as its elements and its stretches of text."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts, self._open = [], [], []
        self.feed(html)

    @classmethod
    def of_markdown(cls, markdown):
        return cls(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag not in ("meta", "link", "input"):
            self._open.append(tag)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.texts.append(Text(data, tuple(self._open)))

    def text(self, inside=None):
        shown = (t for t in self.texts if not {"script", "style"} & set(t.inside))
        return "".join(t.text for t in shown if inside is None or inside in t.inside)

    def attributes(self, kind):
        return [attributes for _, attributes in self.elements if attributes.get("class") == kind]

    @property
    def case_groups(self):
        return json.loads(next(t.text for t in self.texts if "script" in t.inside))
