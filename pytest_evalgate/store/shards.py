"""Several machines' parts of a run, as one run."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from ..errors import InputError, listed, quoted
from ..runs.keys import digest
from ..runs.records import End
from ..runs.run import Run, with_usual_repeats

CUT_OFF = "was cut off before it finished. Rerun it with --evalgate-resume."


def merge_shards(shards: Sequence[Run]) -> Run:
    """What is absent or cut off becomes a problem of the run, so that it can't pass."""
    _check_alike(shards)
    distinct: list[Run] = []
    for shard in shards:
        if not any(_same_results(shard, earlier) for earlier in distinct):
            distinct.append(shard)
    problems = [*_absent(shards), *(p for shard in distinct for p in problems_of(shard))]
    merged = distinct[0]
    if len(distinct) > 1:
        _check_disjoint(distinct)
        run_id = "shards-" + digest(" ".join(sorted(s.header.run_id for s in distinct)))[:8]
        merged = replace(
            Run.joined(distinct),
            header=msgspec.structs.replace(merged.header, run_id=run_id, shard=None),
            source=listed((shard.source for shard in distinct), 4),
        )
        merged = with_usual_repeats(merged) if _is_imported(merged) else merged.checked()
    elif not problems:
        return merged
    unselected = {key for shard in distinct if shard.end for key in shard.end.unselected}
    unselected.difference_update(merged.keys)
    uncollected = set.intersection(*(set(s.end.uncollected if s.end else ()) for s in distinct))
    end = End(len(merged), tuple(problems), tuple(sorted(unselected)), tuple(sorted(uncollected)))
    return replace(merged, end=end)


def problems_of(run: Run) -> tuple[str, ...]:
    return run.end.problems if run.end else (f"{run.source} {CUT_OFF}",)


def _is_imported(run: Run) -> bool:
    return run.header.purpose == "imported"


def _check_alike(shards: Sequence[Run]) -> None:
    first = shards[0]
    for shard in shards[1:]:
        for field in ("commit", "labels", "grader_files"):
            ours, theirs = getattr(first.header, field), getattr(shard.header, field)
            if ours != theirs:
                raise InputError(
                    f"{first.source} and {shard.source} are not shards of one run: they differ "
                    f"in their {field}, {quoted(ours)} and {quoted(theirs)}. Rerun the older one."
                )


def _absent(shards: Sequence[Run]) -> list[str]:
    numbered = {shard.header.shard for shard in shards if shard.header.shard}
    return [
        f"Shard {listed(map(str, absent))} of {total} is missing. Give every shard's file."
        for total in sorted({total for _, total in numbered})
        if (absent := [n for n in range(1, min(total, 10_000) + 1) if (n, total) not in numbered])
    ]


def _same_results(one: Run, other: Run) -> bool:
    return (
        one.keys == other.keys
        and np.array_equal(one.samples, other.samples)
        and list(one.outcomes) == list(other.outcomes)
    )


def _check_disjoint(shards: Sequence[Run]) -> None:
    owners: dict[tuple[str, int], Run] = {}
    for shard in shards:
        for sample in zip(shard.keys, shard.samples.tolist(), strict=True):
            if (owner := owners.setdefault(sample, shard)) is not shard:
                raise InputError(
                    f"{owner.source} and {shard.source} both hold the case {quoted(sample[0])}, "
                    "so they are not shards of one run. Give each shard once."
                )
