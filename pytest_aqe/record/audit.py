"""One audit hook for the process. Python cannot remove a hook, but its listeners come and go."""

import sys
from collections.abc import Callable
from typing import Any

Listener = Callable[[tuple[Any, ...]], None]
_listeners: dict[str, tuple[Listener, ...]] = {}
_installed: list[bool] = []
# As unique as id(), which would call the hook each time.
address = object.__hash__


def _hook(event: str, args: tuple[Any, ...], listeners: Any = _listeners) -> None:
    if event in listeners:
        for listener in listeners[event]:
            listener(args)


def listen(event: str, listener: Listener) -> None:
    if not _installed:
        _installed.append(True)
        sys.addaudithook(_hook)
    _listeners[event] = (*_listeners.get(event, ()), listener)


def forget(event: str, listener: Listener) -> None:
    _listeners[event] = tuple(each for each in _listeners[event] if each != listener)
