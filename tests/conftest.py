import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml  # noqa: F401 - Its compiled loader can't be imported again after an in-process run.

from pytest_evalgate.cli import main

# The example gate loads this file too, and needs none of the test dependencies.
with suppress(ModuleNotFoundError):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, max_examples=60, database=None
    )
    settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """The suite's own CI service and terminal must not reach the gates that it runs."""
    for name in list(os.environ):
        if name.startswith("GITHUB_") or name in ("COLUMNS", "NO_COLOR", "FORCE_COLOR", "CI"):
            monkeypatch.delenv(name)


class Finished(NamedTuple):
    code: int
    text: str  # both streams, with each run of white space as one space
    raw: str

    @property
    def report(self):
        return json.loads(Path("report.json").read_text(encoding="utf-8"))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `evalgate` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        raw = "".join(capsys.readouterr())
        return Finished(code, " ".join(raw.split()), raw)

    return run
