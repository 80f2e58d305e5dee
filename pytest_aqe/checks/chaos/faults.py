"""Puts faults into this process's own sockets and files, by patching Python's functions."""

import builtins
import errno
import io
import os
import random
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any, NamedTuple
from unittest.mock import patch
from weakref import WeakSet

_ERRORS = {"timeout": errno.ETIMEDOUT, "reset": errno.ECONNRESET, "io-error": errno.EIO}
_SOCKET_CALLS = ("connect", "send", "sendall", "sendto", "recv", "recv_into", "recvfrom")
_NOT_THE_TESTS = (
    "_pytest.",
    "pytest_aqe.plugin",
    "pytest_aqe.record",
    "coverage.",
    "linecache",
    "tokenize",
    "importlib",
)


class Call(NamedTuple):
    on: str
    """Is socket or file."""
    name: str
    target: str
    """A path, or a host and a port."""
    can_wait_for_ever: bool = False


def error_of(fault: str) -> OSError:
    return OSError(_ERRORS[fault], f"{os.strerror(_ERRORS[fault])} (injected)")


@contextmanager
def intercepted(before: Callable[[Call], None]) -> Iterator[None]:
    """`before` may raise. A server's side of a connection is left alone, as is pytest."""
    accepted, is_on = WeakSet[Any](), True

    def wrapped(real: Any, describe: Callable[..., Call | None]) -> Any:
        @wraps(real)
        def call(*args: Any, **options: Any) -> Any:
            # A module that was imported meanwhile may have kept this function.
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if (
                is_on
                and not caller.startswith(_NOT_THE_TESTS)
                and (own := describe(*args, **options))
            ):
                before(own)
            return real(*args, **options)

        return call

    def of_file(file: Any, *_: Any, **__: Any) -> Call | None:
        return None if isinstance(file, int) else Call("file", "open", os.fsdecode(file))

    def of_socket(name: str) -> Callable[..., Call | None]:
        def describe(own: socket.socket, *args: Any, **_: Any) -> Call | None:
            with suppress(OSError):
                if own not in accepted and own.family in (socket.AF_INET, socket.AF_INET6):
                    peer = args[-1] if name in ("connect", "sendto") else own.getpeername()
                    return Call("socket", name, f"{peer[0]}:{peer[1]}", own.gettimeout() is None)
            return None

        return describe

    def accept(own: socket.socket, real: Any = socket.socket.accept) -> Any:
        accepted.add((found := real(own))[0])
        return found

    with ExitStack() as stack:
        for module in (builtins, io):
            stack.enter_context(patch.object(module, "open", wrapped(module.open, of_file)))
        stack.enter_context(patch.object(socket.socket, "accept", accept))
        for kind, names in ((socket.socket, _SOCKET_CALLS), (ssl.SSLSocket, ("read", "send"))):
            for name in names:
                stack.enter_context(
                    patch.object(kind, name, wrapped(getattr(kind, name), of_socket(name)))
                )
        try:
            yield
        finally:
            is_on = False


class Chaos:
    def __init__(self) -> None:
        self._stack = ExitStack()

    def inject(
        self,
        fault: str,
        *,
        on: str = "",
        match: str = "",
        chance: float = 1.0,
        times: int | None = None,
        seconds: float = 0.1,
        seed: int = 0,
    ) -> "Injection":
        """It holds until the end of its `with` block, or else of the test."""
        if (
            fault not in ("latency", *_ERRORS)
            or on not in ("", "socket", "file")
            or not 0 <= chance <= 1
        ):
            raise ValueError(
                f"the fault must be latency, {', '.join(_ERRORS)}, on socket or file, with a"
                " chance from 0 to 1"
            )
        on, draw = on or ("file" if fault == "io-error" else "socket"), random.Random(seed).random
        injection = Injection()

        def before(call: Call) -> None:
            has_room = times is None or len(injection.hits) < times
            if call.on == on and match in call.target and has_room and draw() < chance:
                injection.hits.append(call)
                if fault != "latency":
                    raise error_of(fault)
                time.sleep(seconds)

        injection.enter_context(intercepted(before))
        return self._stack.enter_context(injection)

    def undo(self) -> None:
        self._stack.close()


class Injection(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.hits: list[Call] = []
        """The calls that were given the fault."""
