"""A snapshot of everything on disk that could change an answer, uncommitted edits included."""

import hashlib
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from ..files import limits
from .keys import digest
from .provenance import git

MOST_FILES = 20_000
MOST_BYTES_READ = 64 * limits.MIB  # past this, a file is known by its size and time
_NOT_CODE_FOLDERS = {"__pycache__", "node_modules", ".git", ".evalgate", ".hypothesis", ".tox"}
_NOT_CODE_ENDINGS = (".log", ".out", ".pyc", ".tmp", ".coverage")


def snapshot(root: Path) -> tuple[dict[str, str], set[str]]:
    """A digest for each part, and the files that this process's output is redirected to."""
    state, folders_and_files = _committed(root)
    state["the installed packages"] = digest(" ".join(_installed_packages()))
    found = (file for path in (*folders_and_files, *root.glob(".env*")) for file in _files(path))
    files = list(islice(found, MOST_FILES + 1))
    if len(files) > MOST_FILES:
        return {f"over {MOST_FILES:,} files that git doesn't track": secrets.token_hex()}, set()
    redirections, budget, streams = set(), MOST_BYTES_READ, _output_streams()
    for file in files:
        name = os.path.relpath(file, root).replace(os.sep, "/")
        state[name] = "absent"
        with suppress(OSError):
            status = os.stat(file)
            if any(os.path.samestat(status, stream) for stream in streams):
                redirections.add(name)
            elif stat.S_ISREG(status.st_mode) and status.st_size <= budget:
                budget -= status.st_size
                state[name] = hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16]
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


def _committed(root: Path) -> tuple[dict[str, str], list[Path]]:
    """What git vouches for, and the paths that have to be read besides."""
    head = git(root, "rev-parse", "--show-toplevel", "HEAD^{tree}")
    if head is None or git(root, "check-ignore", ".") is not None:
        return {}, [root]
    status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if status is None:
        return {}, [root]
    top, tree = os.fsdecode(head).splitlines()
    paths = [Path(top, os.fsdecode(entry[3:])) for entry in status.split(b"\0") if entry]
    environments = [path.parent for path in paths if path.name == "pyvenv.cfg"]
    return {"the committed files": tree}, [
        path
        for path in paths
        if not any(map(_is_not_code, path.relative_to(top).parts[:-1]))
        and not any(map(path.is_relative_to, environments))
    ]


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
