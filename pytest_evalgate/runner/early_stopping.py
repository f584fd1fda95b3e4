"""Early stopping in the coordinator's terms: slots and samples, where the gate has rows."""

from ..gate.family import with_errors_judged
from ..runs.records import Header, Sample
from ..runs.run import Run
from ..sampling.early_stop import EarlyStop
from .job import Job
from .messages import Slot


class EarlyStopping:
    def __init__(self, job: Job, header: Header, planned: dict[Slot, Sample]) -> None:
        assert job.baseline is not None and header.seed is not None
        self._policy, self._header = job.policy, header
        self._slots = list(planned)
        self._rows = {slot: row for row, slot in enumerate(planned)}
        run = Run.of(planned.values(), header)
        self._stop = EarlyStop(job.baseline, run, job.policy, job.scope, header.seed)

    def schedule(self, groups: list[str]) -> list[Slot]:
        """`groups` has each case's fixture group."""
        rows = self._stop.schedule([groups[slot.case] for slot in self._slots])
        return [self._slots[row] for row in rows]

    def wanted(self, slot: Slot) -> bool:
        return self._stop.wanted(self._rows[slot])

    def record(self, slot: Slot, sample: Sample) -> None:
        if sample.outcome == "error":
            (sample,) = with_errors_judged(Run.of([sample], self._header), self._policy)
        self._stop.record(self._rows[slot], sample.outcome)
