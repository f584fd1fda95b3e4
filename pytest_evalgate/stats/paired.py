"""The same cases in two runs, whether they have passes and failures or scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from .answers import Answers
from .arrays import Bools, Ints
from .comparison import Comparison
from .values import Values

if TYPE_CHECKING:
    from typing_extensions import Self

Side = TypeVar("Side", Answers, Values)


@dataclass(frozen=True)
class PairedValues(ABC, Generic[Side]):
    """Each case has a baseline value; the candidate may have none."""

    baseline: Side
    candidate: Side
    clusters: Ints  # a number for each cluster, and -1 for a case in none
    missing: Ints  # planned candidate samples without a value

    @classmethod
    def complete(cls, baseline: Side, candidate: Side, clusters: Ints | None = None) -> "Self":
        none = np.zeros(len(baseline), dtype=np.int32)
        return cls(baseline, candidate, none - 1 if clusters is None else clusters, none)

    def __len__(self) -> int:
        return len(self.baseline)

    def take(self, cases: Ints | Bools) -> "Self":
        return replace(
            self,
            baseline=self.baseline.take(cases),
            candidate=self.candidate.take(cases),
            clusters=self.clusters[cases],
            missing=self.missing[cases],
        )

    def answered(self) -> "Self":
        has_value = self.candidate.counts > 0
        return self if has_value.all() else self.take(has_value)

    @property
    def missing_samples(self) -> int:
        return int(self.missing.sum())

    @property
    def unpaired_cases(self) -> int:
        """The cases that should have a candidate value and have none."""
        return int(np.count_nonzero(self.missing[self.candidate.counts == 0]))

    @abstractmethod
    def compared(self) -> Comparison: ...

    @abstractmethod
    def at_worst(self) -> "PairedValues[Side]":
        """With a bad value in place of each missing one."""
