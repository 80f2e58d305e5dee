"""Keeps the garbage collector from walking what cannot be the tests' garbage."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """We make many objects and little garbage, and each collection walks the user's whole heap."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def set_aside() -> Callable[[], None]:
    """Exempt all that exists, which before any conftest is pytest, its plugins and us.

    Returns what undoes that, so that all is finalised as usual when the process ends.
    """
    gc.freeze()
    return gc.unfreeze
