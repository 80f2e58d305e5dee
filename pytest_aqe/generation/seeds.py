"""Values worth trying, from the code itself, its docstrings and the tests that exist."""

import ast
import doctest
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pytest_aqe.source.parse import tree_of

_LONGEST, _MOST = 200, 2000


class Seeds(NamedTuple):
    values: list[str]
    """As source."""
    calls: dict[str, list[str]]
    """By the name that was called: its arguments, where all are plain values."""


def parse(source: bytes | str) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError):
        return tree_of(source)
    return ast.Module([], [])


def is_literal(node: ast.AST) -> bool:
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return len(repr(ast.literal_eval(node))) <= _LONGEST
    return False


def _with_examples(tree: ast.Module) -> Iterator[ast.AST]:
    waiting: list[ast.AST] = [tree]
    for node in waiting:
        if isinstance(node, ast.Expr) and isinstance(
            text := getattr(node.value, "value", None), str
        ):
            with suppress(ValueError):
                waiting += (
                    parse(each.source) for each in doctest.DocTestParser().get_examples(text)
                )
        elif not isinstance(node, ast.Raise):  # what a message says is no input
            yield node
            waiting += ast.iter_child_nodes(node)


def gather(sources: Iterable[bytes]) -> Seeds:
    values, calls = dict[str, None](), dict[str, list[str]]()
    for node in (each for source in sources for each in _with_examples(parse(source))):
        if isinstance(node, ast.Constant | ast.List | ast.Tuple | ast.Dict) and is_literal(node):
            if len(values) < _MOST and "..." not in (own := ast.unparse(node)):
                values[own] = None
        elif isinstance(node, ast.Call) and all(
            map(is_literal, (*node.args, *(k.value for k in node.keywords)))
        ):
            name = getattr(node.func, "attr", getattr(node.func, "id", ""))
            arguments = ", ".join(map(ast.unparse, (*node.args, *node.keywords)))
            if arguments not in (known := calls.setdefault(name, [])) and len(known) < _LONGEST:
                known.append(arguments)
    return Seeds(list(values), calls)
