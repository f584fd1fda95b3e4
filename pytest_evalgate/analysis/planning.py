"""What each category can see today, and what it would take to see its margin."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..errors import InputError
from ..gate.recorded import case_means
from ..gate.scope import OVERALL
from ..policy.model import Correction, Policy, Settings
from ..runs.pairing import match_keys
from ..runs.run import Run
from ..stats.arrays import Floats, Ints
from ..stats.design import Boundary, Design
from ..stats.sizing import unpaired_cases
from .outlook import Outlook, levels_of
from .reruns import Reruns, assumed_flip_rate

MARGINS = (0.0, 1.0, 1.5, 2.0)
EACH_CATEGORY = "each category"
_CURVE_POINTS = 41

NoiseSource = Literal["measured", "given", "assumed"]
Progress = Callable[[Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class CategoryPlan:
    name: str
    settings: Settings
    design: Design
    rate: float
    noise_source: NoiseSource
    level: float
    detectable_drop: float | None
    sees_margin: bool
    cases_needed: int | None
    repeats_needed: int | None  # with today's cases; None where no number is enough
    unpaired_cases_needed: int | None
    sample_cost: float | None
    # Of a block, or for an advisory category of a warning. `must_pass` has none.
    chances: tuple[float, ...]  # at a true drop of each of MARGINS
    curve: tuple[tuple[float, float], ...]  # (true drop, chance)
    raw_false_alarm: float  # how often "any drop of the margin" fires with nothing changed

    @property
    def calls(self) -> int:
        return self.design.cases * self.design.repeats

    def cost(self, cases: int | None, repeats: int | None) -> float | None:
        """Of one gate run."""
        if self.sample_cost is None or cases is None or repeats is None:
            return None
        return self.sample_cost * cases * repeats


class FalseBlocks(NamedTuple):
    """The chance that some blocking category fires with nothing changed."""

    tiered: float
    bonferroni: float
    raw_drop: float  # under "block on any drop of the margin"


@dataclass(frozen=True)
class Plan:
    policy: Policy
    categories: tuple[CategoryPlan, ...]
    overall: CategoryPlan | None
    false_blocks: FalseBlocks
    copies: int = 1  # the categories that each entry stands for
    from_run: bool = True
    sized_to_need: bool = False  # there are no cases yet, so the figures are for those needed
    expected_calls: int | None = None  # with early stopping, on a healthy candidate

    @property
    def members(self) -> tuple[CategoryPlan, ...]:
        return (*self.categories, self.overall) if self.overall else self.categories

    @property
    def calls(self) -> int:
        return self.copies * sum(category.calls for category in self.categories)


class _Subject(NamedTuple):
    name: str
    settings: Settings
    design: Design
    rate: float
    noise_source: NoiseSource
    sample_cost: float | None = None


@dataclass(frozen=True)
class Suppose:
    """What to plan with in place of the measured noise and the policy's settings."""

    flip_rate: float | None = None
    repeats: int | None = None

    def applied(self, subject: _Subject) -> _Subject:
        if self.repeats:
            design = replace(subject.design, baseline_repeats=self.repeats, repeats=self.repeats)
            subject = subject._replace(design=design)
        if self.flip_rate is None:
            return subject
        design = replace(subject.design, flip_rate=self.flip_rate)
        return subject._replace(design=design, noise_source="given")


def plan_runs(
    runs: Sequence[Run],
    policy: Policy | None = None,
    suppose: Suppose | None = None,
    *,
    full_run: Run | None = None,
    progress: Progress = iter,
) -> Plan:
    """From runs of one system. `full_run` has the recorded costs that a baseline lacks."""
    policy, suppose = policy or Policy(), suppose or Suppose()
    reruns = Reruns.of(runs, policy)
    costs = _costs(reruns.reference, full_run or reruns.reference)

    def subject(name: str, settings: Settings, cases: Ints) -> _Subject:
        priced = costs[cases][np.isfinite(costs[cases])]
        found = _Subject(
            name,
            settings,
            reruns.design(cases, settings),
            float(reruns.pooled.take(cases).rates.mean()),
            "measured" if len(reruns.repeated(cases)) else "assumed",
            float(priced.mean()) if len(priced) else None,
        )
        return suppose.applied(found)

    subjects = [subject(n, policy.settings(n), cases) for n, cases in reruns.groups.items()]
    blocking = [each for each in subjects if each.settings.blocking]
    if policy.overall and blocking:
        cases = np.concatenate([reruns.groups[each.name] for each in blocking])
        subjects.append(_pool(subject(OVERALL, policy.overall, cases), blocking))
    members, false_blocks = _planned(subjects, policy, 1, progress)
    count = len(reruns.groups)
    return Plan(policy, members[:count], members[-1] if members[count:] else None, false_blocks)


