"""A member's samples in the candidate, as early stopping sees them: drawn one by one."""

from typing import Any

import numpy as np

from ..runs.pairing import Pairing
from ..stats.answers import Answers
from ..stats.arrays import Bools, Ints
from ..stats.checks import Paired
from ..stats.completions import FAILED, MISSING, PASSED, UNKNOWN, Draws
from .measured import unpaired_cases
from .member import NO_CASES, Member

OUTCOME_CODES = {
    "unrun": UNKNOWN,
    "pass": PASSED,
    "scored": PASSED,
    "fail": FAILED,
    "error": MISSING,
    "skip": MISSING,
}


def paired_rows(pairing: Pairing, cases: Ints) -> Ints:
    """The candidate's rows for these of the baseline's cases, by case and then by repeat."""
    return _rows(pairing, pairing.match[cases[_is_paired(pairing, cases)]])


def unpaired_rows(pairing: Pairing, member: Member[Any]) -> Ints:
    """The rows of its category's new and edited cases."""
    if member.is_pool:
        return NO_CASES
    return _rows(pairing, unpaired_cases(pairing, member.category, member.cases))


def category_rows(pairing: Pairing, category: str) -> Ints:
    """The rows that are judged in a category, paired or not."""
    cases = pairing.groups.get(category, NO_CASES)
    unpaired = _rows(pairing, unpaired_cases(pairing, category, cases))
    return np.append(paired_rows(pairing, cases), unpaired)


def draws_of(pairing: Pairing, member: Member, turns: Ints) -> tuple[Ints, Draws]:
    """The member's paired rows in the order of each row's turn, and the same as draws."""
    rows, paired = paired_rows(pairing, member.cases), member.paired
    present = _is_paired(pairing, member.cases)
    sizes = np.zeros(len(paired), dtype=np.int32)
    sizes[present] = pairing.candidate.cases.sizes[pairing.match[member.cases[present]]]
    ran = ~pairing.candidate.with_outcome("unrun")[rows]
    taken = np.bincount(np.repeat(np.arange(len(paired)), sizes)[ran], minlength=len(paired))
    without_row = paired.missing + paired.candidate.counts - taken
    passing = Answers.of(np.ones(len(rows), dtype=bool), sizes)
    order = np.argsort(turns[rows])
    plan = Paired(paired.baseline, passing, paired.clusters, without_row)
    return rows[order], Draws.of(plan, order)


def _is_paired(pairing: Pairing, cases: Ints) -> Bools:
    return (pairing.match[cases] >= 0) & ~pairing.edited[cases]


def _rows(pairing: Pairing, candidate_cases: Ints) -> Ints:
    cases = pairing.candidate.cases
    sizes = cases.starts[candidate_cases + 1] - cases.starts[candidate_cases]
    offsets = cases.starts[candidate_cases] - (np.cumsum(sizes) - sizes)
    return np.asarray(cases.rows[np.repeat(offsets, sizes) + np.arange(sizes.sum())])
