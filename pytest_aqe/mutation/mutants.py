"""The small faults that can be put into a file."""

import ast
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from importlib.util import decode_source
from itertools import accumulate
from typing import Any, NamedTuple

from pytest_aqe import fingerprints
from pytest_aqe.source.parse import tree_of

_SWAPS = {
    "==": ["!="], "!=": ["=="], "<": ["<=", ">="], "<=": ["<", ">"], ">": [">=", "<="],
    ">=": [">", "<"], "is": ["is not"], "is not": ["is"], "in": ["not in"], "not in": ["in"],
    "and": ["or"], "or": ["and"], "+": ["-"], "-": ["+"], "*": ["/"], "/": ["*"], "//": ["/"],
    "%": ["//"], "**": ["*"], "<<": [">>"], ">>": ["<<"], "&": ["|"], "|": ["&"], "^": ["&"],
    "+=": ["-=", "="], "-=": ["+="], "*=": ["/="], "/=": ["*="], "//=": ["*="], "|=": ["&="],
    "&=": ["|="], "<<=": [">>="], ">>=": ["<<="],
}  # fmt: skip
_OPERATOR = re.compile(rb"#[^\n]*|(is\s+not|not\s+in|[a-z]+|[-+*/%<>=!&|^@]+)")
# Few would want a test for what these are told.
_UNWATCHED = re.compile(
    r"(.*\.)?(_?log(ger|ging)?\.\w+|warn|TypeVar|ParamSpec|NewType|getLogger)$", re.IGNORECASE
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NOT_CODE = frozenset(("annotation", "returns", "type_params", "pattern", "msg"))
Edit = tuple[int, int, str, str]
"""From and to which byte, the new text, and the kind."""


class Home(NamedTuple):
    """The outermost function whose body holds a mutant."""

    classes: tuple[str, ...]
    name: str
    first: int
    last: int


class Mutant(NamedTuple):
    path: str
    line: int
    last: int
    start: int
    end: int
    text: str
    kind: str
    statement: tuple[int, int]
    """The lines that run if it does."""
    home: Home | None
    """None if it runs when its module is imported."""
    function: str
    key: str
    """The same while its function is, wherever that moves."""

    def applied(self, source: bytes) -> bytes:
        """Each line keeps its number."""
        breaks = source.count(b"\n", self.start, self.end) - self.text.count("\n")
        text = self.text
        if breaks > 0:
            text = (
                text + " \\\n" * breaks
                if self.kind == "operator"
                else "(" + text + "\n" * breaks + ")"
            )
        return source[: self.start] + text.encode() + source[self.end :]

    def planted(self, source: bytes, paths: list[str]) -> dict[str, Any]:
        """As a worker takes it."""
        return {"paths": paths, "source": self.applied(source).decode(), "home": self.home}

    def diff(self, source: bytes) -> str:
        first = source.rfind(b"\n", 0, self.start) + 1
        last = (source + b"\n").index(b"\n", self.end)
        new = source[first : self.start] + self.text.encode() + source[self.end : last]
        indent = len(source[first:last]) - len(source[first:last].lstrip())
        sides = ("-", source[first:last]), ("+", new)
        return "\n".join(
            f"{sign} {row.removeprefix(source[first : first + indent]).decode()}"
            for sign, text in sides
            for row in text.split(b"\n")[:3]
        )


def plain(content: bytes) -> bytes:
    """UTF-8 with LF, in which the syntax tree counts its columns."""
    return decode_source(content).encode()


class Source:
    def __init__(self, path: str, content: bytes) -> None:
        self.path, self.text = path, plain(content)
        self._lines = self.text.split(b"\n")
        self._starts = [0, 0, *accumulate(len(each) + 1 for each in self._lines)]

    @cached_property
    def mutants(self) -> list[Mutant]:
        tree = tree_of(self.text.decode())
        self._seen = Counter[str]()
        self._hashes: dict[tuple[int, int], str] = {}
        return sorted(self._walk(tree, None, (), None, ""), key=lambda each: each.start)

    def _walk(
        self, node: Any, statement: Any, classes: tuple[str, ...], home: Home | None, function: str
    ) -> Iterator[Mutant]:
        statement = node if isinstance(node, ast.stmt) else statement
        if _is_left_alone(node):
            return
        for edit in self._edits(node, statement):
            yield from self._mutant(edit, statement, home, function)
        for field, value in ast.iter_fields(node):
            inner = classes, home, function
            if field == "body" and isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                name = f"{function}.{node.name}".lstrip(".")
                if isinstance(node, ast.ClassDef):
                    inner = (*classes, node.name), home, name
                else:
                    first = min(each.lineno for each in (node, *node.decorator_list))
                    inner = classes, home or Home(classes, name, first, node.end_lineno or 0), name
            children = value if isinstance(value, list) else [value]
            if isinstance(node, ast.Call) and field == "args" and _name(node.func).endswith("cast"):
                children = children[1:]
            for child in children if field not in _NOT_CODE else ():
                if isinstance(child, ast.AST):
                    yield from self._walk(child, statement, *inner)

    def _span(self, node: Any) -> tuple[int, int]:
        starts = self._starts
        return starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset

    def _swaps(self, left: ast.AST, right: ast.AST) -> Iterator[Edit]:
        for found in _OPERATOR.finditer(self.text, self._span(left)[1], self._span(right)[0]):
            for new in _SWAPS.get(b" ".join((found[1] or b"").split()).decode(), ()):
                yield (
                    *found.span(),
                    f" {new} "
                    if new.isalpha() and not self.text[found.end() : found.end() + 1].isspace()
                    else new,
                    "operator",
                )

    def _edits(self, node: Any, statement: Any) -> Iterator[Edit]:
        match node:
            case ast.Compare(left, _, rights) | ast.BoolOp(_, [left, *rights]):
                for pair in zip((left, *rights), rights, strict=False):
                    yield from self._swaps(*pair)
            case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
                yield from self._swaps(left, right)
            case ast.UnaryOp(ast.Not() | ast.USub() | ast.Invert()):
                start, end = self._span(node)
                operator = re.match(rb"not *|.", self.text[start:end])
                yield start, start + len(operator[0] if operator else b""), "", "operator"
            case ast.Constant(bool(value)):
                yield *self._span(node), str(not value), "constant"
            case ast.Constant(int(value) | float(value)) if abs(value) < 2**53:
                yield *self._span(node), repr(value + 1), "constant"
            case ast.Constant(str(value) | bytes(value)) if not isinstance(statement, ast.Raise):
                other = ("" if value else "X") if isinstance(value, str) else b"" if value else b"X"
                yield *self._span(node), repr(other), "constant"
            case ast.Return(value) | ast.Assign(_, value) | ast.AnnAssign(value=value) if (
                _is_computed(value)
            ):
                yield *self._span(value), "None", "value"
            case ast.Expr(ast.Call() | ast.Await() as value) if _is_computed(value):
                yield *self._span(value), "None", "call"
            case ast.If(test) | ast.While(test) | ast.IfExp(test) if isinstance(
                test, ast.Name | ast.Attribute | ast.Call | ast.Subscript
            ):
                start, _ = self._span(test)
                yield start, start, "not ", "operator"
            case ast.Break() | ast.Continue():
                yield (
                    *self._span(node),
                    "continue" if isinstance(node, ast.Break) else "break",
                    "loop",
                )

    def _mutant(
        self, edit: Edit, statement: Any, home: Home | None, function: str
    ) -> Iterator[Mutant]:
        line, last = (bisect(self._starts, each) - 1 for each in edit[:2])
        if b"no mutate" in self._lines[line - 1]:
            return
        body = getattr(statement, "body", None) or getattr(statement, "cases", None)
        end = max(last, statement.lineno) if body else statement.end_lineno
        lines = min(line, statement.lineno), end
        around = (home.first, home.last) if home else lines
        if around not in self._hashes:
            self._hashes[around] = fingerprints.of_bytes(
                b"\n".join(self._lines[around[0] - 1 : around[1]])
            )
        self._seen[name := f"{function} {self._hashes[around]}"] += 1
        key = fingerprints.of_text(f"{name} {self._seen[name]} {edit[2]}")
        yield Mutant(self.path, line, last, *edit, lines, home, function, key)


def _name(node: ast.AST) -> str:
    return (
        f"{_name(node.value)}.{node.attr}"
        if isinstance(node, ast.Attribute)
        else getattr(node, "id", "")
    )


def _is_computed(value: ast.AST | None) -> bool:
    """Without its yield, a generator would be another kind of function."""
    if value is None or isinstance(value, ast.Constant) or _is_left_alone(value):
        return False
    return not any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(value))


def _is_left_alone(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.JoinedStr() | ast.Assert():
            return True
        case ast.Call(function):
            return bool(_UNWATCHED.match(_name(function)))
        case ast.If(test) | ast.Assign([test]):
            return _name(test).endswith(("TYPE_CHECKING", "__all__", "__version__", "__slots__"))
        case ast.AnnAssign(annotation=kind):
            return _name(kind).endswith("TypeAlias")
        case ast.FunctionDef(decorator_list=decorators):
            return any(_name(each).endswith("overload") for each in decorators)
    return type(node).__name__ in ("TypeAlias", "TemplateStr")
