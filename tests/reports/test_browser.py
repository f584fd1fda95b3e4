"""The HTML report in headless Chromium. Each test also fails on any request or console error."""

import shutil

import pytest
from report_support import (
    HOSTILE,
    blocked_decision,
    decision_holding,
    runs_with_text,
    stored_baseline,
)

from pytest_evalgate.gate.decide import decide
from pytest_evalgate.reports.figures import printable
from pytest_evalgate.reports.files import write_report

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip(f"none of {', '.join(BROWSERS)} is on PATH")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]
        with driver.chromium.launch(executable_path=program, args=flags) as launched:
            yield launched


@pytest.fixture
def complaints():
    found = []
    yield found
    assert found == []


@pytest.fixture
def opened(browser, complaints, tmp_path):
    path = tmp_path / "gate.html"
    page = browser.new_page(offline=True)
    page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def open_report(decision):
        write_report(decision, path)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()


def test_filters_and_search_narrow_the_cases_together(opened):
    page = opened(blocked_decision())
    keys, count = page.locator(".case .key"), page.get_by_role("status")
    expect(count).to_have_text("Showing 10 of 34")
    page.locator("#kind").select_option("fixed")
    expect(keys).to_have_text(["safety/00030", "safety/00031", "tone/00001"])
    page.locator("#category").select_option("safety")
    expect(keys).to_have_text(["safety/00030", "safety/00031"])
    page.get_by_label("Search").fill("question-31")
    expect(keys).to_have_text(["safety/00031"])
    page.get_by_label("Search").fill("question-29")
    expect(count).to_have_text("No case matches.")


def test_search_reads_every_text_of_cases_that_are_not_drawn(opened):
    page = opened(blocked_decision())
    for words in ("00029", "OLD-output-29", "new-output-29", "message-29 safety"):
        page.get_by_label("Search").fill(words)
        expect(page.locator(".case .key")).to_have_text(["safety/00029"])


def test_the_keyboard_reaches_and_expands_a_case(opened):
    page = opened(blocked_decision())
    # The second category's link, then search, two filters and the first case.
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".case .key")).to_have_text(["tone/00000", "tone/00001"])
    for key in (*["Tab"] * 4, "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".input dd")).to_have_text("question-0")
    expect(page.locator(".baseline dd")).to_have_text(["old-output-0", "1"])
    expect(page.locator(".candidate dd")).to_have_text(["new-output-0", "2", "new-message-0"])
    expect(page.locator(".rerun dd")).to_have_text("pytest 'test_evals.py::test_tone[case0]'")
    expect(page.locator(".side p")).to_have_count(0)
    left, right = (side.bounding_box() for side in page.locator(".side").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


def test_more_cases_are_drawn_on_request_and_take_the_focus(opened):
    page = opened(blocked_decision())
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(".case")).to_have_count(34)
    expect(page.locator(":focus .key")).to_have_text("safety/00010")
    expect(page.locator("#more")).to_be_hidden()


def test_a_baseline_that_left_the_log_is_said_to_be_absent(opened):
    baseline, candidate = runs_with_text({"main": (5, 1, 0)})
    page = opened(decide(stored_baseline(baseline), candidate))
    page.locator(".case summary").click()
    expect(page.locator(".baseline p")).to_contain_text("the log no longer has")
    expect(page.locator(".candidate")).to_contain_text("new-output-0")


def test_thousands_of_cases_add_no_elements(opened):
    def elements(cases):
        page = opened(decide(*runs_with_text({"main": (cases, cases, 0)})))
        expect(page.get_by_role("status")).to_have_text(f"Showing 10 of {cases:,}")
        return page.locator("#cases *").count()

    assert elements(5000) == elements(20)


def test_a_phone_needs_no_sideways_scrolling_even_for_long_words(opened):
    page = opened(decision_holding("w" * 150))
    page.locator(".case summary").first.click()
    expect(page.locator(".case-body")).to_be_visible()
    for width in (320, 700, 1000):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_colours_follow_the_system(opened):
    page = opened(blocked_decision())
    for scheme, light in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(colour.split(",")[1]) > 128) is light


def test_markup_stays_text_in_the_browser(opened):
    text = " ".join(HOSTILE)
    page = opened(decision_holding(text))
    page.locator(".intervals a").click()
    page.locator(".case summary").first.click()
    expect(page.locator(".candidate dd")).to_have_count(3)
    assert page.locator(".case .key").first.text_content() == f"{printable(text)}00"
    assert page.locator(".candidate dd").first.text_content() == printable(text, keep="\n")
    assert page.locator("#category").input_value() == printable(text)
    assert page.locator("img").count() == 0


def test_the_content_policy_refuses_a_script_that_is_not_the_reports(opened, complaints):
    page = opened(blocked_decision())
    with page.expect_console_message():
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), "
            "{textContent: 'window.ran = true'}))"
        )
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in complaints.pop()
