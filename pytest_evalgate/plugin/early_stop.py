"""Skipping the samples that the coordinator no longer wants."""

from collections.abc import Generator

import pytest

from .collection import TASK
from .link import NOT_NEEDED, Link

_UNWANTED = pytest.StashKey[bool]()


class EarlyStopping:
    def __init__(self, link: Link) -> None:
        self.link = link

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if (task := item.stash.get(TASK, None)) is None:
            return (yield)
        item.stash[_UNWANTED] = unwanted = not self.link("wanted", task.slot)
        result = yield
        if not unwanted:  # only now is an error final: another plugin may have retried it
            self.link("finished", task.slot)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # A real skip, so that pytest still tears down the fixtures that were kept for this item.
        if item.stash.get(_UNWANTED, False):
            pytest.skip(NOT_NEEDED)
