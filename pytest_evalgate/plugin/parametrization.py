"""Remembering how a test was parametrized.

By the time there are items, pytest has mixed the ids that the user gave with positional ones of
its own, and has forgotten which arguments came together.
"""

from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from itertools import islice
from typing import Any, NamedTuple

import pytest

from ..files.names import name_text

_TAG = "given_id_for_gate"
_ParameterSet = type(pytest.param())
_AXES = pytest.StashKey[dict[str, list[tuple[str, ...]]]]()


class Axis(NamedTuple):
    """The arguments of one `parametrize` call, and the ids given to this item's values."""

    names: tuple[str, ...]
    given_id: str = ""
    has_marker_id: bool = False


def axes_of(item: pytest.Function) -> list[Axis]:
    """In an order that doesn't depend on the decorators' order."""
    if not hasattr(item, "callspec") or item.parent is None:
        return []
    tagged = {mark.args[0].names: mark.args[0] for mark in item.callspec.marks if mark.name == _TAG}
    groups = item.parent.stash.get(_AXES, {}).get(item.originalname, [])
    grouped = {name for names in groups for name in names}
    lone = [(name,) for name in item.callspec.params if name not in grouped]
    return [tagged.get(names) or Axis(names) for names in sorted((*groups, *lone))]


class Parametrization:
    def __init__(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", f"{_TAG}: set by pytest-evalgate, for its own use.")
        self._generated: dict[int, tuple[object, list[object]]] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None, object, object]:
        assert metafunc.definition.parent is not None
        groups: list[tuple[str, ...]] = []
        metafunc.definition.parent.stash.setdefault(_AXES, {})[metafunc.definition.name] = groups
        parametrize: Callable[..., None] = metafunc.parametrize

        def noting(argnames: Any, argvalues: Any, *rest: Any, **more: Any) -> None:
            __tracebackhide__ = True
            typed = argnames.split(",") if isinstance(argnames, str) else argnames
            names = tuple(name.strip() for name in typed if name.strip())
            groups.append(names)
            ids = rest[1] if len(rest) > 1 else more.get("ids")
            if isinstance(argvalues, Iterable):
                argvalues = list(argvalues)
                if isinstance(ids, Iterable) and not isinstance(ids, Sequence) and not rest[1:]:
                    ids = more["ids"] = self._listed(ids, len(argvalues))
                unpacked = not isinstance(argnames, str) or len(typed) > 1
                argvalues = [
                    _tagged(names, entry, unpacked, ids, index)
                    for index, entry in enumerate(argvalues)
                ]
            parametrize(argnames, argvalues, *rest, **more)

        metafunc.parametrize = noting  # type: ignore[method-assign]
        return (yield)

    def _listed(self, ids: Iterable[object], count: int) -> list[object]:
        """A generator can be read only once, and a class's marker serves several tests."""
        if isinstance(ids, Sized):
            return list(ids)
        if id(ids) not in self._generated:
            self._generated[id(ids)] = ids, list(islice(ids, count))
        return self._generated[id(ids)][1]


def _tagged(names: tuple[str, ...], entry: Any, unpacked: bool, ids: Any, index: int) -> Any:
    if not isinstance(entry, _ParameterSet):
        if ids is None or _names_itself(entry) or (unpacked and not _holds(entry, len(names))):
            return entry
        entry = pytest.param(*entry) if unpacked else pytest.param(entry)
    given = entry.id
    if given is None and isinstance(ids, Sequence) and index < len(ids):
        given = ids[index]
    elif given is None and callable(ids):
        given = "-".join(str(part) for part in map(ids, entry.values) if _is_id(part))
    has_marker_id = any(mark.name == "evalgate" and "id" in mark.kwargs for mark in entry.marks)
    axis = Axis(names, str(given) if _is_id(given) else "", has_marker_id)
    if not has_marker_id and (not axis.given_id or all(map(_names_itself, entry.values))):
        return entry
    return entry._replace(marks=[*entry.marks, getattr(pytest.mark, _TAG).with_args(axis)])


def _names_itself(value: object) -> bool:
    """Its `id` field beats any id given to pytest, so there is nothing to remember."""
    return isinstance(value, dict) and _is_id(found := value.get("id")) and bool(name_text(found))


def _holds(entry: object, count: int) -> bool:
    return isinstance(entry, Sequence) and len(entry) == count


def _is_id(value: object) -> bool:
    return isinstance(value, str | int | float)
