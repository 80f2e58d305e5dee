"""What one file defines, imports and refers to."""

import ast
from typing import Any, NamedTuple

from pytest_aqe.source.parse import tree_of

_SUMMARY_WORDS = 40


class Definition(NamedTuple):
    name: str
    """With its classes. Empty for the module. What a function defines is part of that function."""
    kind: str
    first: int
    last: int
    calls: list[str]
    """Dotted names. One that starts with a dot is of an object that is not known."""
    uses: list[str]
    bases: list[str]
    summary: str
    """The start of its docstring."""


class Facts(NamedTuple):
    definitions: list[Definition]
    imports: list[tuple[str, str, bool]]
    """The name that it binds or "*", what for, with any leading dots, and whether at import."""
    error: str = ""


def _dotted(node: ast.AST) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    is_super = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super"
    return ".".join(("super" if is_super else getattr(node, "id", ""), *reversed(parts)))


class _Reader:
    def __init__(self) -> None:
        self.facts = Facts([], [])

    def define(self, node: Any, name: str, kind: str) -> None:
        first = min(
            (e.lineno for e in (node, *getattr(node, "decorator_list", ())) if name), default=1
        )
        last = node.end_lineno if name else node.body[-1].end_lineno if node.body else 1
        calls, uses, local = set[str](), set[str](), set[str]()
        waiting = [(each, kind != "function") for each in ast.iter_child_nodes(node)]
        while waiting:
            each, at_import = waiting.pop()
            own = type(each)
            if own is ast.Name or own is ast.Attribute:
                is_bound = own is ast.Name and type(each.ctx) is ast.Store  # type: ignore[attr-defined]
                (local if is_bound else uses).add(dotted := _dotted(each))
                if dotted[0] != ".":
                    continue
            elif own is ast.Call:
                calls.add(_dotted(each.func))  # type: ignore[attr-defined]
            elif own is ast.Constant:
                continue
            elif own is ast.arg:
                local.add(each.arg)  # type: ignore[attr-defined]
            elif isinstance(each, ast.Import | ast.ImportFrom):
                self._import(each, at_import)
            elif kind in ("module", "class") and self._member(each, name):
                continue
            elif isinstance(each, ast.If) and _dotted(each.test).endswith("TYPE_CHECKING"):
                at_import = False
            waiting += ((child, at_import) for child in ast.iter_child_nodes(each))
        hidden = local - {"self", "cls"} if kind == "function" else set()

        def seen(names: set[str]) -> list[str]:
            found = (
                "." + n.partition(".")[2] if n.partition(".")[0] in hidden else n for n in names
            )
            return sorted(set(found) - {"", "."})

        bases = [
            _dotted(getattr(each, "value", each) if isinstance(each, ast.Subscript) else each)
            for each in getattr(node, "bases", ())
        ]
        text = "" if kind == "variable" else (ast.get_docstring(node, clean=False) or "").strip()
        summary = " ".join(text.partition("\n\n")[0].split()[:_SUMMARY_WORDS])
        self.facts.definitions.append(
            Definition(name, kind, first, last, seen(calls), seen(uses - calls), bases, summary)
        )

    def _member(self, node: ast.AST, around: str) -> bool:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                kind = "function"
            case ast.ClassDef(name):
                kind = "class"
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if not around:
                kind = "variable"
            case _:
                return False
        self.define(node, f"{around}.{name}".lstrip("."), kind)
        return True

    def _import(self, node: ast.Import | ast.ImportFrom, at_import: bool) -> None:
        for each in node.names:
            if isinstance(node, ast.ImportFrom):
                source = "." * node.level + (f"{node.module}." if node.module else "")
                self.facts.imports.append((each.asname or each.name, source + each.name, at_import))
            else:
                self.facts.imports.append((each.asname or each.name, each.name, at_import))


def read(source: bytes) -> Facts:
    reader = _Reader()
    try:
        reader.define(tree_of(source), "", "module")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return Facts([Definition("", "module", 1, 1, [], [], [], "")], [], str(error) or "too deep")
    reader.facts.definitions.sort(key=lambda each: (each.first, bool(each.name)))
    return reader.facts
