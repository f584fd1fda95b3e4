"""Which samples may be in flight together, and why an eval must run alone."""

import inspect
import unittest
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import pytest

from . import private
from .fixture_groups import owner_of_scope
from .private import Fixture, Node
from .shared_loop import runs_on_asyncio
from .side_effects import SideEffects

# The function-scoped fixtures of pytest and its plugins that hold nothing for the whole process.
_SAFE_FIXTURES = {
    *("evalgate", "tmp_path", "tmpdir", "record_property", "__pytest_repeat_step_number"),
    *("anyio_backend_name", "anyio_backend_options", "check", "langsmith_experiment_metadata"),
    *("free_tcp_port", "free_udp_port", "unused_tcp_port", "unused_udp_port"),
}
# The plugins whose hooks around a test's call keep their meaning when the call is made earlier.
_SAFE_PLUGINS = {
    *("_pytest", "pytest_evalgate", "pytest_asyncio", "anyio", "pytest_check", "pytest_timeout"),
    *("pytest_cov", "pytest_randomly", "pytest_subtests", "_hypothesis_pytestplugin", "langsmith"),
    *("pytest_rerunfailures", "pytest_retry", "flaky", "pytest_run_parallel"),
}
_CALL_HOOKS = ("pytest_runtest_protocol", "pytest_runtest_call", "pytest_pyfunc_call")
_ALONE_MARKERS = ("filterwarnings", "langsmith", "no_cover")


class _WiderFixture(NamedTuple):
    owner: Node
    fixture: Fixture
    variant: int  # the place of its parameter
    changes_state: bool


