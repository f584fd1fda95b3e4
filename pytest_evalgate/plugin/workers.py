"""Telling an xdist worker from a run of its own, before xdist has marked its config."""

import traceback


def is_starting_xdist_worker() -> bool:
    """xdist's environment variable won't do, because a gate that a worker starts inherits it."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    callers = (name for name in modules if not name.startswith(("_pytest", "pluggy", "pytest_")))
    return next(callers, "") == "__channelexec__"
