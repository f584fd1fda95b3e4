"""What early stopping established about a run. It is stored, so that nothing is replayed."""

from typing import Literal

import msgspec

# An alarm is a block or, in an advisory category, a regression.
Settled = Literal["alarm", "clear"]


class StoredStop(msgspec.Struct, frozen=True):
    """What is known of the full run of one category or pool that didn't run in full."""

    name: str
    settled: Settled | None  # None if it was cut short, because the run was blocked or interrupted
    # The stop holds only for the margin (a fraction, such as "1/50") and for the answers and other
    # settings that `terms` is a digest of.
    margin: str
    terms: str
    # A confidence interval for the sum of the cases' failure rates in the full run.
    fewest_failures: float
    most_failures: float