class Sharing:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._effects = SideEffects(config.rootpath)
        self._reasons: dict[tuple[object, ...], str] = {}
        self._open: dict[Node, dict[Fixture, _WiderFixture]] = {}
        self._changes_state = cache(self._changes_state_now)

    def why_alone(self, item: pytest.Function) -> str:
        """The fixture, marker or plugin that lets nothing else be in flight, or ""."""
        marked = [mark.name for mark in item.iter_markers() if mark.name in _ALONE_MARKERS]
        if marked:
            return f"the marker `{marked[0]}`"
        if private.has_old_asyncio_plugin(item):
            return "a release of pytest-asyncio before 1.1"
        if inspect.iscoroutinefunction(item.obj) and not runs_on_asyncio(item):
            return "an event loop other than asyncio's own"
        test = (item.parent, item.function)
        if test not in self._reasons:
            self._reasons[test] = next(self._reasons_of_test(item), "")
        return self._reasons[test]

    def clashes(self, item: pytest.Item) -> bool:
        """Whether a wider fixture must start or end for this item, which others would notice."""
        for wanted in self._wider(item):
            current = self._open.get(wanted.owner, {}).get(wanted.fixture)
            if wanted.variant != current.variant if current else wanted.changes_state:
                return True
        parents = item.listchain()
        others = (fixtures for owner, fixtures in self._open.items() if owner not in parents)
        return any(fixture.changes_state for fixtures in others for fixture in fixtures.values())

    def note(self, item: pytest.Item) -> None:
        """Remember the wider fixtures that the item has just set up."""
        for wider in self._wider(item):
            if private.is_set_up(wider.fixture):
                self._open.setdefault(wider.owner, {})[wider.fixture] = wider

    def keep_only(self, open_nodes: Collection[Node]) -> None:
        self._open = {node: found for node, found in self._open.items() if node in open_nodes}

    def _reasons_of_test(self, item: pytest.Function) -> Iterator[str]:
        if isinstance(item.instance, unittest.TestCase):
            yield "unittest"
        if hasattr(item.obj, "hypothesis"):
            yield "Hypothesis"
        if self._config.getoption("trace", False):
            yield "--trace"
        if private.mixes_soft_assertions():
            yield "this release of pytest-check"
        is_async = inspect.iscoroutinefunction(item.obj)
        unsafe = [f for f in private.fixtures_of(item) if self._is_unsafe(f, item, is_async)]
        yield from (_described(fixture.argname, item) for fixture in unsafe)
        used = self._effects.process_wide(item.obj)
        if used := used or ("" if is_async else self._effects.needs_main_thread(item.obj)):
            yield f"its use of `{used.lstrip('.')}`"
        wider = [f.argname for f in private.fixtures_of(item) if f.scope != "function"]
        if setting := self._effects.setting_from_case(item.obj, wider):
            yield f"its change to `{setting}`"
        if "request" in private.argument_names(item) and any(
            name.endswith(".addfinalizer") for name in self._effects.names(item.obj)
        ):
            yield "the fixture `request`"
        yield from self._hooks_in_the_way(item)

    def _hooks_in_the_way(self, item: pytest.Function) -> Iterator[str]:
        if not _is_known(type(item).runtest):
            yield f"a hook around each test in `{type(item).runtest.__module__}`"
        plugins = self._config.pluginmanager
        installed = [plugin for plugin, _ in plugins.list_plugin_distinfo()]
        for hook in (*_CALL_HOOKS, "pytest_runtest_setup", "pytest_runtest_teardown"):
            for impl in getattr(item.ihook, hook).get_hookimpls():
                function = impl.function
                if _is_known(function):
                    continue
                if hook in _CALL_HOOKS or (
                    self._effects.is_own(function)
                    and self._effects.changes_shared_state(function, ())
                ):
                    remedy = f", which `-p no:{impl.plugin_name}` turns off"
                    reason = f"a hook around each test in `{function.__module__}`"
                    yield reason + remedy * (impl.plugin in installed)

    def _is_unsafe(self, fixture: Fixture, item: pytest.Function, is_async: bool) -> bool:
        if private.is_parameter(fixture):
            return False
        if not is_async and self._effects.makes_thread_bound(fixture.func):
            return True
        if owner_of_scope(fixture.scope, item) is not item:
            return False
        if fixture.argname.startswith("_xunit_setup_method"):
            methods = (
                getattr(item.cls, name, None) for name in ("setup_method", "teardown_method")
            )
            return any(
                self._effects.changes_shared_state(method, ())
                or self._effects.makes_thread_bound(method)
                for method in filter(None, methods)
            )
        if _is_known(fixture.func) or not self._effects.is_own(fixture.func):
            return fixture.argname not in _SAFE_FIXTURES
        return self._changes_state(fixture, _wider_arguments(fixture, item))

    def _wider(self, item: pytest.Item) -> Iterator[_WiderFixture]:
        indices = item.callspec.indices if hasattr(item, "callspec") else {}
        for fixture in private.fixtures_of(item):
            if (owner := owner_of_scope(fixture.scope, item)) is not item:
                changes = self._changes_state(fixture, _wider_arguments(fixture, item))
                yield _WiderFixture(owner, fixture, indices.get(fixture.argname, 0), changes)

    def _changes_state_now(self, fixture: Fixture, shared: tuple[str, ...]) -> bool:
        if _is_known(fixture.func):
            return fixture.argname.startswith(("_xunit_", "_unittest_"))
        return self._effects.changes_shared_state(fixture.func, shared)


def _is_known(function: object) -> bool:
    """Whether pytest, or a plugin that is known to be safe, defines it."""
    return function.__module__.partition(".")[0] in _SAFE_PLUGINS


def _described(name: str, item: pytest.Function) -> str:
    if "_xunit_" in name:
        return "setup and teardown functions"
    users = [f.argname for f in private.fixtures_of(item) if name in f.argnames]
    if users and name not in private.argument_names(item):
        return f"the fixture `{name}`, which `{users[0]}` uses"
    return f"the fixture `{name}`"


def _wider_arguments(fixture: Fixture, item: pytest.Item) -> tuple[str, ...]:
    """The arguments that hold something which other samples get too."""
    if not fixture.argnames:
        return ()
    wider = {f.argname for f in private.fixtures_of(item) if f.scope != fixture.scope}
    return tuple(name for name in fixture.argnames if name in wider or name == "request")
