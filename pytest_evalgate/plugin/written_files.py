"""Noticing the files that a run writes, so that resuming doesn't take them for edited code."""

import os
import sys
from collections.abc import Callable
from typing import Any

import pytest

from .link import Link

_listeners: list[Callable[[str], None]] = []
_installed = False
_PATH_ARGUMENT = {"open": 0, "os.rename": 1, "os.remove": 0}
# A database that is opened to read and write may only be read, so it still counts as code.
_WRITES = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


def watch(config: pytest.Config, link: Link) -> None:
    global _installed
    root, process = os.path.join(config.rootpath, ""), os.getpid()
    seen: set[str] = set()

    def notice(path: str) -> None:
        ours = path.startswith(root) and "__pycache__" not in path and os.getpid() == process
        if ours and path not in seen:
            seen.add(path)
            link("wrote", path.removeprefix(root))

    if not _installed:  # an audit hook can't be removed, so there is only ever one
        sys.addaudithook(_audit)
        _installed = True
    _listeners.append(notice)
    config.add_cleanup(lambda: _listeners.remove(notice))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _PATH_ARGUMENT or not _listeners:
        return
    if event == "open" and not arguments[2] & _WRITES:
        return
    if isinstance(path := arguments[_PATH_ARGUMENT[event]], str | os.PathLike):
        try:
            _listeners[-1](os.path.abspath(os.fsdecode(path)))
        except (OSError, pytest.exit.Exception):
            return  # the test's own file operation must go ahead
