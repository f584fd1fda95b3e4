"""What a function's source names, calls and sets."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import chain
from typing import Any


class Source:
    def __init__(self, function: Any) -> None:
        self.tree: ast.AST | None = None
        self._outside: dict[str, Any] = {}
        try:
            # Under `if`, an indented method parses whatever its strings hold.
            self.tree = ast.parse(f"if 1:\n{textwrap.indent(inspect.getsource(function), ' ')}")
            self._outside = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        except (OSError, TypeError, ValueError, SyntaxError, AttributeError):
            self.tree = None
        self._class = self._outside.get(getattr(function, "__qualname__", "").rpartition(".")[0])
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
        names = [*map(self.dotted, self._nodes), *(f"{self.dotted(i)}.set item" for i in items)]
        return [name for name in names if name]

    @cached_property
    def functions(self) -> list[Any]:
        """The functions and methods that it names."""
        found = (*map(self.function_of, self._nodes), *map(self._method_of, self._nodes))
        return list(dict.fromkeys(filter(None, found)))

    @cached_property
    def set_from_arguments(self) -> list[ast.expr]:
        """The attributes that it sets to something from its arguments."""
        arguments = {node.arg for node in self._nodes if isinstance(node, ast.arg)}
        return [
            target
            for target, value in self._assignments
            if isinstance(target, ast.Attribute) and mentions(value, arguments)
        ]

    @cached_property
    def returns_global(self) -> bool:
        values = (node.value for node in self._nodes if isinstance(node, ast.Return) and node.value)
        return any(root(value) not in (*self.variables, "") for value in values)

    @cached_property
    def _assignments(self) -> list[tuple[ast.expr, ast.expr]]:
        statements = (node for node in self._nodes if isinstance(node, ast.Assign))
        return [(target, node.value) for node in statements for target in node.targets]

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
        for finalizer in (c.args[0] for c in calls[:] if last_name(c.func) == "addfinalizer"):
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

    def _method_of(self, node: ast.AST) -> Any:
        """The method that `self.name`, `BOT.name` or `Bot().name` stands for, or `Bot.__init__`."""
        if isinstance(node, ast.Attribute):
            kind, name = self._class_of(node.value), node.attr
        else:
            kind, name = self._class_of(node) if isinstance(node, ast.Call) else None, "__init__"
        method = inspect.getattr_static(kind, name, None) if kind else None
        method = method.__func__ if isinstance(method, staticmethod | classmethod) else method
        return method if inspect.isfunction(method) else None

    def _class_of(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Call):
            return value if inspect.isclass(value := self._value_of(node.func)) else None
        if isinstance(node, ast.Name) and node.id in self.variables:
            made = (v for t, v in self._assignments if root(t) == node.id and type(v) is ast.Call)
            return self._class if node.id == "self" else next(map(self._class_of, made), None)
        return value if inspect.isclass(value := self._value_of(node)) else type(value)

    def _value_of(self, node: ast.AST) -> Any:
        """What a global name, or a name in a module, stands for."""
        if isinstance(node, ast.Attribute):
            owner = self._value_of(node.value)
            return vars(owner).get(node.attr) if inspect.ismodule(owner) else None
        return self._outside.get(node.id) if isinstance(node, ast.Name) else None

    def own_names(self, shared: Collection[str], gives_shared: Callable[[Any], bool]) -> set[str]:
        """The arguments and variables that hold something of this one call's own.

        `gives_shared` tells whether a function may return what it gives to other callers too.
        """
        own = self.variables - set(shared)
        for target, value in self._assignments:
            if _is_path(value):
                is_shared = not mentions(value, own)
            elif isinstance(value, ast.Call):
                is_shared = gives_shared(self._value_of(value.func))
            else:
                is_shared = root(value) not in (*own, "")
            if is_shared and isinstance(target, ast.Name):
                own.discard(target.id)
        return own

    @cached_property
    def uses_class_attribute(self) -> bool:
        """Whether it acts on a part of `self` that it didn't set, and that the class must hold."""
        own = {ast.unparse(target) for target in self.assigned}
        changed = [*self.assigned, *(call.func for call, for_effect in self.calls if for_effect)]
        return any(
            isinstance(part, ast.Attribute)
            and ast.unparse(part.value) == "self"
            and ast.unparse(part) not in own
            for node in changed
            for part in ast.walk(node)
        )

    def holds_shared(self, own: set[str]) -> bool:
        """Whether it yields inside `with` on a shared object, such as a lock or a pool's place.

        The next sample's set-up could then wait for ever.
        """
        for block in (node for node in self._nodes if isinstance(node, ast.With | ast.AsyncWith)):
            if any(isinstance(node, ast.Yield) for node in ast.walk(block)):
                for entered in (item.context_expr for item in block.items):
                    if isinstance(entered, ast.Call):
                        holder = getattr(entered.func, "value", None)  # `pool`, of `pool.take()`
                        if holder is None or inspect.ismodule(value := self._value_of(holder)):
                            continue
                        if inspect.isclass(value) or root(holder) in self._imported:
                            continue
                    if not starts_with(entered, own):
                        return True
        return False

    def dotted(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value)}.{node.attr}"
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


def root(node: ast.AST) -> str:
    """The name at the start of `name.attribute[key]`, or "" for any other expression."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def mentions(node: ast.AST, names: set[str]) -> bool:
    return any(root(part) in names for part in ast.walk(node))


def _is_path(node: ast.expr) -> bool:
    """Whether it builds a path, which is the same for each sample unless a part differs."""
    if isinstance(node, ast.Call):
        return last_name(node.func) in ("Path", "join")
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)


def starts_with(node: ast.expr, names: set[str]) -> bool:
    """As `path` starts both `path.touch` and `(path / "a").touch`."""
    while isinstance(
        inner := getattr(node, "value", None) or getattr(node, "left", None), ast.expr
    ):
        node = inner
    return starts_with(node.func, names) if isinstance(node, ast.Call) else root(node) in names


def last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else root(node)
