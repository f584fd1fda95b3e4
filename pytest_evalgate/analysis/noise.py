"""The A/A test: how much one system's results move when nothing changed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..gate.family import TOTAL
from ..gate.recorded import cached_repeats
from ..policy.model import Policy, Settings
from ..runs.run import Run
from ..stats.arrays import Ints
from ..stats.intervals import quantile
from ..stats.variance import components
from .outlook import Outlook, levels_of
from .reruns import Reruns

# For the same calls new cases always buy more, but they have to be written.
_WORTH_REPEATING = 2 / 3


class UnstableCase(NamedTuple):
    key: str
    passes: int
    samples: int


class Doubling(NamedTuple):
    """The detectable drop today, and after each way of doubling the calls."""

    today: float | None
    more_cases: float | None
    more_repeats: float | None

    @property
    def repeats_will_do(self) -> bool:
        if self.today is None or self.more_cases is None or self.more_repeats is None:
            return False
        return self.today - self.more_repeats >= _WORTH_REPEATING * (self.today - self.more_cases)


@dataclass(frozen=True)
class CategoryNoise:
    name: str
    settings: Settings
    cases: int  # with two answers or more
    rate: float
    run_rates: tuple[float, ...]
    noise_floor: float  # the gap that two runs stay within, at the policy's confidence
    flip_rate: float
    between: float
    within: float
    unstable: tuple[UnstableCase, ...]  # the nearest to a coin flip first
    doubling: Doubling

    @property
    def gap(self) -> float | None:
        return max(self.run_rates) - min(self.run_rates) if len(self.run_rates) > 1 else None


@dataclass(frozen=True)
class Noise:
    policy: Policy
    runs: int
    categories: tuple[CategoryNoise, ...]
    total: CategoryNoise
    unrepeated: int  # cases with one answer, which say nothing about noise
    unmatched: int
    cached_repeats: tuple[str, ...]
    differing_labels: tuple[str, ...]


def measure_noise(runs: Sequence[Run], policy: Policy | None = None) -> Noise:
    """From two or more runs of one system, or one run with repeats."""
    policy = policy or Policy()
    reruns = Reruns.of(runs, policy)
    repeated = {name: reruns.repeated(cases) for name, cases in reruns.groups.items()}
    everything = np.concatenate(list(repeated.values()))
    if not len(everything):
        raise InputError(
            f"{runs[0].source}: no case has two answers, so the noise can't be measured. Give a "
            "second run of the same system, or one from pytest --evalgate --evalgate-repeat 5."
        )
    family = [policy.settings(name) for name in repeated]
    levels = levels_of([*family, *filter(None, [policy.overall])], policy)
    categories = tuple(
        _measured(reruns, name, cases, settings, policy, level)
        for (name, cases), settings, level in zip(repeated.items(), family, levels, strict=False)
        if len(cases)
    )
    labels = [run.header.labels for run in runs]
    return Noise(
        policy=policy,
        runs=len(runs),
        categories=categories,
        total=_measured(reruns, TOTAL, everything, policy.defaults, policy, policy.alpha),
        unrepeated=int(np.count_nonzero(reruns.pooled.counts == 1)),
        unmatched=reruns.unmatched,
        cached_repeats=cached_repeats(reruns.reference),
        differing_labels=tuple(
            name for name in sorted(set().union(*labels)) if len({x.get(name) for x in labels}) > 1
        ),
    )


def _measured(
    reruns: Reruns, name: str, cases: Ints, settings: Settings, policy: Policy, level: float
) -> CategoryNoise:
    answers, design = reruns.pooled.take(cases), reruns.design(cases, settings)
    between, within = components(answers)
    averaged = reruns.samples_a_run(cases) if len(reruns.runs) > 1 else 1
    gap_variance = design.flip_rate / averaged / len(cases) * reruns.rerun_design_effect(cases)
    doubled = (
        design,
        design.with_cases(2 * design.cases),
        replace(design, baseline_repeats=2 * design.baseline_repeats, repeats=2 * design.repeats),
    )
    return CategoryNoise(
        name=name,
        settings=settings,
        cases=len(cases),
        rate=float(answers.rates.mean()),
        run_rates=tuple(reruns.pass_rates(cases).tolist()),
        noise_floor=min(1.0, quantile(policy.confidence) * math.sqrt(gap_variance)),
        flip_rate=design.flip_rate,
        between=between,
        within=within,
        unstable=_unstable(reruns, cases[answers.unstable]),
        doubling=Doubling(*(Outlook(d, settings, policy, level).detectable_drop for d in doubled)),
    )


def _unstable(reruns: Reruns, cases: Ints) -> tuple[UnstableCase, ...]:
    answers = reruns.pooled.take(cases)
    keys = map(reruns.reference.cases.keys.__getitem__, cases.tolist())
    found = map(UnstableCase, keys, answers.passes.tolist(), answers.counts.tolist())
    return tuple(sorted(found, key=lambda c: (abs(2 * c.passes - c.samples) / c.samples, c.key)))
