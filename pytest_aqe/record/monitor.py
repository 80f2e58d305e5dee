"""Traces with sys.monitoring. A line costs one event for each test that runs it."""

import sys
from collections import defaultdict
from types import CodeType
from typing import Any

from pytest_aqe.record.audit import address
from pytest_aqe.record.branches import arcs_of_jump
from pytest_aqe.record.tracer import IS_FUNCTION, ArcTables, CannotTrace, Masks, Namer

monitoring: Any = getattr(sys, "monitoring")  # noqa: B009 - type checkers for 3.11 lack it
# Ids 0, 1, 2 and 5 are reserved for debuggers, coverage, profilers and optimisers.
# Hypothesis takes 3 when it needs one.
_TOOL_IDS = (4, 3)


class Monitor:
    sees_our_code = False

    def __init__(self, name: Namer, arcs: ArcTables | None) -> None:
        self._name, self._arcs = name, arcs
        # By address, since hashing code is slow and equal code can come from different files.
        self._codes: dict[int, tuple[CodeType, str, int]] = {}
        self._lines: dict[int, int] = defaultdict(int)
        self._jumps: list[tuple[int, int, int]] = []
        self._jump_masks: dict[tuple[int, int, int], int] = {}
        self._tool = -1
        self._events = 0

    def start(self) -> None:
        free = [tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None]
        if not free:
            raise CannotTrace("other tools hold every free sys.monitoring id")
        self._tool = free[0]
        monitoring.use_tool_id(self._tool, "pytest-aqe")
        for event, callback in self._callbacks().items():
            monitoring.register_callback(self._tool, event, callback)
            self._events |= event
        events = monitoring.events
        self._events &= ~(events.PY_START | events.INSTRUCTION)
        monitoring.set_events(self._tool, events.PY_START)

    def _callbacks(self) -> dict[int, Any]:
        disable, lines, add_jump = monitoring.DISABLE, self._lines, self._jumps.append

        def on_start(code: CodeType, offset: int) -> object:
            # Lazily evaluated annotations share their lines with the statements that hold them.
            if (path := self._name(code.co_filename)) and code.co_name != "__annotate__":
                wanted = self._events | events.INSTRUCTION * _starts_on_its_header(code, offset)
                self._codes[address(code)] = code, path, wanted
                monitoring.set_local_events(self._tool, code, wanted)
            return disable

        def on_instruction(code: CodeType, _offset: int) -> object:
            lines[address(code)] |= 1 << code.co_firstlineno
            return disable

        def on_resume(code: CodeType, offset: int) -> object:
            # Python does not report the line on which a generator goes on.
            lines[address(code)] |= 1 << _line_at(code, offset)
            return disable

        def on_line(code: CodeType, line: int) -> object:
            lines[address(code)] |= 1 << line
            return disable

        def on_jump(code: CodeType, source: int, target: int) -> object:
            add_jump((address(code), source, target))
            return disable

        events = monitoring.events
        callbacks: dict[int, Any] = {
            events.PY_START: on_start,
            events.INSTRUCTION: on_instruction,
            events.PY_RESUME: on_resume,
            events.LINE: on_line,
        }
        if self._arcs:
            callbacks |= {events.BRANCH_LEFT: on_jump, events.BRANCH_RIGHT: on_jump}
        return callbacks

    def stop(self) -> None:
        monitoring.set_events(self._tool, 0)
        for code, *_ in self._codes.values():
            monitoring.set_local_events(self._tool, code, 0)
        for event in self._callbacks():
            monitoring.register_callback(self._tool, event, None)
        monitoring.free_tool_id(self._tool)

    def drain(self) -> tuple[Masks, Masks]:
        lines: Masks = {}
        arcs: Masks = {}
        codes, pending, jumps, known = self._codes, self._lines, self._jumps, self._jump_masks
        # One at a time, because other threads go on adding.
        while jumps:
            jump = jumps.pop()
            code, path, _ = codes[jump[0]]
            if (mask := known.get(jump)) is None:
                assert self._arcs
                mask = known[jump] = self._arcs.mask(path, arcs_of_jump(code, *jump[1:]))
            arcs[path] = arcs.get(path, 0) | mask
            pending[jump[0]] |= 0
        switch, tool = monitoring.set_local_events, self._tool
        for _ in range(len(pending)):
            key, mask = pending.popitem()
            code, path, events = codes[key]
            lines[path] = lines.get(path, 0) | mask
            # Off and on again re-arms just this code. restart_events() would re-arm all code
            # for every tool, which is slower and makes coverage.py see branches that never ran.
            switch(tool, code, 0)
            switch(tool, code, events)
        return lines, arcs

    def was_displaced(self) -> bool:
        return bool(monitoring.get_tool(self._tool) != "pytest-aqe")

    def watch_calls(self, codes: list[CodeType]) -> None:
        pass

    def called(self, codes: list[CodeType]) -> list[CodeType]:
        return [code for code in codes if address(code) in self._codes]


def _line_at(code: CodeType, offset: int) -> int:
    return next(line for _, end, line in code.co_lines() if end > offset) or code.co_firstlineno


def _starts_on_its_header(code: CodeType, start: int) -> bool:
    """As a lambda or a one-line def does. From 3.13, only its first call reports that line."""
    return bool(code.co_flags & IS_FUNCTION) and _line_at(code, start + 2) == code.co_firstlineno
