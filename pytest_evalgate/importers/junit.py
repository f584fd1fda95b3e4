"""JUnit XML, from pytest or any other test runner."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..errors import InputError, quoted
from ..files import limits
from ..files.reading import read_text, too_deep
from ..runs.keys import case_key
from ..runs.records import Outcome, Sample
from ..runs.run import Run
from .choices import Choices
from .importing import Grouping, detail_of, exception_name, imported_run
from .numbers import number
from .tables import DEFAULT_CATEGORY

# What test frameworks raise for a check that doesn't hold. Jest's is a bare `Error`.
_ASSERTION = re.compile(
    r"Assert|Expectation|ComparisonFailure|MultipleFailures|^Xunit\.|(^|\.)(Failed|Failure|Error)$"
)
_EXCEPTION = re.compile(r"\.|(Error|Exception|Timeout)$")
_PYTEST_LAST_LINE = re.compile(r":\d+: ([A-Z]\w*)$")
_PYTEST_PHASE = re.compile(r'failed on (setup|teardown) with "')
_GATE_REASONS = ("wrong answer: ", "held out")
_PYTEST_FATAL = ("collection failure", "internal error")


def read_report(path: Path, choices: Choices) -> Run:
    root = _parsed(path)
    _check_origin(path, root)
    tests = list(_tests(root))
    grouping = Grouping(path, choices, (_properties(test) for _, test in tests))
    samples: dict[str, Sample] = {}
    for suite, test in tests:
        if _stops_the_run(test):
            continue
        sample = _sample(suite, test, grouping)
        # pytest lists a test that failed a second time if its teardown fails too.
        if samples.setdefault(sample.case, sample) is not sample and not _failed_teardown(test):
            message = f"the test {quoted(test.get('name'))} occurs twice."
            raise InputError.at(path, None, f"{message} Name each test once, and turn reruns off.")
    problems = [
        f"The run in {path} is not whole: {cause}. Fix that and run the tests again."
        for cause in _problems(root)
    ]
    if not samples:
        cause = next(_problems(root), "it has no test cases")
        raise InputError.at(path, None, f"{cause}. Check the step that wrote it.")
    return imported_run(str(path), path.name, list(samples.values()), {}, problems[:3])


def _parsed(path: Path) -> Element:
    parser, builder = expat.ParserCreate(), TreeBuilder()
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > limits.NESTING:
            raise too_deep(path, parser.CurrentLineNumber)
        builder.start(tag.rpartition(":")[2], attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2])

    def doctype(name: str, system: str | None, public: str | None, declares: int) -> None:
        # Entities can expand without bound or name other files, and no test runner writes any.
        if declares or system:
            refuse("it has a document type with declarations, which isn't read. Remove it.")

    def refuse(message: str) -> NoReturn:
        raise InputError.at(path, parser.CurrentLineNumber, message) from None

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, doctype
    try:
        parser.Parse(read_text(path, limits.DOCUMENT_BYTES).lstrip(), True)
    except expat.ExpatError as error:
        refuse(f"it is not valid XML ({expat.ErrorString(error.code)}). Write the report again.")
    return builder.close()


def _check_origin(path: Path, root: Element) -> None:
    if root.tag not in ("testsuites", "testsuite"):
        message = f"it is XML but not a JUnit report: its root is {quoted(root.tag)}. Export a CSV."
    elif root.get("name") == "promptfoo":
        message = "promptfoo's JUnit report numbers its tests by position. Use --output FILE.json."
    elif any(map(_is_from_gate, root.iter("testcase"))):
        message = (
            "pytest-evalgate wrote this report, and it shows wrong answers as skipped. "
            "Record the run with `pytest --evalgate-save FILE` and give that file."
        )
    else:
        return
    raise InputError.at(path, None, message)


def _is_from_gate(test: Element) -> bool:
    xfail = test.find("skipped[@type='pytest.xfail']")
    return (
        test.get("classname") == "evalgate"
        or test.get("name", "").startswith("evalgate::")
        or (xfail is not None and xfail.get("message", "").startswith(_GATE_REASONS))
    )


def _tests(suite: Element) -> Iterator[tuple[Element, Element]]:
    for child in suite:
        if child.tag == "testcase":
            yield suite, child
        else:
            yield from _tests(child)


def _stops_the_run(test: Element) -> str:
    """Why this is the mark of a run that broke off, and not a test."""
    if not test.get("name"):
        return "it was interrupted during a test"
    for error in test.iterfind("error"):
        if (message := error.get("message")) in _PYTEST_FATAL:
            return f"{message} in {quoted(test.get('name'))}"
    return ""


def _problems(root: Element) -> Iterator[str]:
    yield from filter(None, map(_stops_the_run, root.iter("testcase")))
    for suite in root.iter("testsuite"):
        if suite.find("error") is not None:
            yield f"the suite {quoted(suite.get('name'))} ended in an error"


def _failed_teardown(test: Element) -> bool:
    return any("on teardown" in e.get("message", "")[:30] for e in test.iterfind("error"))


def _properties(test: Element) -> dict[str, str]:
    found = test.iterfind("properties/property")
    return {item.get("name", ""): item.get("value", item.text or "") for item in found}


def _sample(suite: Element, test: Element, grouping: Grouping) -> Sample:
    name, group = test.get("name", "").strip(), test.get("classname", "").strip()
    function, bracket, parameters = name.partition("[")
    qualified = f"{group}::{function}" if group else function
    # Parameters may be a prompt, even in one word. With spaces, a baseline holds only their hash.
    case = case_key(qualified, f" {parameters.removesuffix(']')} " if bracket else "")
    # Jest's class ends with the test's title, which may be a prompt.
    is_title = " " in group and group.endswith(name)
    category = group if group and not is_title else suite.get("name", "").strip()
    outcome, element, raised = _result(test)
    properties = _properties(test)
    detail = detail_of(
        prompt=properties.get("input"),
        output=properties.get("output"),
        message=None if element is None else element.get("message") or element.text,
        raised=raised,
        seconds=number(test.get("time")),
        cost=number(properties.get("cost")),
        tokens=number(properties.get("tokens")),
    )
    return grouping.sample(case, outcome, properties, category or DEFAULT_CATEGORY, detail=detail)


def _result(test: Element) -> tuple[Outcome, Element | None, str]:
    # Maven's `flakyFailure` is a wrong answer that was retried into a pass.
    failures = [*test.iterfind("failure"), *test.iterfind("flakyFailure")]
    for failure in failures:
        if not (raised := _raised(failure)) or _ASSERTION.search(raised):
            return "fail", failure, ""
    for error in (*failures, *test.iterfind("error")):
        return "error", error, _raised(error)
    skipped = test.find("skipped")
    if skipped is not None or test.get("status") in ("notrun", "disabled", "skipped"):
        return "skip", skipped, ""
    return "pass", None, ""


def _raised(element: Element) -> str:
    """The exception's name, wherever this runner puts it; nothing if it names none."""
    message, text = element.get("message", ""), (element.text or "").strip()
    if phase := _PYTEST_PHASE.match(message):
        message = message[phase.end() :].removesuffix('"')
    if message.startswith("Failed: Timeout"):  # pytest-timeout ends a test with `pytest.fail`
        return "Timeout"
    last = match[1] if (match := _PYTEST_LAST_LINE.search(text[-300:])) else ""
    for name in (exception_name(element.get("type", "")), exception_name(message)):
        if _EXCEPTION.search(name):
            return name
    return last
