"""Tells on whose behalf a file or a variable is read."""

import sys
from functools import cache
from types import FrameType
from typing import NamedTuple

from pytest_aqe.places import Places

# What these read is pytest's business. Its settings and versions are fingerprinted as a whole.
_RIG = frozenset((
    "_pytest", "pytest", "pluggy", "xdist", "execnet", "coverage", "pytest_cov", "pytest_aqe",
    "pygments", "iniconfig",
))  # fmt: skip


class Caller(NamedTuple):
    package: str
    """The top-level package of the nearest code outside the standard library."""
    via: dict[str, str]
    """The modules of the standard library in between, each with its outermost function."""
    frame: FrameType | None = None

    @property
    def is_rig(self) -> bool:
        return self.package in _RIG


_THE_RIG = Caller("pytest", {})


class Callers:
    def __init__(self, places: Places) -> None:
        self._is_stdlib, self._is_installed = cache(places.is_stdlib), cache(places.is_installed)

    def is_library(self, caller: Caller) -> bool:
        if caller.is_rig or caller.frame is None or "unittest.mock" in caller.via:
            return False
        return "logging.config" in caller.via or self._is_installed(caller.frame.f_code.co_filename)

    def find(self) -> Caller:
        frame: FrameType | None = sys._getframe(1)
        if self._is_surely_rig(frame):
            return _THE_RIG
        via: dict[str, str] = {}
        while frame:
            names = frame.f_globals
            module = names.get("__name__")
            module = module if type(module) is str else ""
            if not module.startswith("pytest_aqe.record"):
                if not self._is_stdlib(frame.f_code.co_filename):
                    return Caller(module.partition(".")[0], via, frame)
                via[module] = frame.f_code.co_name
            elif frame.f_code.co_name in _OUR_OWN_WORK:
                return Caller("pytest_aqe", via)
            frame = frame.f_back
        return Caller("", via)

    def _is_surely_rig(self, frame: FrameType | None) -> bool:
        """It mostly is. This goes by globals, as each look at a frame's code is an audit event."""
        while frame:
            names = frame.f_globals
            module, file = names.get("__name__"), names.get("__file__")
            if type(module) is not str or type(file) is not str:
                return False
            if not (self._is_stdlib(file) or module.startswith("pytest_aqe.record")):
                return module.partition(".")[0] in _RIG
            frame = frame.f_back
        return False


# The recorder's wrappers stand between a caller and what it asked for, but these ask for us.
_OUR_OWN_WORK = frozenset(
    ("flush", "_settle", "finish", "note_folder", "_is_python", "_is_filter", "_holder")
)
