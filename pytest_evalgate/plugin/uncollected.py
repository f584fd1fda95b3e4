"""The files of evals that a run didn't collect whole. Their cases only look retired."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ..policy.model import Policy
from .link import Case

_DEFINES_EVALS = re.compile(rb"mark\.evalgate|@(\w+\.)?cases\(")


def uncollected_files(
    config: pytest.Config, policy: Policy, files: Iterable[str], cases: Iterable[Case]
) -> list[str]:
    """`files` are the project's, relative to the rootdir."""
    root, here = config.rootpath, config.invocation_params.dir
    suite = [(policy.folder / path.partition("::")[0]).resolve() for path in policy.paths]
    in_part = {(here / name.partition("::")[0]).resolve() for name in config.args if "::" in name}
    collected = {case.nodeid.partition("::")[0] for case in cases}
    found = (
        [] if set(suite) >= in_part else [n for n in collected if (root / n).resolve() in in_part]
    )
    patterns = config.getini("python_files")
    for name in files:
        if not name.endswith(".py") or name in collected:
            continue
        if any(fnmatch(Path(name).name, pattern) for pattern in patterns):
            path = (root / name).resolve()
            if any(map(path.is_relative_to, suite or [root.resolve()])):
                with suppress(OSError):
                    text = path.read_bytes()
                    found += [name] if b"evalgate" in text and _DEFINES_EVALS.search(text) else []
    return sorted(found)
