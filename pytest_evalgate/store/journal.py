"""A run in progress. Each answer reaches the log as it arrives, so that none is paid for twice."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError
from ..files.writing import write_atomically
from ..runs.records import End, Header, Sample
from ..runs.run import Run
from ..runs.stored import line, write_run
from . import code_state
from .log import Log
from .resuming import Resumable, find_resumable, note_line, notes_path


class Journal:
    def __init__(self, root: Path, header: Header, not_code: Iterable[Path]) -> None:
        self.log = Log.under(root)
        self.header = header
        self.trouble = ""  # why the log is not whole; the verdict doesn't depend on it
        self.code, redirections = code_state.snapshot(root)
        self._outputs = {Path(os.path.relpath(path, root)).as_posix() for path in not_code}
        self._outputs |= redirections
        self._samples: dict[tuple[str, int], Sample] = {}
        self._save: Path | None = None
        self._streams: dict[str, BinaryIO] = {}

    def start(
        self, keys: set[str], reused: Iterable[Sample], save: Path | None, keep: set[str]
    ) -> None:
        """`keys` are the planned cases, and `keep` the runs that must stay in the log."""
        self._samples = {(sample.case, sample.sample): sample for sample in reused}
        if save:  # so that a killed run leaves a file that is cut off, not an older, finished one
            write_run(save, replace(Run.of([], self.header), end=None))
            self._save = save
        path = self.log.path(self.header.run_id)
        notes_file = notes_path(self.log, self.header.run_id)
        with self._logging():
            self.log.create()
            notes = map(note_line, (self.code, sorted(keys), *sorted(self._outputs)))
            write_atomically(notes_file, notes)
            write_atomically(path, [line(self.header), *map(line, self._samples.values())])
            self._streams = {"run": path.open("ab"), "code": notes_file.open("ab")}
            self.log.trim({self.header.run_id, *keep})

    def add(self, sample: Sample) -> None:
        """The first answer stands. An error waits until the end, as a retry may replace it."""
        earlier = self._samples.get((sample.case, sample.sample))
        if not (earlier and earlier.answered):
            self._samples[sample.case, sample.sample] = sample
            if sample.answered:
                self._append("run", line(sample))

    def latest(self, case: str, sample: int) -> Sample | None:
        return self._samples.get((case, sample))

    def wrote(self, path: str) -> None:
        path = Path(path).as_posix()
        if not path.startswith(f"{self.log.folder.name}/") and not path.endswith(".py"):
            self._outputs.add(path)
            self._append("code", note_line(path))

    def finish(
        self, problems: Iterable[str], unselected: Iterable[str], uncollected: Iterable[str]
    ) -> Run:
        samples = [self._samples[place] for place in sorted(self._samples)]
        end = End(len(samples), tuple(problems), tuple(unselected), tuple(uncollected))
        rest = [line(sample) for sample in samples if not sample.answered]
        self._append("run", b"".join([*rest, line(end)]))
        if self._streams and not samples:  # it would only hide the latest real run
            for stream in self._streams.values():
                Path(stream.name).unlink(missing_ok=True)
        self._close()
        run = replace(Run.of(samples, self.header), end=end)
        if self._save:
            try:
                write_run(self._save, run)
            except InputError as error:
                run = replace(run, end=End(end.samples, (*end.problems, str(error))))
        return run

    def resumable(self, keys: set[str]) -> Resumable:
        return find_resumable(self.log, self.header, self.code, self._outputs, keys)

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
