"""Recognising a case that a baseline knows under an earlier key or fingerprint.

That happens when a field that the baseline hashed is now ignored, and when an id that an earlier
release hashed is now readable.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from .keys import concealed
from .run import Run

# A case's key and fingerprint, then a key and a fingerprint that it may have had.
Alias = Sequence[str]
Identity = tuple[str, str]  # a key as a baseline holds it, and a fingerprint


def aliases_of(run: Run) -> Sequence[Alias]:
    return run.end.aliases if run.end else ()


def renames(identities: Iterable[Identity], aliases: Iterable[Alias]) -> dict[Identity, Identity]:
    """The present identity of each case that is stored under an earlier one.

    A case that was also edited takes its new key and keeps its fingerprint, so that it still
    shows as edited.
    """
    stored = {concealed(key): (key, fingerprint) for key, fingerprint in identities}
    found: dict[Identity, Identity] = {}
    taken: dict[str, Identity] = {}
    for key, fingerprint, former_key, former_fingerprint in aliases:
        key, old = concealed(key), stored.get(concealed(former_key))
        # Two stored cases must never end up under one key.
        if old is None or stored.get(key, old) != old or taken.setdefault(key, old) != old:
            continue
        if old[1] == former_fingerprint:
            found[old] = (key, fingerprint)
        else:
            found.setdefault(old, (key, old[1]))
    return {old: new for old, new in found.items() if new != (concealed(old[0]), old[1])}


def with_current_identities(baseline: Run, aliases: Sequence[Alias]) -> Run:
    """The baseline, with each case under the key and fingerprint that it has now."""
    if not aliases:
        return baseline
    rows = list(zip(baseline.keys, map(bytes.decode, baseline.fingerprints.tolist()), strict=True))
    if not (renamed := renames(rows, aliases)):
        return baseline
    keys, fingerprints = zip(*(renamed.get(row, row) for row in rows), strict=True)
    return replace(
        baseline, keys=list(keys), fingerprints=np.array(fingerprints, baseline.fingerprints.dtype)
    )
