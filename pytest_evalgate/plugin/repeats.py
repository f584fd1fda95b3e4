"""More samples of a case, as more items. Parametrizing wouldn't repeat a unittest test."""

import copy
import dataclasses
import re
from collections.abc import Collection
from typing import Any

import pytest

_SUFFIX = re.compile(r"(#\d+)?(@[^\]]*)?$")


def case_nodeid(nodeid: str) -> str:
    """Without a repeat's number, or the group that older pytest-xdist appends."""
    return _SUFFIX.sub("", nodeid, count=1)


def give_own_parameters(item: pytest.Function, shared: Collection[str]) -> None:
    """A test may change its parameters, as by appending to a list of messages.

    Those of a wider scope stay shared, or their fixtures would be set up again.
    """
    if hasattr(item, "callspec"):
        scopes = item.callspec._arg2scope
        params = {
            name: value if name in shared or scopes[name].value != "function" else _own_copy(value)
            for name, value in item.callspec.params.items()
        }
        item.callspec = dataclasses.replace(item.callspec, params=params)


def repeat_of(item: pytest.Function, sample: int) -> pytest.Function:
    extra: dict[str, Any] = {"callspec": item.callspec} if hasattr(item, "callspec") else {}
    assert item.parent is not None
    repeat = type(item).from_parent(
        item.parent,
        name=item.name,
        originalname=item.originalname,
        fixtureinfo=item._fixtureinfo,
        **extra,
    )
    repeat.own_markers = list(item.own_markers)
    repeat.keywords.update((mark.name, mark) for mark in item.own_markers)
    repeat.user_properties = list(item.user_properties)
    plain = case_nodeid(item.nodeid)
    _set_nodeid(repeat, f"{plain}#{sample}{item.nodeid.removeprefix(plain)}")
    return repeat


def _own_copy(value: object) -> object:
    try:
        return copy.deepcopy(value)
    except Exception:  # a client with a socket or a lock, which is meant to be shared
        return value


def _set_nodeid(item: Any, nodeid: str) -> None:
    # pytest has no public way to do this, and holds a structured id from version 9.2.
    if hasattr(item, "_id"):
        item._id = type(item._id).parse(nodeid)
    else:
        item._nodeid = nodeid
