"""From a pytest item to a case: its key, fingerprint and place in the suite."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest

from ..errors import InputError, quoted, suggestion
from ..files import limits
from ..files.names import name_text, split_name
from ..runs.keys import case_key, digest
from .content import PLACEMENT, Content, TooDeep, fields_of, to_json
from .link import Case
from .parametrization import Axis, axes_of

MARKER_FIELDS = ("category", "id", "cluster", "split", "name", "ignore")
_REPEAT_STEP = "__pytest_repeat_step_number"
_NAMING_FIELD = re.compile(r"(^|_)(id|name|key|slug|label)$")
_NOT_LETTERS = re.compile(r"[\W_]+")
# Below these lengths, an id and a text are more likely to agree by chance.
_SHORTEST_QUOTE = 6
_SHORTEST_OPENING = 8
_SHORTEST_EXCERPT = 16


def marker_fields(item: pytest.Item) -> dict[str, Any] | None:
    """The nearest marker wins, field by field. None for an ordinary test."""
    if not isinstance(item, pytest.Function) or not (marks := list(item.iter_markers("evalgate"))):
        return None
    if hasattr(item, "callspec"):  # pytest itself puts the function's markers first
        marks = [mark for mark in item.callspec.marks if mark.name == "evalgate"] + marks
    fields: dict[str, Any] = {}
    for mark in reversed(marks):
        for name, value in (*zip(MARKER_FIELDS[:1], mark.args, strict=False), *mark.kwargs.items()):
            if name not in MARKER_FIELDS or len(mark.args) > 1:
                hint = suggestion(name, MARKER_FIELDS) if len(mark.args) < 2 else "Use keywords."
                raise InputError(f"{item.nodeid}: the evalgate marker has a bad argument. {hint}")
            if value is None:
                continue
            if not isinstance(value, str) and isinstance(value, Collection) != (name == "ignore"):
                wanted = "a list of parameters' names" if name == "ignore" else "one name"
                raise InputError(
                    f"{item.nodeid}: the marker's {name}= is {quoted(value)}. Give {wanted}."
                )
            fields[name] = value
    return fields


def ignored_parameters(fields: dict[str, Any]) -> list[str]:
    ignore = fields.get("ignore", ())
    return re.split(r"[\s,]+", ignore) if isinstance(ignore, str) else list(ignore)


def identify(item: pytest.Function, fields: dict[str, Any]) -> tuple[Case, str]:
    """The case, and its input as text."""
    params = dict(item.callspec.params) if hasattr(item, "callspec") else {}
    step = params.pop(_REPEAT_STEP, None)
    for name in ignored_parameters(fields):
        params.pop(name, None)
    if params.get("anyio_backend") == "asyncio":  # so that going async keeps a case's identity
        del params["anyio_backend"]

    axes = axes_of(item)
    category, cluster, split = placed = [_placement(name, fields, params) for name in PLACEMENT]
    for name, place in zip(PLACEMENT, placed, strict=True):
        # An argument that only says where its row belongs is no part of the row's content.
        in_row = any(name in axis.names and set(axis.names) - set(PLACEMENT) for axis in axes)
        if in_row and name in params and _as_name(params[name]) == place:
            del params[name]

    content = Content(item.config.rootpath)
    plain, unstable = {}, {}
    for name, value in params.items():
        try:
            plain[name] = content.of_parameter(value)
        except TooDeep:
            message = f"`{name}` is nested deeper than the limit of {limits.NESTING} levels."
            raise InputError(f"{item.nodeid}: {message} Flatten it.") from None
        if content.unstable_types:
            unstable[name], content.unstable_types = content.unstable_types[0], []
    text = _as_text(plain)
    fingerprint = digest(text) if plain else ""

    ids, unnamed = _ids(axes, fields, params, plain)
    for name in unnamed:
        if name in unstable:
            raise InputError(
                f"{item.nodeid}: `{name}` holds a {unstable[name]}, which has no stable form to "
                f"know the case by. Give the case an id, or add ignore=[{name!r}] to the marker."
            )
    if unnamed:
        rest = {name: plain[name] for name in unnamed}
        ids.append(fingerprint if len(rest) == len(plain) else digest(_as_text(rest)))

    qualified = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    eval_name = name_text(fields.get("name")) or ".".join([*qualified, item.originalname])
    path = _relative(item.path, item.config.invocation_params.dir)
    case = Case(
        key=case_key(eval_name, "-".join(ids)),
        fingerprint=fingerprint,
        category=category or eval_name,
        cluster=cluster,
        split=split_name(split),
        nodeid=item.nodeid,
        rerun="::".join([path, *qualified, item.name]),
        step=0 if step is None else int(step),  # type: ignore[call-overload]
        steps=1 if step is None else _repeat_count(item),
    )
    only = next(iter(plain.values())) if len(plain) == 1 else None
    return case, only if isinstance(only, str) else text if plain else ""


def _as_text(plain: dict[str, Any]) -> str:
    """A lone argument's name is left out, so that renaming it changes nothing."""
    return to_json(next(iter(plain.values())) if len(plain) == 1 else plain)


