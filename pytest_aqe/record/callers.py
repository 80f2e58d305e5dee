"""Tells on whose behalf a file or a variable is read."""

import sys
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


class Callers:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._is_stdlib: dict[str, bool] = {}

    def find(self) -> Caller:
        frame: FrameType | None = sys._getframe(1)
        via: dict[str, str] = {}
        while frame:
            names = frame.f_globals
            module = names.get("__name__")
            module = module if type(module) is str else ""
            if not module.startswith("pytest_aqe.record"):
                filename = frame.f_code.co_filename
                if (is_stdlib := self._is_stdlib.get(filename)) is None:
                    is_stdlib = self._is_stdlib[filename] = self._places.is_stdlib(filename)
                if not is_stdlib:
                    return Caller(module.partition(".")[0], via, frame)
                via[module] = frame.f_code.co_name
            elif frame.f_code.co_name in _OUR_OWN_WORK:
                return Caller("pytest_aqe", via)
            frame = frame.f_back
        return Caller("", via)


# The recorder's wrappers stand between a caller and what it asked for, but these ask for us.
_OUR_OWN_WORK = frozenset(
    ("flush", "_settle", "finish", "note_folder", "_is_python", "_is_filter", "_holder")
)
