"""Makes a program shorter and plainer, for as long as it still does its job."""

import ast
from collections.abc import Callable, Iterator
from typing import Any

from pytest_aqe.generation.running import Program, size

_MOST_TRIES = 250


def replaced(program: Program, place: int, node: Any, text: str) -> Program:
    line = program[place].encode()
    own = (line[: node.col_offset] + text.encode() + line[node.end_col_offset :]).decode()
    return (*program[:place], own, *program[place + 1 :])


def _plainer(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Constant(str() | bytes()):
            value: Any = node.value
            half = len(value) // 2
            yield from map(
                repr, ("a" if isinstance(value, str) else b"a", value[:half], value[half:])
            )
            yield from (
                repr(value[:n] + value[n + 1 :]) for n in range(len(value)) if 3 < len(value) < 25
            )
        case ast.Constant(int(value) | float(value)) if not isinstance(value, bool):
            yield from map(repr, (1, 2, 0, round(value), value // 10))
        case ast.List() | ast.Tuple() | ast.Set() | ast.Dict() | ast.Call():
            for fields in (("elts",), ("keys", "values"), ("keywords",), ("args",)):
                whole = [getattr(node, each, []) for each in fields]
                for place in range(len(whole[0]))[-1 if fields == ("args",) else 0 :]:
                    vars(node).update(
                        (f, own[:place] + own[place + 1 :])
                        for f, own in zip(fields, whole, strict=True)
                    )
                    text = ast.unparse(node)
                    vars(node).update(zip(fields, whole, strict=True))
                    yield text


def _smaller(program: Program) -> Iterator[Program]:
    yield from (program[:place] + program[place + 1 :] for place in range(len(program) - 1))
    for place, line in enumerate(program):
        # These stand for imports, and are known by their exact form.
        fixed: set[ast.AST] = set()
        for node in ast.walk(ast.parse(line)):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "__import__":
                fixed.update(ast.walk(node))
            if node not in fixed:
                yield from (replaced(program, place, node, each) for each in _plainer(node))


def shrunk(program: Program, still_does: Callable[[Program], bool]) -> Program:
    tried = {program}
    while len(tried) < _MOST_TRIES:
        for each in _smaller(program):
            if size(each) < size(program) and each not in tried and len(tried) < _MOST_TRIES:
                tried.add(each)
                if still_does(each):
                    program = each
                    break
        else:
            break
    return program
