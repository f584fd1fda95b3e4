"""Deciding which samples to take, and keeping their results. There is one for a whole run."""

import threading
from typing import TYPE_CHECKING, Any

import msgspec

from ..errors import InputError, quoted
from ..files import limits
from ..files.names import HOLDOUT, lookalikes
from ..files.secrets import masked
from ..runs.keys import concealed
from ..runs.records import Detail, Outcome, Sample
from ..runs.run import Run
from ..store.journal import Journal
from .job import Job
from .messages import (
    NOT_NEEDED,
    Case,
    ErrorSettings,
    Further,
    Manifest,
    Observed,
    Permit,
    Schedule,
    Slot,
    Topic,
)

if TYPE_CHECKING:
    from .early_stopping import EarlyStopping


class Coordinator:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.journal = Journal(job.options.root, job.header, job.not_code)
        self.cases: list[Case] = []
        self.deselected: list[Case] = []
        self.refusal: InputError | None = None
        self.crash: Exception | None = None
        self.resume_note = ""
        self._schedule: Schedule | None = None
        self._repeats: dict[str, int] = {}
        self._unselected: list[str] = []
        self._awaited: set[Slot] = set()
        self._fatal: dict[str, list[str]] = {}
        self._stopping: EarlyStopping | None = None
        self._lock = threading.RLock()

    def answer(self, topic: Topic, content: Any) -> Any:
        """Under xdist this runs in one thread for each worker, where no exception would be seen."""
        with self._lock:
            try:
                handlers = {
                    "plan": self._plan,
                    "wanted": self._is_wanted,
                    "start": self._start,
                    "record": self._record,
                    "finished": self._finished,
                    "wrote": self.journal.wrote,
                }
                return handlers[topic](content)  # type: ignore[operator]
            except InputError as error:
                self.refusal = self.refusal or error
            except Exception as error:
                self.crash = self.crash or error
            return None

    def _plan(self, manifest: Manifest) -> Schedule:
        if manifest["refusal"]:
            raise InputError(manifest["refusal"])
        cases = list(map(Case._make, manifest["selected"]))
        if self._schedule is None:
            self.cases = cases
            self._schedule = self._first_schedule(manifest)
        elif [case[:5] for case in cases] != [case[:5] for case in self.cases]:
            raise InputError(
                "the xdist workers collected different cases, or the same ones in another order. "
                "Build the cases in a fixed order: sort any set, and seed any random choice."
            )
        return self._schedule

    def _first_schedule(self, manifest: Manifest) -> Schedule:
        job = self.job
        self.deselected = list(map(Case._make, manifest["deselected"]))
        everything = self.cases + self.deselected
        categories = {case.category for case in everything}
        if not manifest["collection_failed"]:
            self._check_categories(categories)
        elif not job.options.runs_after_collection_errors:  # xdist would go on, and pay for nothing
            return self._schedule_of([], set())

        self._repeats = {category: job.repeats_of(category) for category in categories}
        wanted = self._wanted()
        slots = [
            Slot(index, case.step * self._repeats[case.category] + sample)
            for index, case in wanted
            for sample in range(self._repeats[case.category])
        ]
        if any(slot.sample >= limits.REPEATS for slot in slots):
            raise InputError(f"the repeats are past the limit of {limits.REPEATS:,}. Take fewer.")
        keys = {case.key for _, case in wanted}
        self._unselected = sorted({case.key for case in everything} - keys)
        reused = self._reusable(slots) if job.options.resume and job.options.runs_tests else {}
        if job.options.runs_tests:
            keep = {job.baseline.header.run_id} if job.baseline else set()
            self.journal.start(keys, reused.values(), job.save, keep)
        self._awaited = {slot for slot in slots if slot not in reused}
        if job.stops_early:
            slots = self._ordered_for_stopping(slots, reused, manifest["fixture_groups"])
        return self._schedule_of([slot for slot in slots if slot not in reused], categories)

    def _schedule_of(self, slots: list[Slot], categories: set[str]) -> Schedule:
        settings = {name: self.job.policy.settings(name) for name in categories}
        return Schedule(
            slots=slots,
            concurrency=self.job.concurrency,
            error_settings={
                name: ErrorSettings(
                    errors=its.errors if isinstance(its.errors, str) else list(its.errors),
                    error_messages=list(getattr(its, "error_messages", ())),
                )
                for name, its in settings.items()
            },
            wrong_answer_types={
                name: list(its.wrong_answer_types) for name, its in settings.items()
            },
        )

    def _start(self, place: tuple[int, int]) -> Permit:
        unwanted = self._stopping is not None and not self._is_wanted(place)
        return Permit(skip=NOT_NEEDED if unwanted else "", stored=None)

    def _ordered_for_stopping(
        self, slots: list[Slot], reused: dict[Slot, Sample], groups: list[str]
    ) -> list[Slot]:
        from .early_stopping import EarlyStopping

        planned = {slot: self._sample(slot, "unrun", None) for slot in slots}
        self._stopping = stopping = EarlyStopping(self.job, self.journal.header, planned)
        for slot, sample in reused.items():
            stopping.record(slot, sample)
        return [slot for slot in stopping.schedule(groups) if self._is_wanted(slot)]

    def _is_wanted(self, place: tuple[int, int]) -> bool:
        slot = Slot._make(place)
        assert self._stopping is not None
        if slot in self._awaited and not self._stopping.wanted(slot):
            self._awaited.remove(slot)
            self.journal.add(self._sample(slot, "unrun", None))
        return slot in self._awaited

    def _finished(self, place: tuple[int, int]) -> list[Further]:
        slot = Slot._make(place)
        sample = self.journal.latest(self.cases[slot.case].key, slot.sample)
        if self._stopping and sample:
            self._stopping.record(slot, sample)
        return []

    def _check_categories(self, collected: set[str]) -> None:
        job = self.job
        if pair := lookalikes(sorted(collected)):
            raise InputError(
                f"the categories {quoted(pair[0])} and {quoted(pair[1])} look like one. "
                "Spell it one way."
            )
        known = collected.union(job.baseline.categories.used() if job.baseline else ())
        job.scope.check_categories(known)
        # A first shard knows only its own categories; the gate that judges it checks the policy.
        if job.baseline or (collected and (not job.options.names_paths or job.options.update)):
            job.policy.check_categories(known)

    def _wanted(self) -> list[tuple[int, Case]]:
        job, judged_in = self.job, {}
        if job.scope.only and job.baseline and job.gates:  # a case is judged where it was
            judged_in = dict(zip(job.baseline.keys, job.baseline.categories, strict=True))
        return [
            (index, case)
            for index, case in enumerate(self.cases)
            if job.options.update or (case.split == HOLDOUT) == job.scope.holdout
            if not job.scope.only
            or job.scope.judges(judged_in.get(concealed(case.key), case.category))
        ]

    def _reusable(self, slots: list[Slot]) -> dict[Slot, Sample]:
        earlier, rows, why_not = self.journal.resumable({self.cases[s.case].key for s in slots})
        if earlier is None:
            self.resume_note = f"There was nothing to resume, so this is a new run. {why_not}"
            return {}
        if self.job.stops_early and earlier.seed is not None:
            # The earlier answers are the start of the earlier order.
            seed = earlier.seed
            self.journal.header = msgspec.structs.replace(self.journal.header, seed=seed)
        answers = {(row.case, row.fingerprint, row.sample): row for row in rows}
        reused = {}
        for slot in slots:
            case = self.cases[slot.case]
            if row := answers.get((case.key, case.fingerprint, slot.sample)):
                reused[slot] = self._sample(slot, row.outcome, row.detail)
        self.resume_note = (
            f"Resumed {earlier.run_id}: {len(reused):,} of {len(slots):,} samples "
            "already had an answer."
        )
        return reused

    def _record(self, observed: Observed) -> None:
        slot = Slot._make(observed["slot"])
        case = self.cases[slot.case]
        self._awaited.discard(slot)
        if observed["fatal"]:
            self._fatal.setdefault(observed["fatal"], []).append(case.key)
        earlier = self.journal.latest(case.key, slot.sample)
        if earlier and earlier.outcome == "unrun":
            return
        detail = msgspec.convert(observed["detail"], Detail)
        if observed["outcome"] != "pass" and case.split != HOLDOUT:
            detail = msgspec.structs.replace(detail, node=masked(case.rerun))
        self.journal.add(self._sample(slot, observed["outcome"], detail))

    def _sample(self, slot: Slot, outcome: Outcome, detail: Detail | None) -> Sample:
        case = self.cases[slot.case]
        return Sample(
            case=case.key,
            category=case.category,
            outcome=outcome,
            fingerprint=case.fingerprint,
            cluster=case.cluster,
            split=case.split,
            sample=slot.sample,
            repeats=case.steps * self._repeats[case.category],
            detail=detail,
        )

    def finish(self, problems: list[str], uncollected: list[str]) -> Run:
        """Close the log and return the finished run."""
        with self._lock:
            problems = list(problems)
            for slot in sorted(self._awaited) if self._stopping else ():
                self._is_wanted(slot)
            for cause, keys in sorted(self._fatal.items())[:5]:
                more = f" (and {len(set(keys)) - 1:,} more)" if len(set(keys)) > 1 else ""
                problems.append(f"The eval {concealed(min(keys))}{more} {cause}.")
            if not self.job.options.runs_tests:
                problems.append("No eval ran, as the options only collect or set up tests.")
            elif self._schedule is None and not problems:
                problems.append("pytest ended before it had collected the evals.")
            elif self._awaited and not problems:
                problems.append(
                    f"The run stopped with {len(self._awaited):,} of its samples to go. "
                    "Go on with --evalgate-resume."
                )
            return self.journal.finish(map(masked, problems), self._unselected, uncollected)
