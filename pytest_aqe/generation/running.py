"""Runs a few lines against the module under test, and writes down what they did as a test."""

import ast
import dis
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

from pytest_aqe import confinement
from pytest_aqe.generation.writing import KNOWN, Writer
from pytest_aqe.mutation.tracing import TooLong, Tracer

_STEPS, _SECONDS = 5000, 0.15
_RAISE = dis.opmap["RAISE_VARARGS"]
Program = tuple[str, ...]
"""Statements, and then the expression in question."""


class Seen(NamedTuple):
    body: tuple[str, ...]
    """Of the test. Empty if there is nothing to say, or the lines failed by accident."""
    steps: frozenset[tuple[int, int]]
    is_too_long: bool
    kind: type
    """Of the result."""


def _too_long(*_: Any) -> None:
    raise TooLong


class Stage:
    def __init__(self, module: ModuleType, alias: str) -> None:
        self.path, self.alias = os.path.realpath(module.__file__ or ""), alias
        self._names: dict[str, Any] = {alias: module}
        for each in KNOWN.values():
            exec(each, self._names)
        self.writer, self._tracer = Writer(self._names, alias), Tracer([self.path])
        self._kind: type = object
        self._root = os.getcwd() + os.sep
        signal.signal(signal.SIGALRM, _too_long)

    def run(self, program: Program) -> Seen:
        tracer, body, is_too_long = self._tracer, list[str](), False
        tracer.steps, tracer.left, self._kind = set(), _STEPS, object
        confinement.refusals.clear()
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, _SECONDS, _SECONDS)
                sys.settrace(tracer)
                body = self._perform(program)
            finally:
                sys.settrace(None)
                signal.setitimer(signal.ITIMER_REAL, 0)
        except (TooLong, MemoryError):
            is_too_long = True
        except BaseException:  # the code may exit, too
            body = []
        return Seen(
            () if confinement.refusals else tuple(body),
            frozenset(each[1:] for each in tracer.steps if each[2] >= 0),
            is_too_long,
            self._kind,
        )

    def _perform(self, program: Program) -> list[str]:
        names, (*before, last) = dict(self._names), program
        exec("\n".join(before), names)
        is_statement = not _is_expression(last)
        try:
            exec(last if is_statement else f"result = {last}", names)
            self._kind = type(result := names.get("result"))
            said = self.writer.assertions("result", result) if not is_statement else []
        except (Exception, SystemExit) as error:
            if not self._is_meant(error) or not (name := self.writer.name_of(type(error))):
                return []
            raising = f"list({last})" if "result" in names else last
            return [*before, f"with pytest.raises({name}):", f"    {raising}"]
        after = [
            line
            for name in ("subject", "given")
            if name in names and names[name] is not result
            for line in self.writer.assertions(name, names[name])
        ]
        if result is None and (after or is_statement):
            return [*before, last, *after] * bool(after)
        if len(said) == 1 and said[0].count("result") == 1 and not after:
            return [*before, said[0].replace("result", last)]
        return [*before, f"result = {last}", *said, *after] * bool(said or after)

    def _is_meant(self, error: BaseException) -> bool:
        """The project's own `raise`. Any other error only shows that the input was nonsense."""
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if not trace or isinstance(error, RecursionError | PermissionError | Warning):
            return False
        code = trace.tb_frame.f_code
        is_lookup = isinstance(error, KeyError | IndexError) and code.co_name in (
            "__getitem__",
            "__delitem__",
            "pop",
        )
        return code.co_filename.startswith(self._root) and (
            code.co_code[trace.tb_lasti] == _RAISE or is_lookup
        )


def _is_expression(line: str) -> bool:
    return not line.startswith(("del ", "subject[")) or isinstance(
        ast.parse(line).body[0], ast.Expr
    )


def size(lines: Sequence[str]) -> int:
    return sum(map(len, lines))
