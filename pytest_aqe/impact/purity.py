"""Judges what a decorator, a base class or a call at import may do beyond making its result."""

from collections.abc import Iterator

from pytest_aqe.impact.graph import Graph, Origin
from pytest_aqe.impact.world import World
from pytest_aqe.source.outline import SETTER, Outline, Unit

# Their decorators and base classes build a value, and register it nowhere.
_SELF_CONTAINED = frozenset((
    "attr", "attrs", "click", "freezegun", "hypothesis", "msgspec", "pydantic", "pytest",
    "pytest_asyncio", "typing_extensions", "typer",
))  # fmt: skip
# Bases and decorators that pay no attention to a class's methods.
_INDIFFERENT = (
    "object", "abc.", "typing.Generic", "typing.NamedTuple", "typing.final", "enum.", "pytest.",
    "dataclasses.dataclass", "typing_extensions.", "int", "float", "str", "bytes", "tuple",
    "list", "dict", "set", "frozenset", "collections.", "typing.Dict", "typing.List",
)  # fmt: skip
_PLAIN_DECORATORS = (
    "property", "staticmethod", "classmethod", "functools.", "contextlib.", "typing.",
    "typing_extensions.", "pytest.", "pytest_asyncio.", "unittest.", "hypothesis.",
)  # fmt: skip
# Code that we do not trace looks for methods of these names on whatever it is given.
PROTOCOL_METHODS = frozenset((
    "append", "clear", "close", "copy", "count", "decode", "default", "encode", "extend", "fileno",
    "flush", "format", "get", "getvalue", "index", "insert", "isatty", "items", "keys", "peek",
    "pop", "read", "read1", "readable", "readinto", "readline", "readlines", "remove", "seek",
    "seekable", "send", "setdefault", "tell", "throw", "update", "values", "writable", "write",
    "writelines", "add", "discard", "json", "to_dict", "as_dict", "render", "run", "runTest",
))  # fmt: skip
_XUNIT = ("setup", "teardown", "setUp", "tearDown", "asyncSetUp", "asyncTearDown")


def is_setter(name: str) -> bool:
    last = name.rpartition(".")[2]
    return bool(SETTER.match(last)) and last not in ("set", "partial")


def is_self_contained(origin: Origin) -> bool:
    top = origin.name.partition(".")[0]
    return (origin.kind == "stdlib" or top in _SELF_CONTAINED) and not is_setter(origin.name)


def is_found_by_pytest(name: str) -> bool:
    return name.startswith(("pytest", "collect_ignore", *_XUNIT))


class Purity:
    def __init__(self, graph: Graph, world: World) -> None:
        self._graph, self._world = graph, world

    def is_plainly_decorated(self, path: str, outline: Outline, unit: Unit) -> bool:
        """Whether its decorators leave a function to run just when it is called."""
        for call in unit.decorators:
            origin = self._graph.origin(path, outline, call)
            is_accessor = call.endswith((".setter", ".getter", ".deleter"))
            if not is_accessor and (origin.path or not origin.name.startswith(_PLAIN_DECORATORS)):
                return False
        return True

    def ancestry(
        self, path: str, outline: Outline, index: int, depth: int = 0
    ) -> Iterator[tuple[str, Origin]]:
        """All that takes part in making the class: ("base" | "decorator" | "hook", origin)."""
        unit = outline.units[index]
        for call in unit.decorators:
            yield "decorator", self._graph.origin(path, outline, call)
        for base in unit.bases:
            origin = self._graph.origin(path, outline, base.lstrip("="))
            yield "hook" if base[:1] == "=" else "base", origin
            theirs = self._world.outline(origin.path) if origin.kind == "class" else None
            if theirs and base[:1] != "=" and depth < 20:
                for other, each in enumerate(theirs.units):
                    if each.kind == "class" and each.binds[0] == origin.name:
                        members = (theirs.units[n].binds for n in theirs.children.get(other, ()))
                        if ["__init_subclass__"] in members:
                            yield "hook", origin
                        yield from self.ancestry(origin.path, theirs, other, depth + 1)

    def sees_methods(self, path: str, outline: Outline, index: int, method: str) -> bool:
        """Whether something that does not name the method may find it on the class."""
        is_dunder = method.startswith("__") and method.endswith("__")
        if is_dunder or method in PROTOCOL_METHODS or is_found_by_pytest(method):
            return True
        for role, origin in self.ancestry(path, outline, index):
            if role == "base" and origin.kind == "class" and not origin.rest:
                continue
            if origin.path or not _ignores(origin, method):
                return True
        return False


def _ignores(origin: Origin, method: str) -> bool:
    name = origin.name
    if name.endswith("TestCase"):
        from unittest import IsolatedAsyncioTestCase

        is_own = origin.kind == "stdlib" and not hasattr(IsolatedAsyncioTestCase, method)
        return is_own or method.startswith("test")
    if origin.kind == "unknown" or (method[0] == "_" and method[-1] == "_"):  # such as _missing_
        return False
    is_exception = origin.kind == "stdlib" and name.endswith(("Error", "Exception", "Warning"))
    return is_exception or any(
        name.startswith(each) if each[-1] == "." else name == each for each in _INDIFFERENT
    )
