"""Which items should run together, because pytest would otherwise set a fixture up again."""

import pytest

from . import private
from .private import Node

_OWNERS: dict[str, type[Node]] = {
    "class": pytest.Class,
    "module": pytest.Module,
    "package": pytest.Package,
}


def owner_of_scope(scope: str, item: pytest.Item) -> Node:
    """The node whose teardown ends a fixture of this scope."""
    if scope == "function":
        return item
    parent = item.getparent(_OWNERS[scope]) if scope in _OWNERS else None
    return parent or (item if scope == "class" else item.session)


def fixture_group(item: pytest.Function) -> str:
    """Empty for an item that shares nothing but plain session fixtures."""
    fixtures = {fixture.argname: fixture for fixture in private.fixtures_of(item)}
    scopes = {fixture.scope for fixture in fixtures.values()}
    # With `request`, any fixture may be asked for once the test is running.
    needs = [f.argnames for name, f in fixtures.items() if name != "evalgate"]
    needs.append(tuple(private.argument_names(item)))
    owner: pytest.Collector | None = None
    if any("request" in names for names in needs) or not scopes.isdisjoint(_OWNERS):
        owner = item.getparent(pytest.Class) or item.getparent(pytest.Module)
    indices = item.callspec.indices if hasattr(item, "callspec") else {}
    variants = [
        f"{name}={index}"
        for name, index in indices.items()
        if name in fixtures and fixtures[name].scope != "function"
    ]
    return " ".join([owner.nodeid if owner else "", *variants])
