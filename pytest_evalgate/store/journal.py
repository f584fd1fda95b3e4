"""A run in progress. Each answer reaches the log as it arrives, so that none is paid for twice."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..errors import InputError
from ..files.paths import relative_path
from ..files.writing import write_atomically
from ..runs.records import End, Header, Sample
from ..runs.run import Run
from ..runs.stored import line, write_run
from . import code_state
from .file_watch import unwatched
from .log import Log
from .notes import Start, note_line, notes_path, sealed
from .resuming import Present, Resumable, find_resumable, is_under


class Journal:
    def __init__(
        self,
        root: Path,
        header: Header,
        not_code: Iterable[Path],
        settings: Mapping[str, str],
        is_wrong_answer: Callable[[Sample], bool],
    ) -> None:
        """`not_code` are the gate's own files, and `settings` the run's variables and options.

        `is_wrong_answer` says whether the policy counts a sample's error as a wrong answer.
        """
        self.log = Log.under(root)
        self.header = header
        self.trouble = ""  # why the log is not whole; the verdict doesn't depend on it
        self._root = root
        self._is_wrong_answer = is_wrong_answer
        with unwatched():
            self._code = code_state.snapshot(root)
            self._settings = {**settings, **code_state.installed_packages(root)}
        self._untracked = sorted(self._code.files.keys() - self._code.tracked)
        self._not_code = {relative_path(path, root) for path in not_code}
        self._not_code |= code_state.redirections(root, self._untracked)
        self._resumed = Resumable()
        self._samples: dict[tuple[str, int], Sample] = {}
        self._save: Path | None = None
        self._streams: dict[str, BinaryIO] = {}
        self._early_notes: list[object] | None = []  # those made before the run has a file

    @unwatched()
    def resumable(self, keys: set[str]) -> Resumable:
        now = Present(self._root, self.header, self._code, self._settings, self._not_code)
        self._resumed = find_resumable(self.log, now, keys, self._stands)
        return self._resumed

    def start(
        self, keys: set[str], reused: Iterable[Sample], save: Path | None, keep: set[str]
    ) -> None:
        """`keys` are the planned cases, and `keep` the runs that must stay in the log."""
        self._samples = {(sample.case, sample.sample): sample for sample in reused}
        if save:  # so that a killed run leaves a file that is cut off, not an older, finished one
            write_run(save, replace(Run.of([], self.header), end=None))
            self._save = save
        run_id, ages = self.header.run_id, self._resumed.ages
        notes = [
            Start(self._code.files, self._untracked, sealed(self._settings, run_id), sorted(keys)),
            *(("wrote", name) for name in sorted(self._not_code)),
            # A reused answer keeps its age, and depends on the files that were read for it.
            *(("drawn", *place, -ages[place]) for place in self._samples if place in ages),
            *dict.fromkeys(self._resumed.inputs),
            *(self._early_notes or ()),
        ]
        self._early_notes = None
        path, notes_file = self.log.path(run_id), notes_path(self.log, run_id)
        with self._logging():
            self.log.create()
            write_atomically(notes_file, map(note_line, notes))
            write_atomically(path, [line(self.header), *map(line, self._samples.values())])
            self._streams = {"run": path.open("ab"), "notes": notes_file.open("ab")}
            self.log.trim({run_id, *keep})

    def add(self, sample: Sample) -> None:
        """The first answer stands. An error waits until the end, as a retry may replace it."""
        place = sample.case, sample.sample
        if not (place in self._samples and self._stands(self._samples[place])):
            self._samples[place] = sample
            if self._stands(sample):
                since = datetime.now(timezone.utc) - datetime.fromisoformat(self.header.time)
                # A test may have frozen the clock in the past.
                self._note(("drawn", *place, round(max(0, since.total_seconds()), 1)))
                self._append("run", line(sample))

    def latest(self, case: str, sample: int) -> Sample | None:
        return self._samples.get((case, sample))

    def note_files(self, uses: Iterable[Sequence[str]]) -> None:
        """Keep what a `FileWatch` saw."""
        for kind, name, digest in uses:
            # The snapshot shows a new file in one of its own folders, so their listings can go.
            if not (is_under(name, self._not_code) or name in self._code.folders):
                self._note((kind, name, digest))

    def finish(self, end: End) -> Run:
        """Close the log and return the finished run. `end` gains the count of samples."""
        samples = [self._samples[place] for place in sorted(self._samples)]
        end = msgspec.structs.replace(end, samples=len(samples))
        rest = [line(sample) for sample in samples if not self._stands(sample)]
        self._append("run", b"".join([*rest, line(end)]))
        files = [Path(stream.name) for stream in self._streams.values()]
        self._close()  # first, because Windows can't delete an open file
        for file in files if not samples else ():  # it would only hide the latest real run
            with suppress(OSError):
                file.unlink()
        run = replace(Run.of(samples, self.header), end=end)
        if self._save:
            try:
                write_run(self._save, run)
            except InputError as error:
                end = msgspec.structs.replace(end, problems=(*end.problems, str(error)))
        return replace(run, end=end)

    def _stands(self, sample: Sample) -> bool:
        return sample.answered or (sample.outcome == "error" and self._is_wrong_answer(sample))

    def _note(self, note: object) -> None:
        if self._early_notes is not None:
            self._early_notes.append(note)
        elif self._streams:
            self._append("notes", note_line(note))
        elif (file := notes_path(self.log, self.header.run_id)).exists() and not self.trouble:
            with suppress(OSError), file.open("ab") as stream:  # another plugin's final report
                stream.write(note_line(note))

    def _append(self, name: str, data: bytes) -> None:
        if stream := self._streams.get(name):
            with self._logging():
                stream.write(data)
                stream.flush()

    @contextmanager
    def _logging(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            self.trouble = f"The run is not whole in the log, so it can't all be resumed: {error}"
            self._close()

    def _close(self) -> None:
        streams, self._streams = self._streams, {}
        for stream in streams.values():
            with suppress(OSError):
                stream.close()
