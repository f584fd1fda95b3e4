"""A cap on what one run may spend, in the unit of the `cost` that its evals record."""

from ..runs.records import Sample

COST = "cost"
# A run is stopped once it has this many answers and no cost, since nothing would then cap it.
_ANSWERS_WITHOUT_COST = 5
_ROUNDING = 1e-9  # Ten costs of 0.1 add up to a little less than 1.


def cost_of(sample: Sample) -> float | None:
    cost = sample.detail.recorded.get(COST) if sample.detail else None
    return cost if isinstance(cost, float) else None


class Budget:
    def __init__(self, amount: float) -> None:
        self._amount = amount
        self._spent: float | None = None
        self._answers = 0
        self._refused = 0
        self._uncapped = False  # A cost that arrives after this stop doesn't undo it.

    def charge(self, sample: Sample) -> None:
        """Count one try at a sample. A try that ended in an error may have been paid for too."""
        self._answers += sample.answered
        if (cost := cost_of(sample)) is not None:
            self._spent = (self._spent or 0.0) + cost

    def lets_a_sample_start(self) -> bool:
        self._uncapped |= self._spent is None and self._answers >= _ANSWERS_WITHOUT_COST
        allowed = not self._uncapped and (self._spent or 0.0) < self._amount * (1 - _ROUNDING)
        self._refused += not allowed
        return allowed

    def problems(self) -> list[str]:
        """Why the run can't pass, if the budget is the reason."""
        if self._uncapped or (self._spent is None and self._answers):
            return [
                f"Nothing recorded `{COST}` in the first answers, so --evalgate-budget can't cap "
                f"this run, and it stopped. Call evalgate.record({COST}=...) with a number in each "
                "eval, and with 0 in one that is free."
            ]
        if self._refused:
            return [
                f"The run reached its budget of {self._amount:g}: it spent {self._spent:g}, and "
                f"{self._refused:,} of its samples didn't start. To go on, add --evalgate-resume; "
                "the answers that it reuses don't count against the budget."
            ]
        return []
