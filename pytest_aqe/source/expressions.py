"""Reads expressions once, for both a statement's fingerprint and its tokens."""

import ast
import re
from functools import cache
from typing import Any

from pytest_aqe.source.outline import ANY_ATTRIBUTE, OWN_GLOBALS, prefix_token, string_token

_BY_NAME = frozenset(("getattr", "hasattr", "setattr", "delattr", "getattr_static"))
_PATCHERS = _BY_NAME | {"object"}  # mock.patch.object
_ENUMERATORS = frozenset(("dir", "vars", "getmembers", "getmembers_static", "classify_class_attrs"))
_GETTERS = frozenset(("attrgetter", "methodcaller"))
_INSIDES = frozenset((
    "__dict__", "__doc__", "__defaults__", "__kwdefaults__", "__annotations__", "__code__",
    "__wrapped__", "__signature__",
))  # fmt: skip
_NAME_LIKE = re.compile(r"[\w.:]{1,200}")
_LEADING_NAME = re.compile(r"\w*")


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    # "str" is the source text of a template string's field, which formatting may change.
    return tuple(f for f in kind._fields if f not in ("ctx", "kind", "type_comment", "str"))


@cache
def _string_tokens(text: str) -> tuple[str, ...]:
    """For "a.b.c": each part, and each module path that it could start with."""
    if not _NAME_LIKE.fullmatch(text):
        return ()
    parts = text.replace(":", ".").split(".")
    return tuple(
        map(string_token, {*parts, *(".".join(parts[:n]) for n in range(2, len(parts) + 1))})
    )


def dotted(node: ast.AST) -> str:
    """The names along `a.b(1)[2].c`, as "a.b.c". It starts with a dot if there is no first name."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call):
        return dotted(node.func)
    return dotted(node.value) if isinstance(node, ast.Subscript) else ""


def _known_prefix(node: ast.AST) -> str:
    """The fixed start of a computed string, such as "visit_" in f"visit_{kind}"."""
    match node:
        case ast.Constant(value=str(text)):
            return _LEADING_NAME.match(text).group()  # type: ignore[union-attr]
        case ast.JoinedStr(values=[start, *_]) | ast.BinOp(left=start):
            return _known_prefix(start)
        case ast.Call(func=ast.Attribute(attr="format", value=start)):
            return _known_prefix(start)
    return ""


def _uses_own_globals(callee: str, args: list[ast.expr]) -> bool:
    if callee in ("eval", "exec"):
        # A name could be that of None, but then the code is a wrapper of the builtin.
        return len(args) < 2 or isinstance(args[1], ast.Constant | ast.Starred)
    return callee in ("globals", "vars", "dir") and not args


class Reader:
    """Gathers what one statement holds. `text` is its syntax, with no trace of layout."""

    __slots__ = ("calls", "loads", "stores", "targets", "text", "tokens", "yields")

    def __init__(self) -> None:
        self.text: list[str] = []
        self.tokens: set[str] = set()
        self.loads: set[str] = set()
        self.stores: list[str] = []
        self.targets: list[ast.Attribute | ast.Subscript] = []
        self.calls: list[ast.AST] = []
        self.yields = False

    def read(self, node: Any, handed_on: bool = True) -> None:
        kind = type(node)
        text = self.text
        if kind is ast.Name:
            text.append(node.id)
            if type(node.ctx) is ast.Load:
                self.loads.add(node.id)
                if handed_on:
                    self.tokens.add("*" + node.id)
            else:
                self.stores.append(node.id)
        elif kind is ast.Constant:
            text.append(repr(node.value))
            if type(node.value) is str:
                self.tokens.update(_string_tokens(node.value))
        elif kind is ast.Attribute:
            self._attribute(node, handed_on)
        elif kind is ast.Call:
            self._call(node)
        elif kind is list:
            text.append(f"[{len(node)}")
            for each in node:
                self.read(each)
        elif isinstance(node, ast.AST):
            self._other(node)
        else:
            text.append(repr(node))

    def read_text_only(self, node: Any) -> None:
        """For annotations that nothing evaluates."""
        other = Reader()
        other.text = self.text
        other.read(node)

    def _attribute(self, node: ast.Attribute, handed_on: bool) -> None:
        base, token = node.value, "." + node.attr
        self.text.append(token)
        self.tokens.add(token)
        base_name = base.id if type(base) is ast.Name else getattr(base, "attr", None)
        if base_name:
            self.tokens.add(base_name + token)
        if type(node.ctx) is not ast.Load:
            self.targets.append(node)
        elif handed_on:
            self.tokens.add("*" + token)
            if base_name:
                self.tokens.add("*" + base_name + token)
        if token == ".__dict__" and base_name != "self":
            self.tokens.add(ANY_ATTRIBUTE)
        self.read(base, node.attr in _INSIDES)

    def _call(self, node: ast.Call) -> None:
        self.text.append(f"({len(node.args)}")
        self.calls.append(node.func)
        self.read(node.func, False)
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        args = node.args
        fixed_name = len(args) > 1 and type(args[1]) is ast.Constant
        if name in _BY_NAME and len(args) > 1 and not fixed_name:
            prefix = _known_prefix(args[1])
            self.tokens.add(prefix_token(prefix) if prefix else ANY_ATTRIBUTE)
        elif _uses_own_globals(name, args):
            self.tokens.add(OWN_GLOBALS)
        elif name in _ENUMERATORS or (name in _GETTERS and not (args and _known_prefix(args[0]))):
            self.tokens.add(ANY_ATTRIBUTE)
        for position, argument in enumerate(args):
            # getattr(module, "name") reaches that one name, not the whole module.
            self.read(argument, not (position == 0 and fixed_name and name in _PATCHERS))
        self.read(node.keywords)

    def _other(self, node: ast.AST) -> None:
        kind: Any = type(node)
        self.text.append(kind.__name__)
        stores, yields = len(self.stores), self.yields
        for field in _fields(kind):
            self.read(getattr(node, field))
            if field == "target" and kind is ast.comprehension:
                del self.stores[stores:]  # they belong to the comprehension, not the function
        match node:
            case ast.Yield() | ast.YieldFrom():
                self.yields = True
            case ast.Lambda():
                self.yields = yields
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self.targets.append(node)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                self.stores.append(name)
            case ast.MatchMapping(rest=str(name)):
                self.stores.append(name)
            case ast.MatchClass(kwd_attrs=names):
                self.tokens.update("." + name for name in names)
