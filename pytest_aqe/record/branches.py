"""Turns a jump between bytecode offsets into steps between lines, as coverage.py counts them."""

from functools import lru_cache
from opcode import opmap, opname
from types import CodeType

from pytest_aqe.evidence import Arc

_CACHE, _EXTENDED_ARG = opmap["CACHE"], opmap["EXTENDED_ARG"]
_FORKS = ("POP_JUMP_IF", "FOR_ITER", "SEND", "RAISE_VARARGS", "RERAISE")


@lru_cache(maxsize=256)
def _line_table(code: CodeType, _identity: int) -> tuple[bytes, list[int | None]]:
    lines: list[int | None] = []
    for start, end, line in code.co_lines():
        lines += [line] * ((end - start) // 2)
    return code.co_code, lines


def arcs_of_jump(code: CodeType, source: int, target: int) -> list[Arc]:
    """Follow the code from the jump's target to the next fork or return.

    A statement can span lines, which cannot be told from here. So every change of line is an
    arc, and those within one statement are dropped when the report is made.
    """
    ops, lines = _line_table(code, id(code))
    line = start = lines[source // 2]
    if line is None or start is None:
        return []
    arcs, offset, argument = [], target, 0
    seen = set()
    while offset < len(ops) and offset not in seen:
        seen.add(offset)
        op, name = ops[offset], opname[ops[offset]]
        here = lines[offset // 2]
        if here is not None and here != line:
            arcs.append((line, here))
            line = here
        argument = argument << 8 | ops[offset + 1]
        offset += 2
        while offset < len(ops) and ops[offset] == _CACHE:
            offset += 2
        if op == _EXTENDED_ARG:
            continue
        if name.startswith("RETURN_") and name != "RETURN_GENERATOR":
            arcs.append((line, -code.co_firstlineno))
            break
        if name.startswith(_FORKS):
            break
        if name.startswith("JUMP_"):
            offset += 2 * argument * (-1 if "BACKWARD" in name else 1)
        argument = 0
    return arcs
