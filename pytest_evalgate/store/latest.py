"""Keeping `latest` from naming an older run when the last one logged nothing."""

from contextlib import suppress
from datetime import datetime, timezone

from ..errors import InputError
from ..runs.records import Header
from .log import Log

_STARTED = "last-started"


def note_start(log: Log) -> None:
    """Without a log there is no older run, so nothing is written."""
    with suppress(OSError):
        now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        (log.folder / _STARTED).write_text(now, encoding="ascii")


def check_is_latest(log: Log, newest: Header) -> None:
    """Refuse the newest logged run if another was started after it."""
    with suppress(OSError, UnicodeError):
        if (log.folder / _STARTED).read_text(encoding="ascii") > newest.time:
            raise InputError(
                "latest: the last pytest run ended before it had any result. Run the evals "
                f"again, or name the run before it, which is {newest.run_id}."
            )
