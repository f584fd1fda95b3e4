"""Whatever a category, id, label, message or output holds, every report shows it as text."""

import io
import json
import re
from dataclasses import replace
from functools import cache
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_support import HOSTILE, Document, decision_holding

from pytest_evalgate.gate.status import Status
from pytest_evalgate.reports.figures import printable
from pytest_evalgate.reports.files import publish, write_report
from pytest_evalgate.reports.html.decision import decision_page
from pytest_evalgate.reports.markdown import decision_markdown
from pytest_evalgate.reports.terminal import decision_lines
from pytest_evalgate.runs.keys import concealed

holding = cache(decision_holding)
each_hostile_text = pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
# What GitHub acts on in rendered text that is outside code.
LINKED = re.compile(r"@\w|#\d|GH-\d|://|www\.|:tada:|\$")


def structure(page):
    """Without the wrappers that vary with the text: code spans, and a banner's second line."""
    return [tag for tag, _ in page.elements if tag not in ("code", "span")]


def markdown_page(decision):
    return Document.of_markdown(decision_markdown(decision, outputs=True))


def has_no_controls(report):
    return all(line.isprintable() for line in report.split("\n"))


@each_hostile_text
def test_terminal(text):
    lines = [line.for_stream(io.StringIO()) for line in decision_lines(holding(text))]
    assert all(line.isprintable() for line in lines)
    assert not [line for line in lines if line.lstrip().startswith("::") or "##[" in line]
    assert printable(text).replace("##[", "#\\#[") in "".join(lines)


@each_hostile_text
def test_json(text, tmp_path):
    write_report(holding(text), tmp_path / "gate.json")
    report = json.loads((tmp_path / "gate.json").read_bytes())
    assert report["categories"][0]["name"] == report["candidate"]["labels"][text] == text
    assert report["categories"][0]["broken_cases"][0] == concealed(f"{text}00")


@each_hostile_text
def test_markdown(text):
    markdown = decision_markdown(holding(text), outputs=True)
    page = Document.of_markdown(markdown)
    assert structure(page) == structure(markdown_page(holding("plain")))
    for place in ("h3", "td", "li", "summary"):
        assert printable(text) in page.text(place)
    assert printable(text, keep="\n") in page.text("pre")
    assert not [t for t in page.texts if "code" not in t.inside and LINKED.search(t.text)]
    assert has_no_controls(markdown) and not re.search(r"^\s*::", markdown, re.MULTILINE)


@settings(max_examples=200)
@given(st.text("\\`|*_[]()<>&~!#@$:-+=/.1a \n", min_size=1, max_size=12))
def test_markdown_keeps_any_mix_of_its_own_signs(text):
    def with_name(name):
        plain = holding("plain")
        category = replace(plain.categories[0], name=name, broken_cases=())
        return markdown_page(replace(plain, categories=(category,), cached_repeats=(name,)))

    page = with_name(text)
    assert structure(page) == structure(with_name("plain"))
    assert f"BLOCKED: {printable(text)} fell" in page.text("h3")
    assert f"\n{printable(text).strip()}\nhigh\n" in page.text("tr")


@pytest.mark.parametrize("text", ["1. a", "2) a", "- a", "+ a", "> a", "# a", "--- a", "/close"])
def test_markdown_starts_no_block_inside_a_note(text):
    def with_name(name):
        plain = holding("plain")
        underpowered = replace(
            plain.categories[0],
            name=name,
            status=Status.UNDERPOWERED,
            interval=None,
            stands_out=False,
        )
        return markdown_page(replace(plain, categories=(underpowered,)))

    page = with_name(text)
    assert structure(page) == structure(with_name("plain"))
    assert f"\n{text} is underpowered" in page.text("ul")


@each_hostile_text
def test_annotations(text, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    lines = publish(holding(text), [], outputs=True)
    assert len(lines) == len(publish(holding("plain"), [], outputs=True))
    for line in lines:
        assert re.match("::(error|warning) title=evalgate::", line)
        assert line.isprintable() and "##[" not in line
    assert printable(text).replace("##[", "#\\#[") in unquote(lines[0])


@each_hostile_text
def test_html(text):
    html = decision_page(holding(text)).decode()
    page = Document(html)
    assert structure(page) == structure(Document(decision_page(holding("plain")).decode()))
    for place in ("title", "h1", "th", "td", "li"):
        assert printable(text) in page.text(place)
    case = page.case_groups[0]["cases"][0]
    assert case["input"] == case["candidate"]["message"] == printable(text, keep="\n")
    assert has_no_controls(html)
