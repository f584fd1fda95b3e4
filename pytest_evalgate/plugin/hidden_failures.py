"""The failures that pytest would miss: a returned False, and an exception in a thread or task."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import pytest

from . import private
from .attempt import Attempt, is_boolean, is_verdict

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_RUNNING: ContextVar[Attempt | None] = ContextVar("evalgate_attempt", default=None)
_OWNER = "evalgate_attempt"
_WATCHED = "evalgate_watched"

Test = Callable[..., Any]


def watched(test: Test, attempt: Attempt) -> Test:
    """The test, with its returned value and the threads that it starts charged to this attempt."""
    _watch_under_decorators(test)

    def judged(value: object) -> object:
        if not is_verdict(value):
            return value
        attempt.note_returned(value)
        return None

    return _passing_result(test, judged, lambda: running(attempt))


@contextmanager
def running(attempt: Attempt) -> Iterator[None]:
    token = _RUNNING.set(attempt)
    try:
        yield
    finally:
        _RUNNING.reset(token)


def watch_threads(patch: pytest.MonkeyPatch) -> None:
    """Charge a thread's exception to the eval that started it. pytest warns of any other."""
    start, report = threading.Thread.start, threading.excepthook

    def start_owned(thread: threading.Thread) -> None:
        if owner := _running():
            setattr(thread, _OWNER, owner)
        start(thread)

    def note(failure: threading.ExceptHookArgs) -> None:
        owner, error = getattr(failure.thread, _OWNER, None), failure.exc_value
        if owner is None or owner.over or error is None or isinstance(error, SystemExit):
            report(failure)
        else:
            owner.note_raised(error, "call")

    patch.setattr(threading.Thread, "start", start_owned)
    patch.setattr(threading, "excepthook", note)


def watch_loop(loop: "AbstractEventLoop") -> None:
    """Charge a task's or a callback's lost exception to its eval, where anyio would."""
    create_task = loop.create_task

    def create_owned(*arguments: Any, **keywords: Any) -> object:
        task = create_task(*arguments, **keywords)
        setattr(task, _OWNER, _running())
        return task

    def note(loop: "AbstractEventLoop", lost: dict[str, Any]) -> None:
        owner, error = getattr(lost.get("future"), _OWNER, None), lost.get("exception")
        if "handle" in lost:
            owner = private.context_of(lost["handle"]).get(_RUNNING)
        if owner and owner.answers_for_loop and not owner.over and isinstance(error, Exception):
            owner.note_raised(error, "call")
        else:
            loop.default_exception_handler(lost)

    vars(loop)["create_task"] = create_owned
    loop.set_exception_handler(note)


def _running() -> Attempt | None:
    return _RUNNING.get() or getattr(threading.current_thread(), _OWNER, None)


def _watch_under_decorators(test: Test) -> None:
    """A decorator may drop the value that the test returns, so look at it before they do.

    Only False counts here, because a decorator may have its own use for any other value.
    """
    wrapper = getattr(test, "__func__", test)
    while hasattr(inner := getattr(wrapper, "__wrapped__", None), "__wrapped__"):
        wrapper = inner
    if inner is None or hasattr(wrapper, _WATCHED):
        return
    for cell in getattr(wrapper, "__closure__", None) or ():
        with suppress(ValueError):  # the cell is empty
            if cell.cell_contents is inner:
                cell.cell_contents = _passing_result(inner, _noting_false, suppress)
                setattr(wrapper, _WATCHED, True)


def _noting_false(value: object) -> object:
    if is_boolean(value) and (attempt := _running()):
        attempt.note_returned(value)
    return value


def _passing_result(test: Test, see: Callable[[object], object], around: Callable[[], Any]) -> Test:
    def plain(*arguments: object, **keywords: object) -> object:
        __tracebackhide__ = True
        with around():
            return see(test(*arguments, **keywords))

    async def awaited(*arguments: object, **keywords: object) -> object:
        __tracebackhide__ = True
        with around():
            return see(await test(*arguments, **keywords))

    return functools.wraps(test)(awaited if inspect.iscoroutinefunction(test) else plain)
