"""The one interface to the two ways of seeing which lines run."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Protocol

from pytest_aqe.evidence import Arc

Masks = dict[str, int]
Namer = Callable[[str], str | None]

# Before 3.14, switching off one way out of a branch switches off the other too.
MONITORS_BRANCHES = sys.version_info >= (3, 14)
IS_FUNCTION = 0x1  # CO_OPTIMIZED, which module and class bodies lack
_PROBE = "def helper(x):\n    if x:\n        return 1\n    return 2\ndef short(): return 3\n"
PROBE_FILE = "<aqe self-check>"


class CannotTrace(Exception):
    """The message says why, in words for the user."""


class ArcTables:
    """Numbers the arcs of each file, so that a set of them is one integer."""

    def __init__(self) -> None:
        self.tables: dict[str, dict[Arc, int]] = defaultdict(dict)

    def mask(self, path: str, arcs: Iterable[Arc]) -> int:
        table, mask = self.tables[path], 0
        for arc in arcs:
            mask |= 1 << table.setdefault(arc, len(table))
        return mask


class Tracer(Protocol):
    sees_our_code: bool
    """Whether it slows down code that it does not record."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def drain(self) -> tuple[Masks, Masks]:
        """The lines and arcs of each file that ran, in any thread, since the last call."""

    def was_displaced(self) -> bool:
        """Whether another tracer has hidden lines from us since the last call."""

    def watch_calls(self, codes: list[CodeType]) -> None:
        """Prepare `called` for functions that share their only line with their `def`."""

    def called(self, codes: list[CodeType]) -> list[CodeType]: ...


def start_tracer(name: Namer, arcs: ArcTables | None) -> Tracer:
    """`name` gives the name of a file to trace, or None. Arcs are traced only if given tables."""

    def name_or_probe(filename: str) -> str | None:
        return filename if filename == PROBE_FILE else name(filename)

    tracer: Tracer
    if sys.version_info >= (3, 12) and (arcs is None or MONITORS_BRANCHES):
        from pytest_aqe.record.monitor import Monitor

        tracer = Monitor(name_or_probe, arcs)
    else:
        from pytest_aqe.record.settrace import SetTrace

        tracer = SetTrace(name_or_probe, arcs)
    tracer.start()
    if not _credits_every_caller(tracer, arcs):
        tracer.stop()
        raise CannotTrace("line tracing failed its self-check on this Python")
    return tracer


def _credits_every_caller(tracer: Tracer, arcs: ArcTables | None) -> bool:
    """Both tracers lean on details that could change, so try them before trusting them."""
    namespace: dict[str, Callable[..., int]] = {}
    exec(compile(_PROBE, PROBE_FILE, "exec"), namespace)
    tracer.drain()
    for argument, line in ((1, 3), (1, 3), (0, 4)):
        namespace["helper"](argument)
        lines, taken = tracer.drain()
        if lines.get(PROBE_FILE, 0) & ~0b10 != 1 << 2 | 1 << line:
            return False
        if arcs and not taken.get(PROBE_FILE, 0) & arcs.mask(PROBE_FILE, [(2, line)]):
            return False
        namespace["short"]()
        if tracer.drain()[0].get(PROBE_FILE) != 1 << 5:
            return False
    return True
