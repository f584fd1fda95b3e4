"""Watching an eval run, and turning a wrong answer from a failure into data."""

import functools
import inspect
import threading
import unittest
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from ..files.names import HOLDOUT
from ..runner.recorder import RECORDER, Recorder, kept_text
from .attempt import NO_ASYNC_PLUGIN, Attempt, is_verdict
from .collection import TASK, Task
from .link import NOT_NEEDED, Link, Observed

# Every report of an eval has this attribute: one of `STATUSES`, or "" to keep pytest's own.
STATUS = "evalgate_status"
STATUSES = {
    "wrong": ("wrong", "w", ("WRONG", {"yellow": True})),
    "errored": ("errored", "e", ("ERRORED", {"yellow": True})),
    "held out": ("held out", "h", ("HELD OUT", {"cyan": True})),
    "not needed": ("not needed", "-", "NOT NEEDED"),
    "part": ("", "", ""),  # a subtest, which its parent reports for
}
_ATTEMPT = pytest.StashKey[Attempt]()


class Observation:
    def __init__(self, link: Link) -> None:
        self.link = link

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.exit.Exception as stop:
            stop.returncode = None  # an interruption, whatever code it asks for
            raise

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        if task := item.stash.get(TASK, None):
            item.stash[RECORDER] = recorder = Recorder(task.slot.sample)
            item.stash[_ATTEMPT] = Attempt(recorder, task.wrong_answer_types)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        if (attempt := item.stash.get(_ATTEMPT, None)) is None:
            return (yield)
        assert isinstance(item, pytest.Function)
        with _watching_threads(attempt), _watching_return(item, attempt):
            attempt.in_call = True
            try:
                return (yield)
            finally:
                attempt.in_call = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if (attempt := item.stash.get(_ATTEMPT, None)) is None:
            return (yield)
        raised = _note_exception(item, call, attempt)
        report = yield
        task = item.stash[TASK]
        setattr(report, STATUS, "")
        if call.when == "teardown":
            self.link("record", _observed(task, attempt))
            del item.stash[_ATTEMPT], item.stash[RECORDER]
        elif attempt.in_call:
            setattr(report, STATUS, "part")
            if raised:
                _soften(report, "a subtest did not pass")
        elif call.when == "call" or raised:
            attempt.duration = call.duration
            _label(report, task, attempt)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        # Only now, so that a plugin that retries failures has had its turn at an error.
        if report.failed and getattr(report, STATUS, "") == "errored":
            _soften(report, f"error: {report.longreprtext}")
        return (yield)


def _note_exception(item: pytest.Item, call: pytest.CallInfo[None], attempt: Attempt) -> bool:
    """A wrong answer is taken out of the call, so that no plugin can retry it into a pass."""
    pending = getattr(item, "_excinfo", None)  # where pytest keeps a unittest test's exceptions
    if (excinfo := pending[0] if pending else call.excinfo) is None:
        return False
    kind = attempt.note_raised(excinfo.value, call.when)
    if kind == "fail":
        call.excinfo = None
        if pending:
            pending.pop(0)
    elif kind == "error" and not attempt.fatal:
        # Formatting a traceback costs more than running a test. A rerun outside the gate has it.
        def brief(*_: object, **__: object) -> str:
            del item.repr_failure, item._repr_failure_py
            return attempt.message

        item.repr_failure = item._repr_failure_py = brief  # type: ignore[method-assign,assignment]
    return True


def _label(report: pytest.TestReport, task: Task, attempt: Attempt) -> None:
    held_out = task.case.split == HOLDOUT
    if held_out:
        report.sections = []
    if attempt.fatal:
        if not report.failed:
            report.outcome, report.longrepr = "failed", f"This eval {attempt.fatal}."
    elif attempt.kind == "error":
        setattr(report, STATUS, "errored")
        report.outcome = "failed"
        report.longrepr = attempt.error_types[0] if held_out else attempt.message
        vars(report).pop("wasxfail", None)
    elif attempt.kind == "skip":
        if attempt.message == NOT_NEEDED:
            setattr(report, STATUS, "not needed")
        elif not report.skipped:
            _soften(report, attempt.message)
    elif held_out:  # even the count of passes would be a look
        setattr(report, STATUS, "held out")
        _soften(report, "held out")
    elif attempt.kind == "fail":
        setattr(report, STATUS, "wrong")
        _soften(report, f"wrong answer: {attempt.message}")
    else:  # whatever an xfail marker expected
        report.outcome, report.longrepr = "passed", None
        vars(report).pop("wasxfail", None)


def _soften(report: pytest.TestReport, reason: str) -> None:
    """As an expected failure, it neither stops `-x` nor counts as a failure in JUnit XML."""
    first_line = reason.partition("\n")[0][:200]
    report.outcome, report.longrepr = "skipped", None
    report.wasxfail = first_line if first_line.isprintable() else ascii(first_line)[1:-1]


def _observed(task: Task, attempt: Attempt) -> Observed:
    if attempt.duration is None:
        attempt.note("skip", "the test was not called")
    recorded = dict(attempt.recorder.values)
    detail: dict[str, Any] = {"duration": round(attempt.duration or 0.0, 6)}
    detail["error_types"] = attempt.error_types
    if task.case.split == HOLDOUT:
        detail["recorded"] = {k: v for k, v in recorded.items() if not isinstance(v, str)}
    else:
        detail["input"] = kept_text(recorded.pop("input", task.input))
        detail |= {"message": attempt.message, "recorded": recorded}
    return Observed(slot=task.slot, outcome=attempt.kind, fatal=attempt.fatal, detail=detail)


@contextmanager
def _watching_threads(attempt: Attempt) -> Iterator[None]:
    """pytest only warns of an assertion that fails in a thread."""

    def note(arguments: threading.ExceptHookArgs) -> None:
        if arguments.exc_value is not None and not isinstance(arguments.exc_value, SystemExit):
            attempt.note_raised(arguments.exc_value, "call")

    previous, threading.excepthook = threading.excepthook, note
    try:
        yield
    finally:
        threading.excepthook = previous


@contextmanager
def _watching_return(item: pytest.Function, attempt: Attempt) -> Iterator[None]:
    """pytest passes a test that returns False, and unittest an async one that it never awaited."""
    test = item.obj
    if hasattr(test, "hypothesis") or inspect.isasyncgenfunction(test):
        yield
        return
    started: list[bool] = []
    item.obj = watched = _watched(test, attempt, started)
    # unittest looks an async test up on the instance.
    by_name = isinstance(item.instance, unittest.TestCase) and inspect.iscoroutinefunction(test)
    if by_name:
        setattr(item.instance, item.name, watched)
    try:
        yield
        if by_name and not started and not getattr(item, "_excinfo", None):
            attempt.fatal = NO_ASYNC_PLUGIN
            attempt.note("error", "it was never awaited", ["NeverAwaited"])
    finally:
        item.obj = test


def _watched(test: Callable[..., Any], attempt: Attempt, started: list[bool]) -> Callable[..., Any]:
    def judged(value: object) -> object:
        if not is_verdict(value):
            return value
        attempt.note_returned(value)
        return None

    def plain(*arguments: object, **keywords: object) -> object:
        __tracebackhide__ = True
        return judged(test(*arguments, **keywords))

    async def awaited(*arguments: object, **keywords: object) -> object:
        __tracebackhide__ = True
        started.append(True)
        return judged(await test(*arguments, **keywords))

    return functools.wraps(test)(awaited if inspect.iscoroutinefunction(test) else plain)