def _ids(
    axes: list[Axis], fields: dict[str, Any], params: dict[str, Any], plain: dict[str, Any]
) -> tuple[list[str], list[str]]:
    """The id of each `parametrize` call that has one, and the arguments of those that don't."""
    marker_id = name_text(fields.get("id"))
    if marker_id and not any(axis.has_marker_id for axis in axes):
        return [_unless_quoting(marker_id, plain, _is_copy)], []
    ids, unnamed = [], []
    for axis in axes:
        if not (names := [name for name in axis.names if name in params]):
            continue
        found = marker_id if axis.has_marker_id else ""
        found = found or next(filter(None, (_id_field(name, params[name]) for name in names)), "")
        content = {name: plain[name] for name in names}
        if found:
            ids.append(_unless_quoting(found, content, _is_copy))
        elif given := name_text(axis.given_id):
            ids.append(_unless_quoting(given, content, _overlaps))
        else:
            unnamed += names
    return ids, unnamed


def _id_field(name: str, value: object) -> str:
    found = value if name == "id" else (fields_of(value) or {}).get("id")
    if found is None and hasattr(value, "__dict__"):
        found = getattr(value, "id", None)
    return name_text(found) if isinstance(found, str | int | float | UUID) else ""


def _unless_quoting(case_id: str, plain: dict[str, Any], quotes: Callable[[str, str], bool]) -> str:
    """An id made from the case's own text, as by `ids=str`, would put a prompt in the baseline."""
    return digest(case_id) if any(quotes(case_id, text) for text in _texts(plain)) else case_id


def _is_copy(case_id: str, text: str) -> bool:
    return case_id == text and len(text) >= _SHORTEST_OPENING


def _overlaps(case_id: str, text: str) -> bool:
    """Whatever was done to its letter case and punctuation, and wherever it was cut."""
    name, whole = (_NOT_LETTERS.sub("", part.casefold()) for part in (case_id, text))
    if min(len(name), len(whole)) < _SHORTEST_QUOTE:
        return False
    pieces = (name[at : at + _SHORTEST_EXCERPT] for at in range(len(name) - _SHORTEST_EXCERPT + 1))
    opens = len(name) >= _SHORTEST_OPENING and whole.startswith(name)
    return opens or whole in name or any(piece in whole for piece in pieces)


def _texts(plain: Any) -> Iterator[str]:
    if isinstance(plain, str):
        yield plain
    elif isinstance(plain, list):
        for part in plain:
            yield from _texts(part)
    elif isinstance(plain, dict):
        for name, part in plain.items():
            if not _NAMING_FIELD.search(name):
                yield from _texts(part)


def _placement(name: str, fields: dict[str, Any], params: dict[str, Any]) -> str:
    """The marker's value, else that of an argument or an argument's field with this name."""
    if name in fields:
        return name_text(getattr(fields[name], "value", fields[name]))
    found = (params.get(name), *((fields_of(value) or {}).get(name) for value in params.values()))
    return next(filter(None, map(_as_name, found)), "")


def _as_name(value: object) -> str:
    value = getattr(value, "value", value)  # an enum's
    return name_text(value) if isinstance(value, str | int | float) else ""


def _repeat_count(item: pytest.Item) -> int:
    marker = item.get_closest_marker("repeat")
    return int(marker.args[0] if marker else item.config.option.count)


@lru_cache(maxsize=1024)
def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def refuse_duplicates(cases: list[Case]) -> None:
    seen: dict[tuple[str, int], Case] = {}
    for case in cases:
        if (first := seen.setdefault((case.key, case.step), case)) is not case:
            raise InputError(
                f"two cases have the key {quoted(case.key, 200)}: {first.rerun} and {case.rerun}. "
                "Remove one, give each its own id, or give one eval another name= in its marker."
            )
