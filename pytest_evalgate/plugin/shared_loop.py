"""One event loop for all async evals and their fixtures.

An async client works only on the loop that it was first used on. pytest-asyncio and anyio make a
loop for each test or module, and only one of those could run at a time.
"""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import pytest

from . import private
from .fixture_groups import owner_of_scope
from .private import Fixture
from .samples import TASK


def runs_on_asyncio(item: pytest.Function) -> bool:
    """Whether pytest-asyncio or anyio would run this async test on a plain asyncio loop."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if type(item).__module__.startswith("pytest_asyncio"):
        return not ("_asyncio_loop_factory" in parameters or private.has_old_asyncio_plugin(item))
    backends = [f for f in private.fixtures_of(item) if f.argname == "anyio_backend"]
    if not backends or not item.config.pluginmanager.has_plugin("anyio"):
        return False
    if "anyio_backend" in parameters:
        return parameters["anyio_backend"] in ("asyncio", ("asyncio", {}))
    constants = backends[-1].func.__code__.co_consts
    return "asyncio" in constants and "trio" not in constants


class SharedLoop:
    def __init__(self, loop: asyncio.AbstractEventLoop, items: Sequence[pytest.Item]) -> None:
        self._loop = loop
        self._ordinary = _sharing_a_loop_with_evals(items)

    def _has(self, item: pytest.Item) -> bool:
        return (TASK in item.stash or item in self._ordinary) and _can_share(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: Fixture, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        instead: Callable[..., object] | None = None
        if private.is_loop_of_one_test(fixturedef):
            instead = lambda **_: SimpleNamespace(get_loop=lambda: self._loop)  # noqa: E731
        elif _is_async(fixturedef) and (
            "anyio_backend" in request.fixturenames
            or private.asyncio_plugin_runs(fixturedef, request.config)
        ):
            instead = self._on_loop(private.bound_fixture_function(fixturedef, request))
        if instead is None or not self._has(private.requesting_item(request)):
            return (yield)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fixturedef, "func", instead)
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        """Run an async test that wasn't called ahead, as when it runs alone or is tried again."""
        test = getattr(item, "obj", None)
        if "runtest" in vars(item) or not inspect.iscoroutinefunction(test) or not self._has(item):
            return (yield)
        assert isinstance(item, pytest.Function)

        @functools.wraps(test)
        def to_its_end(**arguments: object) -> None:
            self._run(self._loop.create_task(test(**arguments)))

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(item, "obj", to_its_end)
            patch.setitem(vars(item), "runtest", functools.partial(pytest.Function.runtest, item))
            return (yield)

    def _run(self, task: "asyncio.Future[Any]") -> Any:
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()  # after a timeout or Ctrl-C, it must not go on beside later tests

    def _on_loop(self, function: Callable[..., Any]) -> Callable[..., Iterator[object]]:
        def fixture(**arguments: object) -> Iterator[object]:
            ready, finish = self._loop.create_future(), asyncio.Event()
            task = self._loop.create_task(_hold(function(**arguments), ready, finish))
            value, context = self._run(ready)
            with ExitStack() as resets:
                for variable, setting in context.items():
                    if variable.get(None) is not setting:
                        resets.callback(variable.reset, variable.set(setting))
                yield value
                finish.set()
                self._run(task)

        return fixture


async def _hold(made: Any, ready: "asyncio.Future[Any]", finish: asyncio.Event) -> None:
    """One task both sets a fixture up and tears it down, as a task group in it requires."""
    try:
        value = await (anext(made) if inspect.isasyncgen(made) else made)
    except BaseException as error:
        if not ready.done():
            ready.set_exception(error)
        return
    ready.set_result((value, contextvars.copy_context()))
    if inspect.isasyncgen(made):
        await finish.wait()
        async for _ in made:
            raise ValueError("The fixture has more than one `yield`.")


def _is_async(fixture: Fixture) -> bool:
    return inspect.iscoroutinefunction(fixture.func) or inspect.isasyncgenfunction(fixture.func)


def _can_share(item: pytest.Item) -> bool:
    if not isinstance(item, pytest.Function) or hasattr(item.obj, "hypothesis"):
        return False
    return runs_on_asyncio(item) or not (
        inspect.iscoroutinefunction(item.obj) or "anyio_backend" in item.fixturenames
    )


def _ties_to_a_loop(item: pytest.Item) -> set[object]:
    """What the item has in common with those that must be on its loop."""
    fixtures = (f for f in private.fixtures_of(item) if f.scope != "function" and _is_async(f))
    ties: set[object] = set(fixtures)
    if type(item).__module__.startswith("pytest_asyncio") and _can_share(item):
        marker = item.get_closest_marker("asyncio")
        scope = marker and (marker.kwargs.get("loop_scope") or marker.kwargs.get("scope"))
        scope = scope or item.config.getini("asyncio_default_test_loop_scope")
        ties.add(owner_of_scope(scope, item))
    return ties


def _sharing_a_loop_with_evals(items: Sequence[pytest.Item]) -> set[pytest.Item]:
    """The ordinary tests that need the loop too, directly or through one another."""
    if all(TASK in item.stash for item in items):
        return set()
    uses = {item: _ties_to_a_loop(item) for item in items}
    ties = {tie for item in items if TASK in item.stash for tie in uses[item]}
    waiting = {item for item in items if uses[item] and TASK not in item.stash}
    found: set[pytest.Item] = set()
    while joined := {item for item in waiting - found if uses[item] & ties}:
        found |= joined
        ties.update(*(uses[item] for item in joined))
    return found
