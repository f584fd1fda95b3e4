"""A snapshot of everything on disk that could change an answer, uncommitted edits included."""

import hashlib
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from ..files import limits
from ..runs.keys import digest
from .provenance import git

MOST_FILES = 20_000
MOST_BYTES_READ = 64 * limits.MIB  # past this, a file is known by its size and time
_NOT_CODE_FOLDERS = {"__pycache__", "node_modules", ".git", ".evalgate", ".hypothesis", ".tox"}
_NOT_CODE_ENDINGS = (".log", "nohup.out", ".pyc", ".tmp", ".coverage")
_ID_LENGTH = 16


def snapshot(root: Path) -> tuple[dict[str, str], set[str]]:
    """A digest for each part, and the files that this process's output is redirected to."""
    state, edited, untracked = _from_git(root)
    state["the installed packages"] = digest(" ".join(_installed_packages()))
    others = (file for path in (*untracked, *root.glob(".env*")) for file in _files(path))
    found = chain(map(str, edited), others)
    files = list(islice(found, MOST_FILES + 1))
    if len(files) > MOST_FILES:
        return {f"over {MOST_FILES:,} files that git doesn't track": secrets.token_hex()}, set()
    redirections, budget, streams = set(), MOST_BYTES_READ, _output_streams()
    for file in files:
        name = os.path.relpath(file, root).replace(os.sep, "/")
        state.pop(name, None)
        with suppress(OSError):
            status = os.stat(file)
            if any(os.path.samestat(status, stream) for stream in streams):
                redirections.add(name)
            elif stat.S_ISREG(status.st_mode) and status.st_size <= budget:
                budget -= status.st_size
                state[name] = _blob_id(Path(file).read_bytes())
            else:
                state[name] = f"{status.st_size}@{status.st_mtime_ns}"
    return state, redirections


def changes(before: dict[str, str], now: dict[str, str], outputs: set[str]) -> list[str]:
    """What differs, other than the files and folders in `outputs`."""
    differing = (name for name in {*before, *now} if before.get(name) != now.get(name))
    outputs = outputs - {"."}
    return sorted(
        name
        for name in differing
        if outputs.isdisjoint((name, *map(str, PurePosixPath(name).parents)))
    )


def _blob_id(content: bytes) -> str:
    """As git computes it, so that committing a file doesn't look like editing it."""
    blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()[:_ID_LENGTH]


def _from_git(root: Path) -> tuple[dict[str, str], list[Path], list[Path]]:
    """The digests that git has; the files edited since; and the files and folders to search."""
    top = git(root, "rev-parse", "--show-toplevel")
    if top is None or git(root, "check-ignore", ".") is not None:
        return {}, [], [root]
    index = git(root, "ls-files", "--stage", "-z", ":/")
    status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if index is None or status is None:
        return {}, [], [root]
    entries = (entry.partition("\t") for entry in os.fsdecode(index).split("\0") if entry)
    state = {name: about.split()[1][:_ID_LENGTH] for about, _, name in entries}

    folder = Path(os.fsdecode(top).removesuffix("\n"))
    changed = {folder / e[3:]: e[:2] for e in os.fsdecode(status).split("\0") if e}
    edited = [path for path, mark in changed.items() if mark != "??" and not path.is_dir()]
    environments = [path.parent for path in changed if path.name == "pyvenv.cfg"]
    untracked = [
        path
        for path in sorted(changed.keys() - edited)
        if not any(map(_is_not_code, path.relative_to(folder).parts[:-1]))
        and not any(map(path.is_relative_to, environments))
    ]
    return state, edited, untracked


def _is_not_code(folder: str) -> bool:
    return folder in _NOT_CODE_FOLDERS or (folder.startswith(".") and folder.endswith("cache"))


def _files(path: Path) -> Iterator[str]:
    if not path.is_dir():
        if not path.name.endswith(_NOT_CODE_ENDINGS):
            yield str(path)
        return
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or (
            folder != str(path) and ("pyvenv.cfg" in names or "conda-meta" in folders)
        ):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_not_code(name))
        yield from (
            os.path.join(folder, n) for n in sorted(names) if not n.endswith(_NOT_CODE_ENDINGS)
        )


def _installed_packages() -> list[str]:
    folders = [entry for entry in sys.path if entry.endswith("-packages") and os.path.isdir(entry)]
    return sorted({n for folder in folders for n in os.listdir(folder) if n.endswith(".dist-info")})


def _output_streams() -> list[os.stat_result]:
    with suppress(OSError):
        return [os.fstat(1), os.fstat(2)]
    return []
