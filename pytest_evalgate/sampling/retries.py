"""Trying a sample again after an error, so that a few failed calls don't spoil a run."""

import random
from collections import Counter
from collections.abc import Hashable

from ..policy.model import Settings
from ..runs.records import Sample

FIRST_WAIT = 0.5  # seconds; each further wait is twice as long
_LONGEST_WAIT = 8.0
# When this many samples in a row use up their retries, the provider is taken to be down.
_OUTAGE = 3


def is_wrong_by_policy(sample: Sample, settings: Settings) -> bool:
    """Whether the sample ended in an error that its category counts as a wrong answer."""
    error_types = sample.detail.error_types if sample.detail else ()
    return sample.outcome == "error" and settings.counts_as_wrong(error_types)


class Retries:
    """Decides which errors are tried again. A slot is anything that names one sample."""

    def __init__(self) -> None:
        self.taken: Counter[Hashable] = Counter()
        self._given_up_in_a_row = 0
        self._random = random.Random()  # The shared generator may be seeded by the user's code.

    def wait_before_retry(self, slot: Hashable, sample: Sample, settings: Settings) -> float | None:
        """The seconds to wait before the sample is tried again, or None if its result stands."""
        if sample.answered:
            self._given_up_in_a_row = 0
        if sample.outcome != "error" or is_wrong_by_policy(sample, settings):
            return None
        earlier = self.taken[slot]
        if earlier >= settings.retries or self._given_up_in_a_row >= _OUTAGE:
            self._given_up_in_a_row += earlier > 0
            return None
        self.taken[slot] += 1
        # Calls that hit a rate limit together must not all come back together.
        spread = self._random.uniform(0.75, 1.25)
        return min(FIRST_WAIT * 2.0**earlier, _LONGEST_WAIT) * spread
