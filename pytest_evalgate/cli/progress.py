"""A progress bar for a command's long loop."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from .console import SECONDS_BEFORE_PROGRESS

_Item = TypeVar("_Item")


def progress(items: Sequence[_Item]) -> Iterable[_Item]:
    """A bar on a terminal, once a loop over the items has taken a while."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc="Working", leave=False, delay=SECONDS_BEFORE_PROGRESS)
