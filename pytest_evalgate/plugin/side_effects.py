"""Reading a function's source for signs that it changes what other samples would see.

It follows calls into the project's own functions, but not into methods or installed packages.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

# These act on the whole process, or work only on the thread that made them.
_PROCESS_WIDE = re.compile(
    r"(unittest\.mock|mock(\.mock)?)\._?patch|_?pytest\.(monkeypatch|MonkeyPatch|recwarn|warns)"
    r"|pytest\.deprecated_call|(freezegun|time_machine|responses|respx|vcr|requests_mock|moto)\b"
    r"|(_py_)?warnings\.(catch_warnings|simplefilter|filterwarnings)|contextlib\.(redirect_|chdir)"
    r"|(os|posix|nt)\.(chdir|putenv|unsetenv)|os\.(environ|_Environ)\.(update|pop|clear|set item)"
    r"|signal\.(signal|alarm|setitimer)|(numpy\.)?random\.(\w+\.)*seed|breakpoint$|pdb\."
    r"|.*\.getfixturevalue$"
)
_BOUND_TO_A_THREAD = re.compile(r"_?sqlite3\.connect|playwright\.")
# Calling one of these for its effect only adds to a log or a tally, waits, or ends the test.
_HARMLESS = {
    *("print", "write", "flush", "debug", "info", "warning", "error", "append", "add", "put"),
    *("sleep", "next", "open", "skip", "importorskip", "fail", "xfail", "mkdir", "makedirs"),
    *("rmtree", "acquire", "release", "addfinalizer"),
}


class SideEffects:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._sources: dict[object, _Source] = {}

    def process_wide(self, function: Callable[..., Any]) -> str:
        """The name of something that it uses to patch the whole process, or ""."""
        wrappers = (getattr(f, "__globals__", {}).get("__name__", "") for f in _layers(function))
        names = (*(f"{module}.patch" for module in wrappers), *self.names(function))
        return next(filter(_PROCESS_WIDE.match, names), "").removesuffix(".set item")

    def bound_to_a_thread(self, function: Callable[..., Any]) -> bool:
        return any(map(_BOUND_TO_A_THREAD.match, self._source(function).names))

    def changes_shared_state(self, fixture: Callable[..., Any], shared: Collection[str]) -> bool:
        """Whether it does more than make, use and close its own objects.

        `shared` names the arguments that other samples get too.
        """
        return bool(self.process_wide(fixture)) or self._changes(fixture, shared, set())

    def names(self, function: Callable[..., Any]) -> Iterator[str]:
        """The dotted names in the function and in the project's functions that it reaches."""
        waiting, seen = [function], {function}
        while waiting:
            source = self._source(waiting.pop())
            yield from source.names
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
        own = source.own_names(shared)
        for target in source.assigned:
            if _root(target) not in (source.variables if isinstance(target, ast.Name) else own):
                return True
        for call, for_effect in source.calls:
            callee = source.function_of(call.func)
            if callee and self.is_own(callee):
                arguments = (*call.args, *(keyword.value for keyword in call.keywords))
                passes_shared = any(_root(argument) not in (*own, "") for argument in arguments)
                given = inspect.signature(callee).parameters if passes_shared else ()
                if callee not in seen and self._changes(callee, given, seen):
                    return True
            elif for_effect and not (_last_name(call.func) in _HARMLESS or _starts_with(call, own)):
                return True
        return False

    def _source(self, function: Any) -> "_Source":
        function = inspect.unwrap(getattr(function, "__func__", function))
        if function not in self._sources:
            self._sources[function] = _Source(function)
        return self._sources[function]


