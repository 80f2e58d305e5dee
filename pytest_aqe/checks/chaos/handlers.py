"""The places in a file that do input or output, and those that catch its errors."""

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pytest_aqe import bits

_OPENING = frozenset(
    ("open", "read_text", "read_bytes", "write_text", "write_bytes", "urlopen", "copyfile")
)


class Handler(NamedTuple):
    line: int
    body: int
    """The first line of its body. For `suppress`, 0."""
    is_silent: bool
    """It only goes on, or gives a fixed value."""


def opening_lines(tree: ast.AST) -> int:
    calls = (each for each in ast.walk(tree) if isinstance(each, ast.Call))
    return bits.pack(
        e.lineno for e in calls if getattr(e.func, "attr", getattr(e.func, "id", "")) in _OPENING
    )


def _is_silent(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return | ast.Assign | ast.Expr):
        parts = ast.walk(statement.value) if statement.value else ()
        return not any(isinstance(each, ast.Call | ast.Name) for each in parts)
    return isinstance(statement, ast.Pass | ast.Break)


def entered(tree: ast.AST, lines: Collection[int], raising: Collection[int]) -> Iterator[Handler]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler) and node.body[0].lineno in lines:
            yield Handler(node.lineno, node.body[0].lineno, all(map(_is_silent, node.body)))
        elif isinstance(node, ast.With) and any(
            node.lineno < n <= (node.end_lineno or 0) for n in raising
        ):
            calls = (ast.unparse(each.context_expr) for each in node.items)
            if any(
                "suppress(" in e and any(n in e for n in ("OSError", "IOError", "Exception"))
                for e in calls
            ):
                yield Handler(node.lineno, 0, True)
