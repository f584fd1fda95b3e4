"""Notes on why a run took as long as it did."""

import time
from collections import defaultdict

from ..errors import listed
from ..runs.keys import concealed

_SLOW_SECONDS = 10.0
_MOST_BUSY_SHARE = 0.25  # A process that computes for longer than this gains little from threads.
_LEAST_SAMPLES = 4


class Pace:
    def __init__(self) -> None:
        self._alone: dict[str, set[str]] = defaultdict(set)  # reason: evals
        self._samples = 0
        self._seconds = 0.0
        self._busy_before = time.process_time()
        self._busy = 0.0

    def record(self, key: str, seconds: float, ran_alone: str) -> None:
        if not self._samples:  # Collecting and importing are no part of the evals' work.
            self._busy_before = time.process_time()
        self._samples += 1
        self._seconds += seconds
        self._busy = time.process_time() - self._busy_before
        if ran_alone:
            self._alone[ran_alone].add(concealed(key).partition("[")[0])

    def notes_on_running_alone(self) -> list[str]:
        return [
            f"{listed(sorted(evals), 4)} ran one sample at a time, because of {reason}."
            for reason, evals in sorted(self._alone.items())
        ]

    def hints_for_serial_run(self) -> list[str]:
        slow = self._seconds >= _SLOW_SECONDS and self._samples >= _LEAST_SAMPLES
        if not slow or self._busy > _MOST_BUSY_SHARE * self._seconds:
            return []
        return [
            f"The evals took {self._seconds:,.0f} seconds, mostly waiting. To run many at once, "
            "add --evalgate-concurrency 16, or set `concurrency` in the policy."
        ]
