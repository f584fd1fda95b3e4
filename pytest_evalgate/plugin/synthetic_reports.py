"""Telling the rest of pytest, so that its summary, JUnit XML and `--lf` agree with the gate."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import pytest

from ..reports.figures import printable
from ..reports.layout import inert

if TYPE_CHECKING:
    from ..runner.conclusion import Entry

_FILE = "evalgate"
_LAST_FAILED = "cache/lastfailed"


def post(session: pytest.Session, entries: Iterable["Entry"]) -> None:
    for name, outcome, text in entries:
        nodeid = f"{_FILE}::{printable(name).replace('::', ':')}"
        message = inert(text)
        # pytest calls a failure in set-up an error.
        phases: list[tuple[Literal["setup", "call", "teardown"], bool]] = [
            ("setup" if outcome == "error" else "call", outcome != "passed"),
            ("teardown", False),
        ]
        session.testscollected += 1
        for when, failed in phases:
            report = pytest.TestReport(
                nodeid=nodeid,
                location=(_FILE, None, nodeid),
                keywords={},
                outcome="failed" if failed else "passed",
                longrepr=f"evalgate: {message}" if failed else None,
                when=when,
                user_properties=[(_FILE, message)],
                evalgate_result=outcome,
            )
            session.config.hook.pytest_runtest_logreport(report=report)


def is_posted(report: pytest.TestReport) -> bool:
    return hasattr(report, "evalgate_result")


def status(report: pytest.TestReport, *, quietly: bool) -> tuple[str, str, str]:
    """While they are posted, the results are counted but stay out of the progress display."""
    outcome = "" if report.when == "teardown" else vars(report)["evalgate_result"]
    return outcome, "", "" if quietly else outcome.upper()


def remember_failures(config: pytest.Config, nodeids: list[str]) -> None:
    if (cache := getattr(config, "cache", None)) is None:
        return
    before = cache.get(_LAST_FAILED, {})
    real = {nodeid: True for nodeid in before if not nodeid.startswith(f"{_FILE}::")}
    if (after := real | dict.fromkeys(nodeids, True)) != before:
        cache.set(_LAST_FAILED, after)
