"""Draws and varies the arguments of a call, as source."""

import ast
import functools
import inspect
import random
import string
import sys
import types
import typing
import warnings
from collections import abc, defaultdict
from contextlib import suppress
from enum import Enum
from typing import Any

import hypothesis
from hypothesis import strategies

from pytest_aqe.generation.seeds import Seeds
from pytest_aqe.generation.writing import Writer

_USUAL: dict[Any, list[Any]] = {
    int: [0, 1, 2, 3, -1, 5, 10, 100, 255, 1000, 123456789],
    float: [0.0, 0.5, 1.0, 1.5, -2.5, 0.25, 100.0],
    str: [
        "",
        "a",
        "b",
        "abc",
        "Hello world",
        "a b c",
        "1",
        "42",
        "a,b",
        "A_b-c",
        " x ",
        "a\nb",
        "\xe9",
    ],
    bytes: [b"", b"a", b"abc", b"\xff"],
    bool: [True, False],
    type(None): [None],
}
_FUNCTIONS = (
    "len",
    "str",
    "int",
    "bool",
    "abs",
    "lambda x: x",
    "lambda *args, **kwargs: True",
    "lambda *args, **kwargs: None",
)
_ANY = (
    str,
    str,
    str,
    int,
    int,
    list,
    list,
    dict,
    tuple,
    float,
    bool,
    bytes,
    set,
    type(None),
    abc.Callable,
)
_CONTAINERS: dict[type, str] = {
    list: "[{}]",
    tuple: "({},)",
    set: "{{{}}}",
    frozenset: "frozenset([{}])",
    abc.Iterator: "iter([{}])",
}


