"""A source file as a list of statements, each with a fingerprint and the names that it uses.

What a statement uses is a set of tokens:

    x       reads the global x              *x, *.a, *b.a   hands it on without calling it
    .a      reads an attribute a            !x              changes the object in x, or rebinds x
    b.a     reads a of something named b    ~m              sets something in the module m
    'hash   holds a string like a name      ?any, ?n:hash   looks up attributes by computed name
"""

import json
import re
import zlib
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any, NamedTuple

from pytest_aqe import bits

ANY_ATTRIBUTE = "?any"
OWN_GLOBALS = "?globals"
NOT_AT_IMPORT = "?never"  # a condition that is false whenever the module is imported
# How functions and methods that change something are usually named.
SETTER = re.compile(
    r"set|add|append|extend|insert|update|(un)?register|(un)?install|(re)?seed|(basic|dict|file)?"
    r"[cC]onfig|disable|enable|use$|reset|(de)?activate|init|clear|remove|discard|pop|connect$"
    r"|subscribe|monkey|patch_|bind|freeze|start$|stop$|tzset|umask|signal$"
)


def string_token(text: str) -> str:
    return f"'{zlib.crc32(text.encode(errors='replace')):x}"


def prefix_token(prefix: str) -> str:
    return f"?{len(prefix)}:{string_token(prefix)}"


class Unit(NamedTuple):
    """A simple statement, or the header of a compound one."""

    kind: str
    """def, defaults, class, import, assign, mutate, call, doc, silent, branch, block or other."""
    digest: str
    first: int
    last: int
    end: int
    """The last line of its body, if it has one."""
    parent: int
    slot: str
    """The parent's block that holds it, such as body or orelse."""
    function: int
    """The innermost def around it, or -1 if it runs at import."""
    binds: list[str]
    tokens: list[str]
    calls: list[str]
    """At import, the dotted names that it calls."""
    scope: list[str]
    """A def's or class's "@decorator", "(base" and "(=metaclass" entries.

    A def also has its locals, "^x" for the other names that it uses, and "<yield>" if it yields.
    """

    @property
    def decorators(self) -> list[str]:
        return [each[1:] for each in self.scope if each[0] == "@"]

    @property
    def bases(self) -> list[str]:
        return [each[1:] for each in self.scope if each[0] == "("]

    @property
    def lines(self) -> int:
        return bits.span(self.first, self.last)

    @property
    def extent(self) -> int:
        return bits.span(self.first, self.end)


class Import(NamedTuple):
    module: str
    """With its leading dots, if it is relative."""
    name: str
    """Empty for `import module`."""
    alias: str
    unit: int
    at_import: bool
    is_certain: bool
    """It stands at the top level, outside any condition."""


class Function(NamedTuple):
    name: str
    """With the classes and functions around it."""
    first: int
    header: int
    """The last line of its decorators and signature."""
    last: int
    decisions: int
    """Its conditions, loops, handlers and cases."""


def _functions(units: list[Unit]) -> list[Function]:
    decisions = Counter(unit.function for unit in units if unit.kind == "branch")
    names = {-1: ""}
    for index, unit in enumerate(units):
        own = f".{unit.binds[0]}" if unit.kind in ("def", "class") else ""
        names[index] = names[unit.parent] + own
    return [
        Function(names[index][1:], unit.first, unit.last, unit.end, decisions[index])
        for index, unit in enumerate(units)
        if unit.kind == "def"
    ]


class Outline:
    """Its summary is always at hand. Its units are decoded only if they are asked for."""

    def __init__(self, summary: str, packed_units: bytes) -> None:
        self.summary, self.packed_units = summary, packed_units

    @classmethod
    def of(cls, units: list[Unit], **summary: Any) -> "Outline":
        summary["tokens"] = " ".join({token for unit in units for token in unit.tokens})
        summary["functions"] = _functions(units)
        packed = zlib.compress(json.dumps(units, separators=(",", ":")).encode(), 1)
        outline = cls(json.dumps(summary, separators=(",", ":")), packed)
        outline.units = units
        return outline

    @cached_property
    def units(self) -> list[Unit]:
        return list(map(Unit._make, json.loads(zlib.decompress(self.packed_units))))

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return dict(json.loads(self.summary))

    @cached_property
    def imports(self) -> list[Import]:
        return list(map(Import._make, self._summary["imports"]))

    @cached_property
    def tokens(self) -> frozenset[str]:
        return frozenset(self._summary["tokens"].split())

    @property
    def definitions(self) -> dict[str, str]:
        """The kind of statement that binds each global, imports aside."""
        return self._summary["definitions"]  # type: ignore[no-any-return]

    @cached_property
    def functions(self) -> list[Function]:
        """Outer ones before those inside them."""
        return list(map(Function._make, self._summary["functions"]))

    def function_at(self, line: int) -> Function | None:
        return next((f for f in reversed(self.functions) if f.first <= line <= f.last), None)

    @property
    def memos(self) -> list[str]:
        """Names that some function both looks a value up in and stores one in."""
        return self._summary["memos"]  # type: ignore[no-any-return]

    @property
    def setters(self) -> list[tuple[str, int, str, str]]:
        """Statements that set something in an imported module: import, line, name and digest."""
        return self._summary["setters"]  # type: ignore[no-any-return]

    @cached_property
    def children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        for index, unit in enumerate(self.units):
            children[unit.parent].append(index)
        return children

    @cached_property
    def _users(self) -> dict[str, list[int]]:
        users = defaultdict(list)
        for index, unit in enumerate(self.units):
            for token in unit.tokens:
                users[token].append(index)
        return users

    @cached_property
    def guards(self) -> list[tuple[int, int]]:
        """Conditions on what their own function changes for good: its lines, and theirs."""
        changed: dict[int, set[str]] = defaultdict(set)
        for unit in self.units:
            if unit.function >= 0 and "!self" not in unit.tokens:
                changed[unit.function].update(each[1:] for each in unit.tokens if each[0] == "!")
        for names in changed.values():
            names.update(["handlers", "hasHandlers"] * ("addHandler" in names))
        return [
            (self.units[unit.function].extent, unit.lines)
            for unit in self.units
            if unit.kind == "branch" and (names := changed.get(unit.function, set()))
            if any(each.removeprefix(".") in names for each in unit.tokens)
        ]

    def using(self, token: str) -> list[int]:
        # Most outlines lack it, which shows with no decoding.
        if "tokens" not in vars(self) and token.isascii():
            listed = self.summary.rpartition('"tokens":"')[2].partition('"')[0]
            if f" {token} " not in f" {listed} ":
                return []
        return self._users[token] if token in self.tokens else []

    def owner(self, index: int) -> int:
        """The class whose body holds the unit, or -1."""
        index = self.units[index].parent
        while index >= 0 and self.units[index].kind not in ("class", "def"):
            index = self.units[index].parent
        return index if index >= 0 and self.units[index].kind == "class" else -1