def plan_ahead(
    *,
    rate: float,
    categories: int = 1,
    cases: int | None = None,
    policy: Policy | None = None,
    suppose: Suppose | None = None,
) -> Plan:
    """Before any run exists: so many alike categories, with the policy's default settings."""
    policy, suppose = policy or Policy(), suppose or Suppose()
    settings, most_flips = policy.defaults, 2 * min(rate, 1 - rate)
    if (suppose.flip_rate or 0) > most_flips + 1e-12:
        raise InputError(
            f"two runs that each pass {rate * 100:g}% can differ on at most "
            f"{most_flips * 100:.3g}% of their cases. Lower --flips, or change --rate."
        )
    if settings.margin > rate:
        raise InputError(
            f"a pass rate of {rate * 100:g}% can't drop by {float(settings.margin) * 100:g} "
            "points. Lower --margin, or change --rate."
        )
    baseline_repeats = settings.baseline_repeats or settings.repeats
    design = Design(cases or 1, assumed_flip_rate(rate), baseline_repeats, settings.repeats)
    subject = suppose.applied(_Subject(EACH_CATEGORY, settings, design, rate, "assumed"))
    if cases is None:
        level = levels_of([settings] * categories, policy)[0]
        needed = Outlook(subject.design, settings, policy, level).cases_needed
        if needed is None:
            raise InputError(
                f"no suite could see a margin of {float(settings.margin) * 100:g}%. "
                "Give a wider --margin, or give --cases to learn what so many can see."
            )
        subject = subject._replace(design=subject.design.with_cases(needed))
    members, false_blocks = _planned([subject], policy, categories, iter)
    return Plan(
        policy, members, None, false_blocks, categories, from_run=False, sized_to_need=not cases
    )


def _costs(reference: Run, full_run: Run) -> Floats:
    """The mean cost of a sample of each case, or NaN."""
    recorded = case_means(full_run).get("cost")
    if recorded is None:
        return np.full(len(reference.cases), np.nan)
    return recorded[match_keys(reference.cases.keys, full_run.cases.keys)]


def _pool(pool: _Subject, parts: Sequence[_Subject]) -> _Subject:
    """A pool's cases run with their own categories' repeats and noise."""
    designs = [part.design for part in parts]
    design = replace(
        pool.design,
        flip_rate=sum(each.flip_rate * each.cases for each in designs) / pool.design.cases,
        baseline_repeats=min(each.baseline_repeats for each in designs),
        repeats=min(each.repeats for each in designs),
    )
    return pool._replace(design=design)


def _planned(
    subjects: Sequence[_Subject], policy: Policy, copies: int, progress: Progress
) -> tuple[tuple[CategoryPlan, ...], FalseBlocks]:
    family = [subject.settings for subject in subjects] * copies
    levels = {c: levels_of(family, replace(policy, correction=c)) for c in get_args(Correction)}
    members, false_alarms = [], []
    for index, subject in enumerate(progress(subjects)):
        outlooks = {
            correction: Outlook(subject.design, subject.settings, policy, each[index])
            for correction, each in levels.items()
        }
        members.append(member := _category_plan(subject, outlooks[policy.correction]))
        if member.chances and subject.settings.blocking:
            gated = {name: outlook.alarm_chances([0.0])[0] for name, outlook in outlooks.items()}
            false_alarms.append(FalseBlocks(**gated, raw_drop=member.raw_false_alarm))
    any_alarm = (
        1.0 - math.prod(1 - chances[rule] for chances in false_alarms) ** copies
        for rule in range(len(FalseBlocks._fields))
    )
    return tuple(members), FalseBlocks(*any_alarm)


def _category_plan(subject: _Subject, outlook: Outlook) -> CategoryPlan:
    design, margin = subject.design, subject.settings.margin
    tested = subject.settings.rule != "must_pass"
    detectable = outlook.detectable_drop
    widest = min(1.0, 2 * max(float(margin), detectable or 0.5))
    drops = np.linspace(0, widest, _CURVE_POINTS).tolist()
    at_margins = [times * float(margin) for times in MARGINS]
    return CategoryPlan(
        **subject._asdict(),
        level=outlook.level,
        detectable_drop=detectable,
        sees_margin=outlook.sees_margin or not tested,
        cases_needed=outlook.cases_needed if tested else None,
        repeats_needed=outlook.repeats_needed if tested else None,
        unpaired_cases_needed=unpaired_cases(
            rate=subject.rate, drop=float(margin), level=outlook.level, power=outlook.policy.power
        ),
        chances=tuple(outlook.alarm_chances(at_margins)) if tested else (),
        curve=tuple(zip(drops, outlook.alarm_chances(drops), strict=True)) if tested else (),
        raw_false_alarm=Boundary.of_raw_drop(design, margin).chances([0.0])[0],
    )
