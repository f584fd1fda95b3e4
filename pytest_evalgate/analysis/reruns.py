"""Runs of one system, lined up case by case, and the comparisons that they foretell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..gate.family import pair_runs, with_errors_judged
from ..policy.model import Policy, Settings
from ..runs.run import Run
from ..stats.answers import Answers, cluster_index, design_effect, typical_cluster_size
from ..stats.arrays import Floats, Ints
from ..stats.design import Design
from ..stats.variance import rerun_design_effect
from ..store.shards import CUT_OFF

# Where the noise can't be measured. Five reruns of gpt-4o at temperature 0 flipped 10.6% of
# their cases (Atil et al. 2024); a pass rate near 0 or 1 leaves room for fewer.
USUAL_FLIP_RATE = 0.10
_SHARE_OF_COIN_FLIPS = 0.8


def assumed_flip_rate(rate: float) -> float:
    return min(USUAL_FLIP_RATE, _SHARE_OF_COIN_FLIPS * 2 * rate * (1 - rate))


def check_whole(run: Run) -> None:
    """Its answered cases must be a fair picture of the suite, outside the holdout."""
    if run.end is None:
        raise InputError(f"{run.source} {CUT_OFF}")
    if run.stopped_early:
        raise InputError(
            f"{run.source}: it stopped early, so its cases are not a fair sample. "
            "Use a run without --evalgate-early-stop."
        )
    if not run.split(holdout=False).answered.any():
        raise InputError(
            f"{run.source}: it has no answered case outside the holdout. Use a run that has."
        )


def identity(run: Run) -> str:
    """Equal for a run given twice, or as a baseline and from the log."""
    imported = run.header.purpose == "imported"
    return str(Path(run.source).resolve()) if imported else run.header.run_id


def check_distinct(runs: Sequence[Run]) -> None:
    seen: dict[str, Run] = {}
    for run in runs:
        if identity(run) in seen:
            raise InputError(
                f"{seen[identity(run)].source} and {run.source} are the same run. Give it once."
            )
        seen[identity(run)] = run


@dataclass(frozen=True)
class Reruns:
    """The arrays have an entry for each case of `reference`, the run with the most cases."""

    reference: Run
    runs: list[Answers]
    unmatched: int  # the most cases that another run has and the reference lacks, or has edited

    @classmethod
    def of(cls, runs: Sequence[Run], policy: Policy) -> "Reruns":
        for run in runs:
            check_whole(run)
        check_distinct(runs)
        judged = [with_errors_judged(run.split(holdout=False), policy) for run in runs]
        # A baseline conceals long ids, so another run names the cases better.
        reference = max(judged, key=lambda run: (len(run.cases), run.header.purpose != "baseline"))
        answers, unmatched = [], 0
        for run in judged:
            if run is reference:
                answers.append(run.cases.answers)
                continue
            pairing = pair_runs(reference, run, policy)
            if not pairing.paired.candidate.counts.any():
                raise InputError(
                    f"{reference.source} and {run.source} have no answered case in common. "
                    "Give runs of the same suite."
                )
            answers.append(pairing.paired.candidate)
            matched = int(np.count_nonzero((pairing.match >= 0) & ~pairing.edited))
            unmatched = max(unmatched, len(run.cases) - matched)
        return cls(reference, answers, unmatched)

    @cached_property
    def pooled(self) -> Answers:
        return self.runs[0] if len(self.runs) == 1 else Answers.pooled(self.runs)

    @cached_property
    def groups(self) -> dict[str, Ints]:
        """Each category's answered cases."""
        return {
            name: answered
            for name, cases in sorted(self.reference.cases.categories.groups().items())
            if len(answered := cases[self.pooled.counts[cases] > 0])
        }

    @cached_property
    def _clusters(self) -> Ints:
        return self.reference.cases.cluster_codes

    def repeated(self, cases: Ints) -> Ints:
        return cases[self.pooled.counts[cases] > 1]

    def samples_a_run(self, cases: Ints) -> int:
        return max(1, round(float(np.median(self.pooled.counts[cases])) / len(self.runs)))

    def pass_rates(self, cases: Ints) -> Floats:
        """Each run's, on the cases that all answered. A lone run's repeats stand for runs."""
        if len(self.runs) == 1:
            turns = self.samples_a_run(cases)
            answers = self.pooled.take(cases[self.pooled.counts[cases] >= turns])
            first = np.zeros(len(answers), dtype=int)
            return np.array([answers.passed_at(first + turn).mean() for turn in range(turns)])
        present = [run for run in self.runs if run.counts[cases].any()]
        shared = cases[np.all([run.counts[cases] > 0 for run in present], axis=0)]
        return np.array([run.take(shared).rates.mean() for run in present if len(shared)])

    def rerun_design_effect(self, cases: Ints) -> float:
        if not len(repeated := self.repeated(cases)):
            return 1.0
        index = cluster_index(self._clusters[repeated])
        return rerun_design_effect(self.pooled.take(repeated), index)

    def design(self, cases: Ints, settings: Settings) -> Design:
        """The gate's next comparison of these cases."""
        answers, index = self.pooled.take(cases), cluster_index(self._clusters[cases])
        flip_rate = answers.flip_rate
        if flip_rate is None:
            # A perfect score on a few cases doesn't show that none can fail.
            flip_rate = assumed_flip_rate(float(answers.rates.sum() + 0.5) / (len(cases) + 1))
        # Cases that pass together may well break together, even if reruns move them apart.
        effect = max(design_effect(answers.rates, index), self.rerun_design_effect(cases))
        clusters = None if index is None else int(index.max()) + 1
        repeats, size = self._repeats(cases, settings), typical_cluster_size(index)
        return Design(len(cases), flip_rate, *repeats, effect, clusters, size)

    def _repeats(self, cases: Ints, settings: Settings) -> tuple[int, int]:
        """The baseline's and the candidate's."""
        planned = settings.baseline_repeats or settings.repeats, settings.repeats
        purpose = self.reference.header.purpose
        if purpose == "baseline":
            return self.samples_a_run(cases), settings.repeats
        # Another tool sets its own repeats, and its next run is likely to have the same.
        if purpose == "imported" and planned == (1, 1):
            return self.samples_a_run(cases), self.samples_a_run(cases)
        return planned
