"""The values of one measure for many cases, each of which may have several samples."""

from dataclasses import dataclass, replace

import numpy as np

from .answers import Answers
from .arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Values:
    samples: Floats  # by case and then by sample; after `take` it also holds other cases'
    starts: Ints
    counts: Ints
    sums: Floats

    @classmethod
    def of(cls, samples: Floats, counts: Ints) -> "Values":
        sums = np.bincount(np.repeat(np.arange(len(counts)), counts), samples, len(counts))
        return cls(samples, np.cumsum(counts) - counts, counts, sums.astype(float))

    @classmethod
    def of_matrix(cls, samples: Floats) -> "Values":
        """From a row for each case and a column for each sample, with NaN for a missing one."""
        present = ~np.isnan(samples)
        return cls.of(samples[present], present.sum(axis=1))

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def means(self) -> Floats:
        """It is 0 for a case without a value."""
        return self.sums / np.maximum(self.counts, 1)

    @property
    def in_order(self) -> Floats:
        """These cases' samples alone, by case and then by sample."""
        offsets = self.starts - (np.cumsum(self.counts) - self.counts)
        places: Ints = np.repeat(offsets, self.counts) + np.arange(self.counts.sum())
        return self.samples[places]

    @property
    def within_variance(self) -> float | None:
        """The mean variance of one case's samples, if any case has two."""
        if not len(repeated := self.take(self.counts > 1)):
            return None
        gaps = repeated.in_order - np.repeat(repeated.means, repeated.counts)
        return float(np.mean(Values.of(gaps * gaps, repeated.counts).sums / (repeated.counts - 1)))

    def take(self, cases: Ints | Bools) -> "Values":
        return Values(self.samples, self.starts[cases], self.counts[cases], self.sums[cases])

    def only(self, kept: Bools) -> "Values":
        """The same cases, with no values for those that aren't kept."""
        return replace(self, counts=self.counts * kept, sums=self.sums * kept)

    def negated(self) -> "Values":
        return replace(self, samples=-self.samples, sums=-self.sums)

    def stretch_means(self, first: Ints, sizes: Ints) -> Floats:
        """For each case, the mean of so many of its samples from `first` on."""
        stretches = Values(self.samples, self.starts + first, sizes, self.sums)
        return Values.of(stretches.in_order, sizes).means

    def with_copies(self, values: Floats, copies: Ints) -> "Values":
        """Each case gains so many copies of its entry in `values`."""
        ends = np.repeat(np.cumsum(self.counts), copies)
        samples = np.insert(self.in_order, ends, np.repeat(values, copies))
        return Values.of(samples, self.counts + copies)

    def as_answers(self, passing: float) -> Answers:
        return Answers.of(self.in_order == passing, self.counts)
