"""Replaces attributes of other modules for as long as we record."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pytest_aqe.record import audit

F = TypeVar("F", bound=Callable[..., Any])


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], None]] = []

    def set(self, owner: Any, name: str, value: object) -> None:
        own = vars(owner).get(name)

        def undo() -> None:
            if vars(owner).get(name) is not value:
                return  # someone else's patch lies on top
            if own is None:
                delattr(owner, name)
            else:
                setattr(owner, name, own)

        setattr(owner, name, value)
        self._undo.append(undo)

    def listen(self, listeners: dict[str, audit.Listener]) -> None:
        for event, listener in listeners.items():
            audit.listen(event, listener)
            self._undo.append(partial(audit.forget, event, listener))

    def on_undo(self, action: Callable[[], None]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


def as_import_machinery(function: F) -> F:
    """Make warnings and tracebacks pass over its frame, as they do over importlib's own."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function
