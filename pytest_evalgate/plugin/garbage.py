"""Keeping the garbage collector off objects that last for the whole run.

With thousands of cases, its repeated passes over them cost more than all the gate's own work.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_lived() -> Iterator[None]:
    """What exists when this ends is left alone until `gc.unfreeze`. Tests' garbage still goes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