class Values:
    def __init__(
        self, seeds: Seeds, writer: Writer, classes: dict[type, str], chance: random.Random
    ) -> None:
        self._writer, self._classes, self._chance, self._calls = (
            writer,
            classes,
            chance,
            seeds.calls,
        )
        self._pools: dict[Any, list[str]] = defaultdict(list)
        for each in seeds.values:
            self._pools[type(ast.literal_eval(each))].append(each)
        self._drawn: dict[Any, list[str]] = {}
        self.made: dict[type, list[str]] = defaultdict(list)
        """Calls that are known to give an instance."""
        self.fitting: dict[str, list[str]] = defaultdict(list)
        """By the name of a parameter, the values with which some call got further."""

    def arguments(
        self, function: Any, name: str, skip: int, depth: int = 0
    ) -> tuple[str, dict[str, str]]:
        """Also each parameter's value. `skip`: how many the call itself supplies."""
        chance = self._chance
        if name in self._calls and chance.random() < 0.15:
            return chance.choice(self._calls[name]), {}
        parts, given, by_name, eager = list[str](), {}, False, chance.choice((0.1, 0.3, 0.6))
        for each, hint in _parameters(function)[skip:]:
            if each.kind is each.VAR_POSITIONAL and not by_name:
                parts += (self.value(hint, depth + 1) for _ in range(chance.choice((0, 0, 1, 2))))
            elif each.kind is each.VAR_KEYWORD and chance.random() < 0.2:
                key = ast.literal_eval(self.value(str))
                parts += [f"{key}={self.value(hint, depth + 1)}"] * (
                    key.isidentifier() and key not in given
                )
            elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            elif each.default is not each.empty and chance.random() > eager:
                by_name = True
            else:
                given[each.name] = own = self._for(each, hint, depth)
                is_named = (
                    by_name
                    or each.kind is each.KEYWORD_ONLY
                    or (each.default is not each.empty and each.kind is not each.POSITIONAL_ONLY)
                )
                by_name |= is_named
                parts.append(f"{each.name}={own}" if is_named else own)
        return ", ".join(parts), given

    def _for(self, parameter: inspect.Parameter, hint: Any, depth: int) -> str:
        chance = self._chance
        if (known := self.fitting.get(parameter.name)) and chance.random() < 0.5:
            return chance.choice(known)
        if (
            hint is Any
            and type(parameter.default) in _USUAL
            and parameter.default is not None
            and chance.random() < 0.8
        ):
            hint = type(parameter.default)
        return self.value(hint, depth)

    def value(self, hint: Any, depth: int = 0) -> str:
        chance, origin, inner = self._chance, typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin in (typing.Union, types.UnionType):
            return self.value(chance.choice(inner), depth)
        if origin is typing.Annotated:
            return self.value(inner[0], depth)
        if origin is typing.Literal:
            return self._writer.source(chance.choice(inner)) or "None"
        if not isinstance(origin, type) or origin in (Any, object):
            own = (
                [*self._classes]
                if depth < 2 and self._classes and chance.random() < 0.15
                else _ANY[: 5 if depth > 1 else None]
            )
            return self.value(chance.choice(own), depth)
        if origin in _USUAL:
            return self._plain(origin)
        if origin.__name__ == "Callable":
            return chance.choice(_FUNCTIONS)
        if issubclass(origin, Enum):
            return self._writer.source(chance.choice([*origin] or [None])) or "None"
        if origin.__module__ in ("builtins", "collections.abc") and issubclass(
            origin, abc.Iterable | abc.Container
        ):
            return self._collection(origin, inner, depth)
        return self._instance(origin, depth)

    def _plain(self, kind: type) -> str:
        chance, pool = self._chance, self._pools.get(kind)
        if kind is float and chance.random() < 0.3:
            return self._plain(int)
        if (roll := chance.random()) < 0.45 and pool:
            return chance.choice(pool)
        if roll > 0.95 and (drawn := self._from_hypothesis(kind)):
            return chance.choice(drawn)
        return repr(chance.choice(_USUAL[kind]))

    def _collection(self, kind: type, inner: tuple[Any, ...], depth: int) -> str:
        chance = self._chance
        if not inner and (pool := self._pools.get(kind)) and chance.random() < 0.3:
            return chance.choice(pool)
        size, item = (
            chance.choice((0, 1, 1, 2, 2, 3, 5)) if depth < 3 else 0,
            inner[-1] if inner else chance.choice((int, str, Any)),
        )
        if issubclass(kind, abc.Mapping):
            key = inner[0] if inner else chance.choice((str, str, int))
            pairs = (f"{self.value(key, 2)}: {self.value(item, depth + 1)}" for _ in range(size))
            return f"{{{', '.join(pairs)}}}"
        hints = (
            inner
            if kind is tuple and inner and item is not ...
            else [inner[0] if inner else item] * size
        )
        items = ", ".join(self.value(each, depth + 1) for each in hints)
        if not items and kind in (tuple, set):
            return "()" if kind is tuple else "set()"
        return _CONTAINERS.get(kind, "[{}]").format(items)

    def _instance(self, kind: type, depth: int) -> str:
        own = [each for each in self._classes if kind in each.__mro__]
        if not own and (drawn := self._from_hypothesis(kind)):
            return self._chance.choice(drawn)
        if kind.__module__ in ("typing", "io", "_io") and "IO" in kind.__name__:
            return (
                f"io.BytesIO({self._plain(bytes)})"
                if "Binary" in kind.__name__
                else f"io.StringIO({self._plain(str)})"
            )
        kind = self._chance.choice(own or [kind])
        if self.made[kind] and (kind.__name__[0] == "_" or self._chance.random() < 0.7):
            return self._chance.choice(self.made[kind])
        if kind.__name__[0] == "_":
            return "None"
        if depth > 2 or not (name := self._writer.name_of(kind)):
            return "None"
        return f"{name}({self.arguments(kind, kind.__name__, 0, depth + 1)[0]})"

    def _from_hypothesis(self, kind: type) -> list[str]:
        """It knows the library's types, and the odd values of the plain ones."""
        if kind not in self._drawn:
            found: list[Any] = []
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                quiet = hypothesis.settings(
                    max_examples=25,
                    database=None,
                    derandomize=True,
                    deadline=None,
                    suppress_health_check=list(hypothesis.HealthCheck),
                )
                if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
                    # All of Unicode would take a second to tabulate, and reads badly in a test.
                    source = (
                        strategies.lists(strategies.sampled_from(string.printable)).map("".join)
                        if kind is str
                        else strategies.from_type(kind)
                    )
                    quiet(hypothesis.given(source)(lambda each: found.append(each)))()
            self._drawn[kind] = [
                own for each in found if (own := self._writer.source(each)) and len(own) < 80
            ]
        return self._drawn[kind]

    def varied(self, value: Any) -> str:
        """Near to a plain value."""
        chance, kind = self._chance, type(value)
        if chance.random() < 0.3 or kind not in (int, float, str, bytes):
            return self.value(kind if chance.random() < 0.7 else Any, 1)
        if kind in (int, float):
            return repr(
                chance.choice((value + 1, value - 1, -value, value * 2, value // 2, value * 1000))
            )
        other, cut = ast.literal_eval(self._plain(kind)), chance.randint(0, len(value))
        head, tail = value[:cut], value[cut:]
        ways = (
            head + other + tail, value + other, other + value, head, tail, head + tail[1:],
            value * 2, value.upper(), head + other[:1] + tail[1:],
        )  # fmt: skip
        return repr(chance.choice(ways)[:100])


@functools.cache
def _parameters(function: Any) -> list[tuple[inspect.Parameter, Any]]:
    try:
        found = inspect.signature(function).parameters.values()
    except (ValueError, TypeError, NameError):  # a class that leaves it to a built-in one
        return [(inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL), Any)]
    names = {"typing": typing, **vars(typing), **vars(sys.modules.get(function.__module__, typing))}

    def hint(own: Any) -> Any:
        with suppress(Exception):  # it may name what is imported only for type checkers
            return (
                Any
                if own is inspect.Parameter.empty
                else eval(own, names)
                if isinstance(own, str)
                else own
            )
        return Any

    return [(each, hint(each.annotation)) for each in found]
