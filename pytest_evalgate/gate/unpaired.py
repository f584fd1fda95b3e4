"""The cases that a comparison lacks or leaves out, and why."""

from collections import Counter
from typing import Any

import numpy as np

from ..runs.pairing import Pairing
from ..runs.records import Detail
from ..stats.arrays import Ints
from .decision import Gap, Move
from .member import NO_CASES


def gaps(pairing: Pairing, cases: Ints, new_cases: Ints, *, anonymous: bool) -> tuple[Gap, ...]:
    """Missing samples by cause, the commonest first."""
    counts: Counter[tuple[Any, str]] = Counter()
    examples: dict[tuple[Any, str], tuple[str, Detail | None]] = {}

    def count(cause: tuple[Any, str], key: str, detail: Detail | None, samples: int) -> None:
        counts[cause] += samples
        if cause not in examples or key < examples[cause][0]:
            examples[cause] = key, detail

    present = new_cases[pairing.unanswered[new_cases] > 0].tolist()
    for case in cases[pairing.paired.missing[cases] > 0].tolist():
        if pairing.match[case] >= 0 and not pairing.edited[case]:
            present.append(pairing.match[case])
        else:
            cause = ("edited" if pairing.edited[case] else "absent", "")
            key = pairing.baseline.cases.keys[case]
            count(cause, key, None, int(pairing.paired.missing[case]))
    run = pairing.candidate
    for case in present:
        key, unexplained = run.cases.keys[case], int(pairing.unanswered[case])
        for row in run.cases.rows_of(case):
            if (outcome := run.outcomes[row]) in ("error", "skip"):
                count((outcome, _cause(run.details[row])), key, run.details[row], 1)
                unexplained -= 1
        if unexplained:
            count(("absent", ""), key, None, unexplained)
    return tuple(
        Gap(*cause, samples, *(("", None) if anonymous else examples[cause]))
        for cause, samples in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    )


def _cause(detail: Detail | None) -> str:
    return detail.error_types[0] if detail and detail.error_types else ""


def edited_keys(pairing: Pairing) -> tuple[str, ...]:
    keys = pairing.candidate.cases.keys
    return tuple(sorted(keys[case] for case in pairing.match[pairing.edited].tolist()))


def under_other_ids(pairing: Pairing) -> int:
    """How many edited or new cases hold exactly what another of the baseline's cases held."""
    baseline, candidate = pairing.baseline, pairing.candidate
    lost = baseline.fingerprints[baseline.cases.first_rows[pairing.edited | (pairing.match < 0)]]
    found = np.concatenate([NO_CASES, pairing.match[pairing.edited], *pairing.new.values()])
    contents = candidate.fingerprints[candidate.cases.first_rows[np.unique(found)]]
    return int(np.isin(contents[contents != b""], lost).sum())


def moves(pairing: Pairing) -> tuple[Move, ...]:
    before, after = pairing.baseline.cases, pairing.candidate.cases
    codes = {name: code for code, name in enumerate(before.categories.values)}
    translated = np.array([codes.get(name, -1) for name in after.categories.values], dtype=int)
    found = np.flatnonzero(pairing.match >= 0)
    now = translated[after.categories.codes[pairing.match[found]]]
    moved = found[now != before.categories.codes[found]]
    return tuple(
        sorted(
            Move(after.keys[match], before.categories[case], after.categories[match])
            for case, match in zip(moved.tolist(), pairing.match[moved].tolist(), strict=True)
        )
    )
