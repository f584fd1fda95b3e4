"""Remembering how a test was parametrized.

By the time there are items, pytest has mixed the ids that the user gave with positional ones of
its own, and has forgotten which arguments came together. A test can be marked as an eval after
that, so every `parametrize` call is watched. Nothing is added to its values or evaluated twice.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, NamedTuple

import pytest

from .private import calls_of

_ParameterSet = type(pytest.param())


class Axis(NamedTuple):
    """The arguments of one `parametrize` call, and the ids given to this item's values."""

    names: tuple[str, ...]
    given_id: str = ""
    has_marker_id: bool = False


class _Parametrized(NamedTuple):
    """What one test's `parametrize` calls gave."""

    axes: dict[tuple[str, ...], list[Axis]]  # for each call's arguments, an entry for each value
    places: dict[str, dict[str, int]]  # for each item's id, which value each argument has


_PARAMETRIZED = pytest.StashKey[dict[str, _Parametrized]]()


def axes_of(item: pytest.Function) -> list[Axis]:
    """The item's axes, in an order that doesn't depend on the decorators' order."""
    if not hasattr(item, "callspec") or item.parent is None:
        return []
    known = item.parent.stash.get(_PARAMETRIZED, {}).get(item.originalname, _Parametrized({}, {}))
    places = known.places.get(item.callspec.id, {})
    axes = [
        entries[place]
        if (place := places.get(names[0], -1)) in range(len(entries))
        else Axis(names)
        for names, entries in known.axes.items()
    ]
    grouped = {name for axis in axes for name in axis.names}
    axes += [Axis((name,)) for name in item.callspec.params if name not in grouped]
    return sorted(axes, key=lambda axis: axis.names)


class Parametrization:
    def __init__(self) -> None:
        # pytest works out a marker's ids once, however many tests it serves. Holding the
        # marker's arguments keeps Python from reusing their `id`.
        self._ids_made: dict[tuple[int, int], tuple[list[object], object, object]] = {}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None, object, object]:
        known = _Parametrized({}, {})
        parametrize: Callable[..., None] = metafunc.parametrize

        def watching(argnames: Any, argvalues: Any, *rest: Any, **more: Any) -> None:
            __tracebackhide__ = True
            entries: list[Any] = []
            made: list[object] = []
            ids = rest[1] if len(rest) > 1 else more.get("ids")
            if len(rest) > 1:
                rest = (rest[0], _watched_ids(ids, made), *rest[2:])
            elif ids is not None:
                more["ids"] = _watched_ids(ids, made)
            parametrize(argnames, _watched(argvalues, entries), *rest, **more)

            typed = argnames.split(",") if isinstance(argnames, str) else argnames
            if names := tuple(name.strip() for name in typed if name.strip()):
                marker = id(argvalues), id(ids)
                if made:
                    self._ids_made[marker] = made, argvalues, ids
                elif marker in self._ids_made:
                    made = self._ids_made[marker][0]
                known.axes[names] = list(_axes(names, entries, made, from_function=callable(ids)))

        metafunc.parametrize = watching  # type: ignore[method-assign]
        result = yield
        # pytest renumbers the indices once this hook is over.
        known.places.update((call.id, dict(call.indices)) for call in calls_of(metafunc))
        assert metafunc.definition.parent is not None
        stash = metafunc.definition.parent.stash
        stash.setdefault(_PARAMETRIZED, {})[metafunc.definition.name] = known
        return result


def _watched(values: Any, seen: list[Any]) -> Any:
    """The same values, which also end up in `seen`. A generator stays as lazy as it was."""

    def lazily() -> Iterator[Any]:
        for value in values:
            seen.append(value)
            yield value

    if not isinstance(values, Iterable):
        return values  # for pytest to refuse
    return list(lazily()) if isinstance(values, Sized) else lazily()


def _watched_ids(ids: Any, made: list[object]) -> Any:
    def make(value: object) -> object:
        __tracebackhide__ = True
        made.append(ids(value))
        return made[-1]

    return make if callable(ids) else _watched(ids, made)


def _axes(
    names: tuple[str, ...], entries: list[Any], made: list[object], *, from_function: bool
) -> Iterator[Axis]:
    """`made` holds the listed ids, or what the `ids` function returned for each value in turn."""
    remaining = iter(made)
    for entry in entries:
        is_param = isinstance(entry, _ParameterSet)
        given = entry.id if is_param else None
        if not from_function:
            listed = next(remaining, None)
            given = listed if given is None else given
        elif given is None:
            given = "-".join(map(str, filter(_is_id, islice(remaining, len(names)))))
        marks: Sequence[Any] = entry.marks if is_param else ()
        has_marker_id = any(mark.name == "evalgate" and "id" in mark.kwargs for mark in marks)
        text = given if isinstance(given, str) else str(given) if _is_id(given) else ""
        yield Axis(names, text, has_marker_id)


def _is_id(value: object) -> bool:
    return isinstance(value, str | int | float)
