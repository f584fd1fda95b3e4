"""Keeping pytest's progress display and its last line right when there are further samples."""

import pytest

from . import private
from .observation import FURTHER


class Counts:
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        self.retests: set[str] = set()  # a plugin may run one several times

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        further = getattr(report, FURTHER, "") if report.when == "setup" else ""
        terminal = self.session.config.pluginmanager.get_plugin("terminalreporter")
        if further == "retest" and report.nodeid not in self.retests:
            self.retests.add(report.nodeid)
            self.session.testscollected += 1
        elif further == "retry" and terminal:
            errored = terminal.stats.get("errored", [])
            for place in reversed(range(len(errored))):
                if errored[place].nodeid == report.nodeid:
                    private.count_as(terminal, "retried", errored.pop(place))
                    break
