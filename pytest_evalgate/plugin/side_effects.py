"""Reading a function's source for signs that it changes what other samples would see.

It follows calls into the project's own functions, but not into installed packages. It follows a
method only where the source shows the class, and only to look for changes to the whole process.
"""

import ast
import inspect
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from .source import Source, last_name, mentions, root, starts_with

# These act on the whole process, or work only on the thread that made them.
_PROCESS_WIDE = re.compile(
    r"(unittest\.mock|mock(\.mock)?)\._?patch|_?pytest\.(monkeypatch|MonkeyPatch|recwarn|warns)"
    r"|pytest\.deprecated_call|(freezegun|time_machine|responses|respx|vcr|requests_mock|moto)\b"
    r"|(_py_)?warnings\.(catch_warnings|simplefilter|filterwarnings)|contextlib\.(redirect_|chdir)"
    r"|(os|posix|nt)\.(chdir|putenv|unsetenv)|os\.(environ|_Environ)\.(update|pop|clear|set item)"
    r"|signal\.(signal|alarm|setitimer)|(numpy\.)?random\.(\w+\.)*seed|breakpoint$|pdb\."
    r"|.*\.getfixturevalue$"
)
_BOUND_TO_A_THREAD = re.compile(
    r"_?sqlite3\.(connect|Connection|Cursor)|playwright\.|asyncio\.(\w+\.)?(get_event_loop$|Runner)"
    r"|.*\.run_until_complete$"
)
# A function that does one of these makes its own connection or loop, in whichever thread it runs.
_MADE_IN_PLACE = re.compile(r"_?sqlite3\.connect|playwright\.|asyncio\.Runner$|.*\.new_event_loop$")
# Calling one of these for its effect only adds to a log or a tally, waits, or ends the test.
_HARMLESS = {
    *("print", "write", "flush", "debug", "info", "warning", "error", "append", "add"),
    *("sleep", "next", "open", "skip", "importorskip", "fail", "xfail", "mkdir", "makedirs"),
    *("addfinalizer", "load_dotenv", "basicConfig", "setLevel", "collect"),
}

# Each of these changes only the argument in that place.
_ACTS_ON_ARGUMENT = {
    **dict.fromkeys(("shutil.rmtree", "os.remove", "os.unlink", "os.close", "asyncio.run"), 0),
    **dict.fromkeys(("shutil.copy", "shutil.copyfile", "shutil.copytree", "json.dump"), 1),
}
# A function with such a name hands out an object that exists already, as `getLogger` does.
_GETTERS = ("get", "current", "instance")


class SideEffects:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._sources: dict[object, Source] = {}

    def process_wide(self, function: Callable[..., Any]) -> str:
        """The name of something that it uses to patch the whole process, or ""."""
        wrappers = (getattr(f, "__globals__", {}).get("__name__", "") for f in _layers(function))
        names = (*(f"{module}.patch" for module in wrappers), *self.names(function))
        return next(filter(_PROCESS_WIDE.match, names), "").removesuffix(".set item")

    def makes_thread_bound(self, fixture: Callable[..., Any]) -> bool:
        """Whether its value may work only on the thread that sets it up."""
        names = self._source(fixture).names
        return any(_BOUND_TO_A_THREAD.match(name) or _MADE_IN_PLACE.match(name) for name in names)

    def needs_main_thread(self, test: Callable[..., Any]) -> str:
        """The name of a connection or an event loop that it uses and didn't make, or ""."""
        for source in self._reached(test):
            if not any(map(_MADE_IN_PLACE.match, source.names)):
                for name in filter(_BOUND_TO_A_THREAD.match, source.names):
                    return name
        return ""

    def setting_from_case(self, test: Callable[..., Any], shared: Collection[str]) -> str:
        """A shared attribute that the test sets from its arguments: `app.MODEL = case.model`."""
        source = self._source(test)
        own = source.own_names(shared, self._gives_shared)
        for target in source.set_from_arguments:
            if root(target) not in own:
                return ast.unparse(target)
        return ""

    def changes_shared_state(self, fixture: Callable[..., Any], shared: Collection[str]) -> bool:
        """Whether it does more than make, use and close its own objects.

        `shared` names the arguments that other samples get too.
        """
        if self.process_wide(fixture) or self._source(fixture).uses_class_attribute:
            return True
        return self._changes(fixture, shared, set())

    def names(self, function: Callable[..., Any]) -> Iterator[str]:
        """The dotted names in the function and in the project's functions that it reaches."""
        return (name for source in self._reached(function) for name in source.names)

    def _reached(self, function: Callable[..., Any]) -> Iterator[Source]:
        waiting, seen = [function], {function}
        while waiting:
            source = self._source(waiting.pop())
            yield source
            reached = [f for f in source.functions if f not in seen and self.is_own(f)]
            seen.update(reached)
            waiting += reached

    def is_own(self, function: Any) -> bool:
        """Whether the project defines it, and no installed package."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        path = Path(code.co_filename if code else "")
        return path.is_relative_to(self._project) and "site-packages" not in path.parts

    def _changes(self, function: Any, shared: Collection[str], seen: set[object]) -> bool:
        source = self._source(function)
        if source.tree is None:
            return True
        seen.add(function)
        own = source.own_names(shared, self._gives_shared)
        if source.holds_shared(own):
            return True
        for target in source.assigned:
            if root(target) not in (source.variables if isinstance(target, ast.Name) else own):
                return True
        for call, for_effect in source.calls:
            callee = source.function_of(call.func)
            if callee and self.is_own(callee):
                arguments = (*call.args, *(keyword.value for keyword in call.keywords))
                passes_shared = any(root(argument) not in (*own, "") for argument in arguments)
                given = inspect.signature(callee).parameters if passes_shared else ()
                if callee not in seen and self._changes(callee, given, seen):
                    return True
            elif _overwrites_shared_file(call, own) or (
                for_effect and not _is_harmless(call, source, own)
            ):
                return True
        return False

    def _gives_shared(self, function: Any) -> bool:
        """Whether it may return the same object each time. Its source is read if it is ours."""
        if hasattr(function, "cache_info"):
            return True
        if inspect.isclass(function):
            return False
        if not (inspect.isfunction(function) and self.is_own(function)):
            return getattr(function, "__name__", "").startswith(_GETTERS)
        return self._source(function).returns_global

    def _source(self, function: Any) -> Source:
        function = inspect.unwrap(getattr(function, "__func__", function))
        if function not in self._sources:
            self._sources[function] = Source(function)
        return self._sources[function]


def _is_harmless(call: ast.Call, source: Source, own: set[str]) -> bool:
    place = _ACTS_ON_ARGUMENT.get(source.dotted(call.func))
    if place is not None and place < len(call.args):
        return starts_with(call.args[place], own)
    return last_name(call.func) in _HARMLESS or starts_with(call, own)


def _overwrites_shared_file(call: ast.Call, own: set[str]) -> bool:
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    writes = any(getattr(argument, "value", None) in ("w", "wb", "w+") for argument in given)
    return last_name(call.func) == "open" and writes and not mentions(call, own)


def _layers(function: Any) -> Iterator[Any]:
    while hasattr(function, "__wrapped__"):
        yield function
        function = function.__wrapped__
