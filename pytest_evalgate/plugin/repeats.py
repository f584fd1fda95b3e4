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


def repeat_of(item: pytest.Function, sample: int, shared: Collection[str]) -> pytest.Function:
    """The parameters, other than those in `shared`, are copied: a test may change its own."""
    extra: dict[str, Any] = {}
    if hasattr(item, "callspec"):
        params = {
            name: value if name in shared else _own_copy(value)
            for name, value in item.callspec.params.items()
        }
        extra["callspec"] = dataclasses.replace(item.callspec, params=params)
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
