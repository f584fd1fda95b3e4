"""One try at a sample: what each thing that a test can do counts as."""

import inspect
import traceback
import unittest
from dataclasses import dataclass, field
from typing import Literal

import pytest

from ..runner.recorder import Recorder, kept_text

Kind = Literal["pass", "skip", "error", "fail"]
_PRECEDENCE: tuple[Kind, ...] = ("pass", "skip", "error", "fail")
_LONGEST_MESSAGE = 2000
NO_ASYNC_PLUGIN = "is async, and nothing ran it. Install pytest-asyncio or anyio, and mark it"


@dataclass
class Attempt:
    recorder: Recorder
    wrong_answer_types: list[str]
    kind: Kind = "pass"
    message: str = ""
    error_types: list[str] = field(default_factory=list)
    fatal: str = ""  # completes "The eval X ..."
    duration: float | None = None  # None until the test has been called
    in_call: bool = False

    def note(self, kind: Kind, message: str, error_types: list[str] | None = None) -> None:
        """A sample passes only if all its parts do, and one wrong part settles it."""
        if _PRECEDENCE.index(kind) > _PRECEDENCE.index(self.kind):
            self.kind, self.error_types = kind, error_types or []
            self.message = kept_text(message[:_LONGEST_MESSAGE])

    def note_returned(self, value: object) -> None:
        if type(value).__name__ not in ("bool", "bool_"):  # numpy's are no subclass
            name = type(value).__name__
            self.note("error", f"it returned a {name}, which is no verdict; use assert", ["Return"])
        elif not value:
            self.note("fail", "it returned False")

    def note_raised(self, error: BaseException, when: str) -> Kind:
        when = _unittest_phase(error) or when
        if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception | unittest.SkipTest):
            if when != "teardown":
                self.note("skip", str(error))
            return "skip"
        if when == "call" and (wrong := self._wrong_answers(error)):
            self.note("fail", _described(wrong[0]))
            return "fail"
        if when == "teardown":
            self.fatal = f"failed in teardown with {type(error).__name__}. Fix the teardown"
        elif isinstance(error, pytest.FixtureLookupError):
            self.fatal = f"needs the fixture `{error.argname}`, which doesn't exist. Define it"
        elif _is_unrun_async(error):
            self.fatal = NO_ASYNC_PLUGIN
        cause = next((leaf for leaf in _leaves(error) if not self._wrong_answers(leaf)), error)
        self.note("error", _described(cause), _type_names(cause))
        return "error"

    def _wrong_answers(self, error: BaseException) -> list[BaseException]:
        """The error's leaves, if they are all wrong answers."""
        leaves = _leaves(error)
        return leaves if all(map(self._is_wrong_answer, leaves)) else []

    def _is_wrong_answer(self, error: BaseException) -> bool:
        if self.wrong_answer_types and set(_type_names(error)) & set(self.wrong_answer_types):
            return True
        if isinstance(error, pytest.fail.Exception):
            return not (_is_timeout(error) or _is_unrun_async(error))
        return isinstance(error, AssertionError)


def is_verdict(value: object) -> bool:
    """pytest has its own complaint about a coroutine that nothing awaited."""
    return value is not None and not (inspect.isawaitable(value) or inspect.isasyncgen(value))


def _leaves(error: BaseException) -> list[BaseException]:
    if not any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        return [error]
    return [leaf for part in error.exceptions for leaf in _leaves(part)]  # type: ignore[attr-defined]


def _is_timeout(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, pytest.fail.Exception) and any(
        frame.f_globals.get("__name__") == "pytest_timeout" and "timeout_" in frame.f_code.co_name
        for frame, _ in frames
    )


def _is_unrun_async(error: BaseException) -> bool:
    is_failure = isinstance(error, pytest.fail.Exception)
    return is_failure and str(error).startswith("async def functions are not natively supported")


def _unittest_phase(error: BaseException) -> str:
    """unittest runs setUp and tearDown inside what pytest takes for the call."""
    phases = {"_callSetUp": "setup", "_callTearDown": "teardown", "_callCleanup": "teardown"}
    names = (frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__))
    return next((phases[name] for name in names if name in phases), "")


def _type_names(error: BaseException) -> list[str]:
    """Every name by which a policy may list the error: `RateLimitError`, `openai.APIError`."""
    if _is_timeout(error):
        return ["Timeout", "TimeoutError"]
    names = []
    for kind in type(error).__mro__[:-2]:
        package = kind.__module__.partition(".")[0]
        modules = [] if package == "builtins" else [package, kind.__module__]
        names += [kind.__name__, *(f"{module}.{kind.__name__}" for module in modules)]
    return list(dict.fromkeys(map(kept_text, names))) or [type(error).__name__]


def _described(error: BaseException) -> str:
    try:
        text = str(error).strip()
    except Exception:
        text = ""
    if text and type(error) in (AssertionError, pytest.fail.Exception):
        return text
    return f"{type(error).__name__}: {text}".removesuffix(": ")
