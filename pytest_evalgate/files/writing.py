"""Replacing a file so that it is always the old one or the new one, whole."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import InputError


def write_atomically(path: Path, parts: Iterable[bytes]) -> None:
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            stream.writelines(parts)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def remove_drafts(path: Path) -> None:
    """Clear what killed writers left. Only for a caller that keeps other writers out."""
    target = path.resolve()
    for draft in target.parent.glob(".*.tmp"):
        if draft.name.startswith(f".{target.name}."):
            draft.unlink(missing_ok=True)


def unwritable(path: Path, error: OSError) -> InputError:
    message = f"it could not be written ({error.strerror}). Check the path and the free space."
    return InputError.at(path, None, message)


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is paid for, an output that would replace an input or fail."""
    if any(other is not None and path.resolve() == other.resolve() for other in inputs):
        raise InputError.at(path, None, "this would overwrite an input. Choose another name.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    special = path.exists() and not path.is_file()
    if special or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError.at(path, None, "a file can't be written there. Choose another path.")
