"""What the gate decided, and all that a report may say about it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..policy.model import Policy, Settings
from ..runs.records import Detail, Header
from ..stats.comparison import Counts
from ..stats.intervals import Interval
from ..store.ledger import Look
from .rule import Status
from .scope import Scope

Verdict = Literal["pass", "block", "incomplete"]
StopReason = Literal["alarm", "clear", "run blocked", "unsettled", "categories stopped"]


class CaseChange(NamedTuple):
    key: str
    baseline_passes: int
    baseline_samples: int
    passes: int
    samples: int
    detail: Detail | None  # of a candidate sample that shows the change
    baseline_detail: Detail | None  # where the baseline's full run is at hand

    @property
    def was_unstable(self) -> bool:
        return 0 < self.baseline_passes < self.baseline_samples


class Gap(NamedTuple):
    """Missing samples with one cause."""

    kind: Literal["error", "skip", "edited", "absent"]
    cause: str  # the exception's type, if there is one
    samples: int
    example_key: str  # empty for a holdout
    example: Detail | None


class NumberChange(NamedTuple):
    """A recorded number's mean, over the cases that have it in both runs."""

    name: str
    cases: int
    baseline: float
    candidate: float
    interval: Interval

    @property
    def change(self) -> float:
        return self.candidate - self.baseline


class Move(NamedTuple):
    key: str
    baseline_category: str
    category: str


class LabelChange(NamedTuple):
    name: str
    baseline: str | None
    candidate: str | None


class Stop(NamedTuple):
    """Why some samples were left unrun. An alarm is a block or, if advisory, a regression."""

    reason: StopReason
    samples_run: int
    samples_planned: int
    estimated: bool  # the figures are; they aren't where only new cases were left


@dataclass(frozen=True)
class Result:
    """One category, or a pool. Rates and changes are None where no case was paired."""

    name: str
    settings: Settings
    status: Status
    baseline_cases: int
    paired: int
    unpaired: int
    broken: int  # cases whose pass rate fell
    fixed: int
    missing: int  # samples
    wrong_answers: int
    baseline_rate: float | None
    candidate_rate: float | None
    baseline_interval: Interval | None
    candidate_interval: Interval | None
    change: float | None
    interval: Interval | None
    p_value: float
    p_adjusted: float
    shown: bool  # a regression is shown
    powered: bool  # for the margin
    detectable_drop: float | None
    cases_needed: int | None  # for the margin, under the category's rule
    equivalent: Counts
    clusters: int | None
    design_effect: float
    flip_rate: float | None  # between the baseline's repeats
    noise_floor: float | None  # the change that 95 in 100 reruns of the baseline stay within
    baseline_repeats: int
    repeats: int
    accepted: bool = False
    stop: Stop | None = None
    new: int = 0
    gaps: tuple[Gap, ...] = ()
    broken_cases: tuple[CaseChange, ...] = ()  # under `must_pass`, every case with a wrong answer
    fixed_cases: tuple[CaseChange, ...] = ()
    numbers: tuple[NumberChange, ...] = ()

    @property
    def blocks(self) -> bool:
        return self.status is Status.BLOCKED and not self.accepted

    @property
    def unjudged(self) -> bool:
        return self.status is Status.INCOMPLETE and not self.accepted


@dataclass(frozen=True)
class Decision:
    policy: Policy
    scope: Scope
    baseline: Header
    candidate: Header
    categories: tuple[Result, ...]
    total: Result  # every judged case; it never blocks
    overall: Result | None  # the blocking categories' cases, where the policy gates them
    suite_categories: int  # more than len(categories) in a partial gate
    samples_run: int
    samples_planned: int
    samples_saved: int = 0  # by stopping early
    problems: tuple[str, ...] = ()  # why the run can't be judged
    failed_tests: int = 0  # ordinary tests
    grader_changes: tuple[str, ...] = ()
    label_changes: tuple[LabelChange, ...] = ()
    new_categories: tuple[tuple[str, int], ...] = ()
    moves: tuple[Move, ...] = ()
    cached_repeats: tuple[str, ...] = ()  # categories whose repeats all gave the same output
    earlier_looks: tuple[Look, ...] = ()  # at this holdout

    @property
    def gated(self) -> tuple[Result, ...]:
        return (*self.categories, self.overall) if self.overall else self.categories

    @property
    def total_says_more(self) -> bool:
        """False where one category, or the gated pool, already holds every case."""
        return all(result.paired < self.total.paired for result in self.gated)

    @property
    def blocked(self) -> list[Result]:
        return [result for result in self.gated if result.blocks]

    @property
    def unjudged(self) -> list[Result]:
        """The incomplete results that stop a release."""
        if all(result.status is Status.INCOMPLETE for result in self.categories):
            return [result for result in self.categories if result.unjudged]
        return [result for result in self.gated if result.unjudged and result.settings.blocking]

    @property
    def verdict(self) -> Verdict:
        if self.blocked:
            return "block"
        return "incomplete" if self.problems or self.unjudged else "pass"

    @property
    def exit_code(self) -> int:
        if self.verdict == "block" or self.failed_tests:
            return 1
        return 2 if self.verdict == "incomplete" else 0
