"""In a fork: notes where the project's code does input or output, and can make one place fail."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from pytest_aqe.checks.chaos.faults import Call, error_of, intercepted
from pytest_aqe.mutation.tracing import tracing


class WaitsForEver(BaseException):
    """In place of really waiting."""


@contextmanager
def watch(paths: list[str], place: list[Any] | None, fault: str) -> Iterator[dict[str, Any]]:
    """A place is a path, a line, and socket or file."""
    own, real = frozenset(paths), cache(os.path.realpath)
    notes: dict[str, Any] = {"places": set(), "waits": False}

    def before(call: Call) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and real(frame.f_code.co_filename) not in own:
            if frame.f_code.co_name == "<module>":  # a library's import
                return
            frame = frame.f_back
        if not frame:
            return
        notes["places"].add(here := (real(frame.f_code.co_filename), frame.f_lineno, call.on))
        if place and here == tuple(place):
            if fault != "timeout":
                raise error_of(fault)
            if call.name.startswith(("recv", "read")):  # the peer has fallen silent
                notes["waits"] = call.can_wait_for_ever
                raise WaitsForEver if call.can_wait_for_ever else error_of(fault)

    with intercepted(before), tracing(own) as notes["steps"]:
        yield notes
