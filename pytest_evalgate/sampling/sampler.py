"""Early stopping and retests together: which samples a gated run takes, and in what order."""

from collections.abc import Hashable, Sequence

from ..gate.family import with_errors_judged
from ..gate.scope import Scope
from ..policy.model import Policy
from ..runs.records import Sample
from ..runs.run import Run
from ..runs.stops import StoredStop
from .early_stop import EarlyStop


class Sampler:
    """A row is a place in `planned`, which has the run's samples; their outcomes are ignored.

    `seed` orders a run that may stop early. Without one, every planned sample is wanted.
    """

    def __init__(
        self,
        baseline: Run,
        planned: Sequence[Sample],
        policy: Policy,
        scope: Scope,
        seed: int | None,
    ) -> None:
        self._policy = policy
        self._rows = {(sample.case, sample.sample): row for row, sample in enumerate(planned)}
        self._stop = None
        if seed is not None:
            self._stop = EarlyStop(baseline, Run.of(planned), policy, scope, seed)

    @property
    def blocked(self) -> bool:
        """Whether the run is already known to be blocked."""
        return bool(self._stop and self._stop.blocked)

    def schedule(self, groups: Sequence[Hashable] | None = None) -> list[int]:
        """The rows in running order. Rows of one group share fixtures."""
        return self._stop.schedule(groups) if self._stop else list(range(len(self._rows)))

    def wanted(self, row: int) -> bool:
        return not self._stop or self._stop.wanted(row)

    def record(self, sample: Sample) -> None:
        """Take note of a planned sample or a retest, once no retry can change it."""
        if sample.outcome == "error":
            (sample,) = with_errors_judged(Run.of([sample]), self._policy)
        row = self._rows.get((sample.case, sample.sample))
        if self._stop and row is not None:
            self._stop.record(row, sample.outcome)

    def due(self) -> list[tuple[str, int]]:
        """The retests to take now, as a case's key and a sample number. Each is given once."""
        return []

    def stops(self) -> tuple[StoredStop, ...]:
        """What the finished run must store, for the gate to judge it without the unrun samples."""
        return self._stop.stops() if self._stop else ()
