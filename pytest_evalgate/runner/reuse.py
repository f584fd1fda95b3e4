"""The logged answers that --evalgate-resume takes in place of new calls."""

from typing import NamedTuple

from ..runs.records import Sample
from ..store.journal import Journal
from .messages import Slot
from .plan import Plan


class Reuse(NamedTuple):
    samples: dict[Slot, Sample]
    seed: int | None  # of the order in which they were taken
    note: str


def reusable(plan: Plan, journal: Journal) -> Reuse:
    found = journal.resumable(plan.keys)
    if (earlier := found.header) is None:
        return Reuse(
            {}, None, f"There was nothing to resume, so this is a new run. {found.why_not}"
        )
    planned = {(plan.cases[slot.case].key, slot.sample): slot for slot in plan.slots}
    samples = {}
    for row in found.answers:
        slot = planned.get((row.case, row.sample)) or plan.slot_of(row.case, row.sample)
        now = plan.sample(
            slot, row.outcome, row.detail, retest=(row.case, row.sample) not in planned
        )
        # A retest follows its case's planned samples, so it holds only if they are as many.
        fits = now.retest == row.retest and (not row.retest or now.repeats == row.repeats)
        if fits and now.fingerprint == row.fingerprint:
            samples[slot] = now
    answered = sum(not sample.retest for sample in samples.values())
    note = (
        f"Resumed {earlier.run_id}: {answered:,} of {len(planned):,} samples already had an answer."
    )
    return Reuse(samples, earlier.seed, note)
