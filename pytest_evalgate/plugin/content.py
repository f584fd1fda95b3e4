"""A case's content, in a form that is the same in every process and checkout."""

import dataclasses
import datetime
import enum
import inspect
import json
import numbers
import re
from collections.abc import Collection, Mapping, Set
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from ..files import limits
from ..files.names import keyword, name_text
from ..files.paths import relative_path

PLACEMENT = ("category", "cluster", "split")
to_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


class TooDeep(Exception):
    pass


def fields_of(value: object) -> Mapping[Any, Any] | None:
    """The fields of a dict, dataclass, named tuple, or pydantic, attrs or msgspec record."""
    if isinstance(value, dict | Mapping):
        return value
    if isinstance(value, str | int | float | type):
        return None
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    for listing in ("_fields", "model_fields", "__attrs_attrs__", "__struct_fields__"):
        if isinstance(declared := getattr(type(value), listing, None), tuple | dict):
            names = [str(getattr(entry, "name", entry)) for entry in declared]
            return {name: getattr(value, name) for name in names}
    return None


def without_fields(value: object, names: Collection[str]) -> object:
    """A record without the named fields. `metadata.owner` names a field of a field."""
    if not names or (fields := fields_of(value)) is None:
        return value
    unwanted = set(map(keyword, names))
    return {
        name: without_fields(field, fields_under(str(name), unwanted))
        for name, field in fields.items()
        if keyword(str(name)) not in unwanted
    }


def fields_under(parent: str, names: Collection[str]) -> list[str]:
    """Of the names that begin with `parent.`, what follows the dot."""
    parts = (name.partition(".") for name in names)
    return [rest for first, _, rest in parts if rest and keyword(first) == keyword(parent)]


class Content:
    """Turns values into plain JSON values, and notes the types that have no stable form."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.unstable_types: list[str] = []

    def of_parameter(self, value: object) -> Any:
        if (fields := fields_of(value)) is not None:
            value = {name: field for name, field in fields.items() if name not in PLACEMENT}
        return self._plain(value, 0)

    def _plain(self, value: Any, depth: int) -> Any:
        if depth > limits.NESTING:
            raise TooDeep
        if isinstance(value, enum.Enum):
            return value.name
        if isinstance(value, str):
            return str(value) if value.isascii() else name_text(f"<{value}>")[1:-1]
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, float):
            return int(value) if value.is_integer() else float(value)
        if (fields := fields_of(value)) is not None:
            return {
                key if type(key) is str else to_json(self._plain(key, depth + 1)): (
                    self._plain(field, depth + 1)
                )
                for key, field in fields.items()
            }
        if isinstance(value, list | tuple | range):
            return [self._plain(part, depth + 1) for part in value]
        if isinstance(value, Set):
            return sorted((self._plain(part, depth + 1) for part in value), key=to_json)
        if hasattr(type(value), "tolist"):  # numpy's arrays and scalars
            return self._plain(value.tolist(), depth + 1)
        return self._text(value)

    def _text(self, value: Any) -> str:
        if isinstance(value, PurePath):
            return relative_path(value, self.root) if value.is_absolute() else value.as_posix()
        if isinstance(value, bytes | bytearray):
            return value.hex()
        if isinstance(value, re.Pattern):
            return str(value.pattern)
        moments = datetime.date | datetime.time | datetime.timedelta
        if isinstance(value, numbers.Number | UUID | moments):
            return str(value)
        if (inspect.isclass(value) or inspect.isfunction(value)) and "<" not in value.__qualname__:
            return value.__qualname__
        self.unstable_types.append(type(value).__qualname__)
        return f"<{type(value).__qualname__}>"
