"""Naming one path from another."""

import os
from pathlib import Path


def relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """The way from `start` to `path`, with forward slashes.

    Windows has no way from one drive to another, so such a path stays absolute.
    """
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(os.path.abspath(path)).as_posix()
