"""Traces with coverage.py's C tracer, where sys.monitoring is missing or cannot do the job."""

import sys
import threading
from types import CodeType, FrameType, MemberDescriptorType
from typing import Any

from pytest_aqe.evidence import Arc
from pytest_aqe.record import audit
from pytest_aqe.record.tracer import ArcTables, CannotTrace, Masks, Namer


def _unpack_arc(packed: int, width: int) -> Arc:
    """The tracer keeps two line numbers in one integer, with their signs above them."""
    signs, both = divmod(packed, 1 << 2 * width)
    end, start = divmod(both, 1 << width)
    return -start if signs & 1 else start, -end if signs & 2 else end


class SetTrace:
    sees_our_code = True

    def __init__(self, name: Namer, arcs: ArcTables | None) -> None:
        try:
            from coverage.tracer import CFileDisposition, CTracer
        except ImportError as error:
            raise CannotTrace("coverage.py was installed without its C tracer") from error
        self._classes: Any = CTracer, CFileDisposition
        self._name, self._arcs = name, arcs
        self._seen: dict[str, set[int]] = {}
        self._decisions: dict[str, Any] = {}
        self._masks: dict[tuple[str, frozenset[int]], tuple[int, int]] = {}
        self._tracers: list[Any] = []
        self._main_thread = threading.get_ident()
        self._displaced, self._width = False, 0
        self._watched: dict[int, bool] = {}

    def start(self) -> None:
        if sys.gettrace() is not None:
            raise CannotTrace("a debugger or coverage tool already traces this process")
        self._start_in_thread()
        threading.settrace(self._on_new_thread)
        audit.listen("sys.settrace", self._on_settrace)

    def _start_in_thread(self) -> Any:
        tracer = self._classes[0]()
        # It reads its fields unchecked, so leave none unset, whichever ones this release has.
        for name, field in vars(type(tracer)).items():
            if type(field) is MemberDescriptorType:
                setattr(tracer, name, None)
        tracer.data, tracer.trace_arcs = self._seen, self._arcs is not None
        tracer.should_trace, tracer.should_trace_cache = self._decide, self._decisions
        tracer.file_tracers, tracer.warn = {}, lambda *args, **kwargs: None
        tracer.lock_data = tracer.unlock_data = tuple  # any cheap call will do under the GIL
        self._tracers.append(tracer)
        return tracer.start()

    def _on_new_thread(self, frame: FrameType, event: str, argument: object) -> Any:
        sys.settrace(None)
        return self._start_in_thread()(frame, event, argument)

    def _decide(self, filename: str, _frame: FrameType) -> Any:
        decision = self._classes[1]()
        decision.source_filename = self._name(filename)
        decision.trace = decision.source_filename is not None
        decision.file_tracer, decision.has_dynamic_filename = None, False
        return decision

    def _on_settrace(self, _args: tuple[Any, ...]) -> None:
        # The event comes before the change, so this catches a tracer that is about to leave.
        if threading.get_ident() == self._main_thread and sys.gettrace() is not self._tracers[0]:
            self._displaced = True

    def stop(self) -> None:
        audit.forget("sys.settrace", self._on_settrace)
        threading.settrace(None)
        for tracer in self._tracers:
            tracer.stop()
        if sys.gettrace() is self._tracers[0]:
            sys.settrace(None)

    def drain(self) -> tuple[Masks, Masks]:
        lines: Masks = {}
        arcs: Masks = {}
        for path, live in list(self._seen.items()):
            if live:
                seen = frozenset(live)
                live -= seen  # in place, because running frames hold this very set
                if (masks := self._masks.get((path, seen))) is None:
                    if len(self._masks) > 5000:
                        self._masks.clear()
                    masks = self._masks[path, seen] = self._to_masks(path, seen)
                lines[path], arcs[path] = masks
        return lines, arcs

    def _to_masks(self, path: str, seen: frozenset[int]) -> tuple[int, int]:
        if not self._arcs:
            return sum(1 << line for line in seen if line > 0), 0
        # The width depends on the release. The first arcs, the self-check's, end with a return,
        # whose sign is the highest bit.
        self._width = self._width or (max(seen).bit_length() - 2) // 2
        arcs = [_unpack_arc(each, self._width) for each in seen]
        return sum({1 << line for arc in arcs for line in arc if line > 0}), self._arcs.mask(
            path, arcs
        )

    def was_displaced(self) -> bool:
        if threading.get_ident() == self._main_thread and sys.gettrace() is not self._tracers[0]:
            if sys.gettrace() is None:
                self._tracers[0].start()
                self._displaced = False
            return True
        displaced, self._displaced = self._displaced, False
        return displaced

    def watch_calls(self, codes: list[CodeType]) -> None:
        if codes and sys.getprofile() in (None, self._on_call):
            self._watched |= dict.fromkeys(map(id, codes), False)
            sys.setprofile(self._on_call)

    def _on_call(self, frame: FrameType, event: str, _argument: object) -> None:
        if event == "call" and id(frame.f_code) in self._watched:
            self._watched[id(frame.f_code)] = True

    def called(self, codes: list[CodeType]) -> list[CodeType]:
        called = [code for code in codes if self._watched.pop(id(code), True)]
        if not self._watched and sys.getprofile() == self._on_call:
            sys.setprofile(None)
        return called