class _Source:
    def __init__(self, function: Any) -> None:
        self.tree: ast.AST | None = None
        self._outside: dict[str, Any] = {}
        try:
            # Under `if`, an indented method parses whatever its strings hold.
            self.tree = ast.parse(f"if 1:\n{textwrap.indent(inspect.getsource(function), ' ')}")
            self._outside = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        except (OSError, TypeError, ValueError, SyntaxError, AttributeError):
            self.tree = None
        self._nodes = list(ast.walk(self.tree)) if self.tree else []
        self._imported = {
            alias.asname or alias.name: f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
            for node in self._nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }

    @cached_property
    def names(self) -> list[str]:
        items = [target.value for target in self.assigned if isinstance(target, ast.Subscript)]
        names = [*map(self._dotted, self._nodes), *(f"{self._dotted(i)}.set item" for i in items)]
        return [name for name in names if name]

    @cached_property
    def functions(self) -> list[Any]:
        return list(dict.fromkeys(filter(None, map(self.function_of, self._nodes))))

    @cached_property
    def assigned(self) -> list[ast.expr]:
        """What its statements set or delete. `+=` is left out, as it keeps a tally."""
        targets = [node.target for node in self._nodes if isinstance(node, ast.AnnAssign)]
        lists = (node.targets for node in self._nodes if isinstance(node, ast.Assign | ast.Delete))
        parts = (getattr(target, "elts", [target]) for target in chain(targets, *lists))
        return list(chain.from_iterable(parts))

    @cached_property
    def calls(self) -> list[tuple[ast.Call, bool]]:
        """Each call, and whether it is made for its effect alone."""
        calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        unused: list[ast.AST] = [node.value for node in self._nodes if isinstance(node, ast.Expr)]
        unused += [node.value for node in unused if isinstance(node, ast.Await)]
        blocks = (node for node in self._nodes if isinstance(node, ast.withitem))
        unused += [block.context_expr for block in blocks if block.optional_vars is None]
        for finalizer in (c.args[0] for c in calls[:] if _last_name(c.func) == "addfinalizer"):
            if isinstance(finalizer, ast.Lambda):
                unused.append(finalizer.body)
            else:
                calls.append(ast.Call(finalizer, [], []))
                unused.append(calls[-1])
        return [(call, call in unused) for call in calls]

    @cached_property
    def variables(self) -> set[str]:
        """The function's arguments and local variables."""
        names = {node.arg for node in self._nodes if isinstance(node, ast.arg)}
        names |= {n.id for n in self._nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        names |= {node.name for node in self._nodes if isinstance(node, ast.FunctionDef)}
        outer = [node.names for node in self._nodes if isinstance(node, ast.Global | ast.Nonlocal)]
        return names.difference(*outer)

    def function_of(self, node: ast.AST) -> Any:
        """The function that a name stands for, or the one that enters its class's `with` block."""
        value = self._value_of(node)
        if inspect.isclass(value):
            value = getattr(value, "__enter__", None) or getattr(value, "__aenter__", None)
        return value if inspect.isfunction(value) else None

    def _value_of(self, node: ast.AST) -> Any:
        """What a global name, or a name in a module, stands for."""
        if isinstance(node, ast.Attribute):
            owner = self._value_of(node.value)
            return vars(owner).get(node.attr) if inspect.ismodule(owner) else None
        return self._outside.get(node.id) if isinstance(node, ast.Name) else None

    def own_names(self, shared: Collection[str]) -> set[str]:
        """The arguments and variables that hold something of this one call's own."""
        own = self.variables - set(shared)
        for node in self._nodes:
            if isinstance(node, ast.Assign) and _root(node.value) not in (*own, ""):
                own -= {target.id for target in node.targets if isinstance(target, ast.Name)}
        return own

    def _dotted(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        if node.id in self._imported:
            return self._imported[node.id]
        if node.id not in self._outside:
            return node.id if node.id == "breakpoint" else ""
        value = self._outside[node.id]
        if inspect.ismodule(value):
            return value.__name__
        named = value if inspect.isclass(value) or inspect.isroutine(value) else type(value)
        return f"{getattr(named, '__module__', '')}.{getattr(named, '__qualname__', '')}"


def _layers(function: Any) -> Iterator[Any]:
    while hasattr(function, "__wrapped__"):
        yield function
        function = function.__wrapped__


def _root(node: ast.AST) -> str:
    """The name at the start of `name.attribute[key]`, or "" for any other expression."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _starts_with(node: ast.expr, names: set[str]) -> bool:
    """As `path` starts both `path.touch` and `(path / "a").touch`."""
    while isinstance(
        inner := getattr(node, "value", None) or getattr(node, "left", None), ast.expr
    ):
        node = inner
    return _starts_with(node.func, names) if isinstance(node, ast.Call) else _root(node) in names


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else _root(node)
