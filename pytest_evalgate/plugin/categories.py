"""Finding a suite's categories without running it."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

from ..errors import InputError
from ..files.names import HOLDOUT
from .collection import find_evals
from .parametrization import Parametrization

# This package is already imported, so rewriting assertions would only raise a warning about it.
_OPTIONS = ("--collect-only", "-qq", "--color=no", "--assert=plain")
_CAUSE = re.compile(r"^(?:E|ERROR:|.*: error:) +(.+)", re.MULTILINE)


class Categories(NamedTuple):
    root: Path  # pytest's rootdir
    sizes: dict[str, int]  # each category's cases, outside the holdout


class _Collector:
    root = Path()
    items: Sequence[pytest.Item] = ()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self.root = config.rootpath
        # A project's `addopts` may ask for a gate, and there is no baseline yet.
        for name in vars(config.option):
            if name.startswith("evalgate"):
                setattr(config.option, name, None)
        config.pluginmanager.register(Parametrization())

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = session.items


def list_categories(paths: Sequence[str]) -> Categories:
    collector, output = _Collector(), io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        code = pytest.main([*_OPTIONS, *paths], plugins=[collector])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        cause = "".join(f" ({found[:300]})" for found in _CAUSE.findall(output.getvalue())[-1:])
        raise InputError(
            f"pytest could not collect the suite{cause}. See why with `pytest --collect-only`."
        )
    cases = (found.case for found in find_evals(collector.items))
    sizes = Counter(case.category for case in cases if case.split != HOLDOUT and not case.step)
    if not sizes:
        raise InputError(
            "pytest found no eval. Mark a test with @pytest.mark.evalgate(category=...), or name "
            "the evals' folder or a file of results, as in: evalgate init evals/"
        )
    return Categories(collector.root, dict(sorted(sizes.items())))


survey = list_categories
