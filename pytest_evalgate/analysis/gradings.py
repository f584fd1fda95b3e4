"""The grades that several runs gave to the same answers, which tell a grader's noise apart."""

from functools import cached_property

import numpy as np

from ..gate.metrics import Measure
from ..stats.answers import cluster_index
from ..stats.arrays import Ints
from ..stats.values import Values
from ..stats.variance import GraderSplit, grader_split
from .reruns import Reruns


class Gradings:
    """An answer is known by its case, its sample number and the run that called the system."""

    def __init__(self, reruns: Reruns) -> None:
        self._reruns = reruns
        self._grades: dict[Measure, Values] = {}
        self.exist = len(reruns.counted) < len(reruns.pairings)

    def split(self, measure: Measure, cases: Ints) -> GraderSplit | None:
        """None unless some answer to these cases was graded twice."""
        if not self.exist:
            return None
        _, first_answers = self._answers
        by_case = np.diff(first_answers)[cases]
        owners = np.repeat(np.arange(len(cases)), by_case)
        turns = np.arange(len(owners)) - (np.cumsum(by_case) - by_case)[owners]
        grades = self._grades_of(measure).take(first_answers[cases][owners] + turns)
        index = cluster_index(self._reruns.clusters[cases])
        graded = grades.counts > 0
        return grader_split(
            grades.take(graded),
            owners[graded],
            (owners if index is None else index[owners])[graded],
            self._reruns.policy.confidence,
            is_check=measure.kind == "check",
        )

    @cached_property
    def _answers(self) -> tuple[Ints, Ints]:
        """The answer in each row of each run, and where each of the reference's cases begins."""
        sources, columns = self._reruns.sources, []
        for pairing, source in zip(self._reruns.pairings, sources, strict=True):
            run, paired = pairing.candidate, (pairing.match >= 0) & ~pairing.edited
            case_of = np.full(len(run.cases), -1)
            case_of[pairing.match[paired]] = np.flatnonzero(paired)
            from_run = np.full(len(run), sources.index(source))
            columns.append((run.samples, from_run, case_of[run.cases.of_row]))
        keys = np.concatenate(columns, axis=1)
        order = np.lexsort(keys)
        is_new = np.concatenate(([True], np.diff(keys[:, order]).any(axis=0)))
        answers = np.empty(len(order), dtype=np.int64)
        answers[order] = np.cumsum(is_new) - 1
        cases = np.arange(len(self._reruns.reference.cases) + 1)
        return answers, np.searchsorted(keys[-1, order[is_new]], cases)

    def _grades_of(self, measure: Measure) -> Values:
        if measure not in self._grades:
            answers, first_answers = self._answers
            runs = [pairing.candidate for pairing in self._reruns.pairings]
            column = np.concatenate([run.column(measure.name) for run in runs])
            answers, column = answers[~np.isnan(column)], column[~np.isnan(column)]
            counts = np.bincount(answers, minlength=first_answers[-1])
            self._grades[measure] = Values.of(column[np.argsort(answers, kind="stable")], counts)
        return self._grades[measure]
