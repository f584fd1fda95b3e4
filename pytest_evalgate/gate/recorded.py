"""What recorded values say. They inform and don't gate."""

import numpy as np

from ..runs.pairing import Pairing
from ..runs.run import Run
from ..stats import intervals
from ..stats.answers import cluster_index
from ..stats.arrays import Floats, Ints
from .decision import NumberChange


def case_means(run: Run) -> dict[str, Floats]:
    """Each recorded number's mean for each case, NaN where it has none, and a last NaN."""
    means, size = {}, len(run.cases) + 1
    for name, column in sorted(run.details.numbers.items()):
        if not (counted := run.answered & ~np.isnan(column)).any():
            continue
        cases, values = run.cases.of_row[counted], column[counted]
        with np.errstate(invalid="ignore"):
            means[name] = np.bincount(cases, values, size) / np.bincount(cases, minlength=size)
    return means


class Numbers:
    """The numbers that both runs recorded, lined up with the baseline's cases."""

    def __init__(self, pairing: Pairing, full_baseline: Run, places: Ints) -> None:
        before = case_means(full_baseline)
        after = case_means(pairing.candidate) if before else {}
        match = np.where(pairing.edited, -1, pairing.match)
        self._clusters = pairing.paired.clusters
        self._sides = {n: (before[n][places], after[n][match]) for n in before if n in after}

    def changes(self, cases: Ints, confidence: float) -> tuple[NumberChange, ...]:
        found = []
        for name, (all_before, all_after) in self._sides.items():
            both = cases[np.isfinite(all_before[cases] + all_after[cases])]
            if not len(both):
                continue
            before, after = all_before[both], all_after[both]
            index = cluster_index(self._clusters[both])
            index = np.arange(len(both)) if index is None else index
            if not index.any():  # one case or one cluster shows no spread
                continue
            interval = intervals.bootstrap(
                sums=np.bincount(index, after - before).astype(float),
                sizes=np.bincount(index).astype(float),
                confidence=confidence,
            )
            means = float(before.mean()), float(after.mean())
            found.append(NumberChange(name, len(both), *means, interval))
        return tuple(found)


def cached_repeats(run: Run) -> tuple[str, ...]:
    """The categories in which every repeat of every case recorded the same text."""
    if len(run.cases) == len(run) or not any(run.details):
        return ()
    varied = set(run.cases.categories.take(run.cases.answers.unstable).used())
    rest = run.take(run.categories.where(lambda category: category not in varied))
    first_text: dict[str, list[str]] = {}
    repeated = set()
    for key, category, detail in zip(rest.keys, rest.categories, rest.details, strict=True):
        if detail and (text := [v for v in detail.recorded.values() if isinstance(v, str)]):
            if key in first_text:
                repeated.add(category)
            if first_text.setdefault(key, text) != text:
                varied.add(category)
    return tuple(sorted(repeated - varied))
