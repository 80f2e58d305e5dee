"""The steps from line to line that a trial takes in some files."""

import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

Step = tuple[str, int, int]
"""A real path, and two lines. Entering or leaving a function is line 0, and raising is -1."""


class TooLong(BaseException):
    """Not an Exception, which the code under test might catch."""


class Tracer:
    def __init__(self, paths: Collection[str]) -> None:
        self._real, self._paths = cache(os.path.realpath), frozenset(paths)
        self.steps: set[Step] = set()
        self.left = -1
        """How many more steps it allows. Below 0, any number."""

    def __call__(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        if (path := self._real(frame.f_code.co_filename)) not in self._paths:
            return None
        last = 0

        def inside(frame: FrameType, event: str, _argument: Any) -> Any:
            nonlocal last
            if event == "line":
                self.steps.add((path, last, last := frame.f_lineno))
                self.left -= 1
                if not self.left:
                    self.left = 1
                    raise TooLong
            else:
                self.steps.add((path, last, -(event == "exception")))
            return inside

        return inside


@contextmanager
def tracing(paths: Collection[str]) -> Iterator[set[Step]]:
    tracer = Tracer(paths)
    threading.settrace(tracer)
    sys.settrace(tracer)
    try:
        yield tracer.steps
    finally:
        sys.settrace(None)
        threading.settrace(None)
