"""What a call in flight prints and logs, held back until pytest reports its sample.

pytest would show it at once, or give it to whichever test it is reporting.
"""

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import pytest

from . import private

# For the call that is running in this context: the steps that write its output again.
_HELD: ContextVar[list[Callable[[], object]] | None] = ContextVar("evalgate_output", default=None)


def own_output() -> Callable[[], None]:
    """Hold back this context's output. The result hands it to the test that pytest is running."""
    held: list[Callable[[], object]] = []
    _HELD.set(held)

    def hand_over() -> None:
        for write in held:
            write()

    return hand_over


@contextmanager
def kept_apart(config: pytest.Config) -> Iterator[None]:
    with ExitStack() as cleanups:
        patch = cleanups.enter_context(pytest.MonkeyPatch.context())
        for name, stream in private.captured_streams(config):
            patch.setitem(vars(stream), "write", functools.partial(_write, name, stream.write))
        if plugin := config.pluginmanager.get_plugin("logging-plugin"):
            reported = plugin.report_handler
            patch.setattr(reported, "filters", [*reported.filters, lambda _: _HELD.get() is None])
            cleanups.enter_context(private.catching_logs(_HeldLog(reported), plugin.log_level))
        yield


def _write(name: str, usual: Callable[[str], int], text: str) -> int:
    if (held := _HELD.get()) is None:
        return usual(text)
    held.append(lambda: getattr(sys, name).write(text))
    return len(text)


class _HeldLog(logging.Handler):
    def __init__(self, reported: logging.Handler) -> None:
        super().__init__()
        self._reported = reported

    def emit(self, record: logging.LogRecord) -> None:
        if (held := _HELD.get()) is not None:
            held.append(functools.partial(self._reported.handle, record))
