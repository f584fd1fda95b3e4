"""Following one category's answers until its verdict is settled."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..gate.rule import MOST_UNPAIRED, Finding
from ..gate.stop_terms import terms_of
from ..runs.stops import Settled, StoredStop
from ..stats.arrays import Floats, Ints
from ..stats.completions import MISSING, UNKNOWN, Draws
from ..stats.confidence_sequence import Bets, Side
from ..stats.forecasts import Forecasts, forecasts
from ..stats.intervals import Interval
from .thresholds import LIKELIEST, Endings, counted, raises_alarm

# The chance, over the order, that a verdict differs from the full run's.
RISK = 0.01
FIRST_LOOK = 10
# With clusters or repeats, which of the last few samples fail matters as much as how many do.
_LAST_STRETCH = 0.1
_ERROR_RATES = {0.001: 0.8, 0.04: 0.1, 0.1: 0.1}


class Watch:
    """It reads only the finished start of the drawn order, so late answers can't mislead it.

    `plan` is the rule's finding were every sample to pass. The risk of a false alarm is shared
    among `sharing` watches. That of a false all-clear isn't: one true alarm is enough to block.
    """

    def __init__(self, plan: Finding, draws: Draws, weights: Floats, sharing: int) -> None:
        self.plan, self.draws, self._weights = plan, draws, weights
        self.outcomes: Ints = np.full(len(draws), UNKNOWN, dtype=np.int8)
        self.settled: Settled | None = None
        self._finished = 0
        self._next_look = min(FIRST_LOOK, len(draws)) if self._can_stop() else len(draws)
        self._next_survey = 0
        self._needed = {Side.ABOVE: math.log(sharing / RISK), Side.BELOW: math.log(1 / RISK)}
        member = plan.member
        tipping = (1 - member.paired.baseline.rates + float(member.settings.margin)).sum()
        self._limits = dict.fromkeys(Side, float(tipping))

    def record(self, place: int, outcome: int) -> None:
        self.outcomes[place] = outcome
        while self._finished < len(self.draws) and self.outcomes[self._finished] != UNKNOWN:
            self._finished += 1
            if self._finished == self._next_look and not self.settled:
                self.settled = self._look()

    def stored(self) -> StoredStop:
        plan = self.plan
        seen = replace(plan.member, paired=self.draws.paired(self.outcomes))
        return StoredStop(
            seen.name,
            self.settled,
            str(seen.settings.margin),
            terms_of(replace(plan, member=seen)),
            *self.failures_interval(plan.policy.confidence),
        )

    def failures_interval(self, confidence: float) -> Interval:
        """For the full run's failures, in `draws.sizes`. Missing samples might be either."""

        def bound(side: Side) -> float:
            # Mostly the bets that decide a stop, so that the interval agrees with it.
            prior = 0.75 * self._prior(side) + 0.25 * self._prior(Side(-side))
            failed = counted(self.outcomes[: self._finished], side)
            return self._bets.bound(failed, side, (1 - confidence) / 2, prior)

        low, high = bound(Side.ABOVE), bound(Side.BELOW)
        return Interval(min(low, high), max(low, high))

    def _can_stop(self) -> bool:
        paired = self.plan.member.paired
        # There the test reads only some of the candidate's samples, so no total decides it.
        partly_tested = (paired.clusters >= 0).any() and (
            paired.candidate.counts > paired.baseline.counts.max(initial=0)
        ).any()
        return self.plan.member.settings.rule != "must_pass" and not partly_tested

    def _look(self) -> Settled | None:
        seen, left = self._finished, len(self.draws) - self._finished
        if not left:
            member = replace(self.plan.member, paired=self.draws.paired(self.outcomes))
            return "alarm" if raises_alarm(self.plan, member) else None
        if self.draws.units is not None and left < _LAST_STRETCH * len(self.draws):
            self._next_look = len(self.draws)
            return None
        endings = None
        if seen >= self._next_survey:
            self._next_survey, endings = 2 * seen, self._endings()
            for side in Side:
                self._limits[side] = endings.limit(side, LIKELIEST, self._limits[side])
        nearest = 0.0
        for side in Side:
            progress = self._progress(side)
            if progress >= 1 and (side is Side.ABOVE or self._enough_will_be_paired()):
                endings = endings or self._endings()
                self._limits[side] = endings.limit(side, endings.extremes(side), self._limits[side])
                if (progress := self._progress(side)) >= 1:
                    return "alarm" if side is Side.ABOVE else "clear"
            nearest = max(nearest, min(progress, 1))
        # Looks are free of risk but not of time, so they thin out while a stop is far off.
        self._next_look = seen + 1 + int((1 - nearest) * min(seen / 8, left / 4))
        return None

    def _endings(self) -> Endings:
        outcomes = self.outcomes.copy()
        outcomes[self._finished :] = UNKNOWN
        return Endings(self.plan, self.draws, outcomes)

    def _progress(self, side: Side) -> float:
        failed = counted(self.outcomes[: self._finished], side)
        evidence = self._bets.evidence(failed, self._limits[side], side, self._prior(side))
        return evidence / self._needed[side]

    def _prior(self, side: Side) -> Floats:
        return self._forecasts.if_regressed if side is Side.ABOVE else self._forecasts.if_healthy

    def _enough_will_be_paired(self) -> bool:
        member = self.plan.member
        too_many = math.floor(MOST_UNPAIRED * len(member.paired)) + 1 - member.unpaired
        missing = self.outcomes[: self._finished] == MISSING
        prior = np.array(list(_ERROR_RATES.values()))
        evidence = self._error_bets.evidence(missing, too_many, Side.BELOW, prior)
        return evidence >= self._needed[Side.BELOW]

    @cached_property
    def _forecasts(self) -> Forecasts:
        return forecasts(self.plan.member.paired.baseline)

    @cached_property
    def _bets(self) -> Bets:
        chances = self._forecasts.chances[:, self.draws.cases]
        return Bets(sizes=self.draws.sizes, weights=self._weights, forecasts=chances)

    @cached_property
    def _error_bets(self) -> Bets:
        chances = np.outer(list(_ERROR_RATES), np.ones(len(self.draws)))
        return Bets(sizes=self.draws.sizes, weights=self._weights, forecasts=chances)
