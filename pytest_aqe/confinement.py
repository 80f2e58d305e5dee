"""Keeps code that may misbehave from the user's files. It is no barrier to code that means harm."""

import builtins
import io
import os
import shutil
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each audit event, the places of its paths, each with that of the folder from which it counts.
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.mkdir": ((0, 2),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.utime": ((0, 3),),
    "os.truncate": ((0, None),),
    "shutil.rmtree": ((0, None),),
    "sqlite3.connect": ((0, None),),
}
_REFUSED = frozenset((
    "socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo",
    "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo", "subprocess.Popen",
    "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.forkpty", "webbrowser.open",
    "syslog.syslog", "_posixsubprocess.fork_exec",
))  # fmt: skip
_FOR_US = frozenset(("os.fork", "os.kill", "os.killpg"))
refusals: list[str] = []
"""Code may catch one and go on, and then does not do what it would with no seal."""


def guard_writes(judge: Callable[[str, str], None]) -> None:
    """`judge` is given each event and real path before it is changed, and may raise."""
    realpath, decode = os.path.realpath, os.fsdecode  # tests patch these

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            places: Any = ((0, None),) if args[2] & _WRITES else ()
        elif (places := _CHANGES.get(event)) is None:
            return
        for place, folder in places:
            if not isinstance(path := args[place], int) and path not in (":memory:", ""):
                base = args[folder] if folder else None
                start = f"/dev/fd/{base}" if base is not None and base >= 0 else ""
                judge(event, realpath(os.path.join(start, decode(path))))

    sys.addaudithook(hook)


def divert_writes(is_kept: Callable[[str], bool], folder: str) -> None:
    """Some tests rewrite a file of the project's, and put it back. `open` gives them a copy."""
    copies: dict[str, str] = {}
    usual, realpath = io.open, os.path.realpath

    @wraps(usual)
    def diverted(file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if not isinstance(file, int) and (copies or mode.strip("rbt")):
            path = realpath(os.fsdecode(file))
            if path not in copies and mode.strip("rbt") and is_kept(path) and os.path.isfile(path):
                copy = os.path.join(folder, f"{len(copies)}-{os.path.basename(path)}")
                copies[path] = shutil.copyfile(path, copy)
            file = copies.get(path, file)
        return usual(file, mode, *args, **options)

    builtins.open = io.open = diverted


def seal(folder: str, is_ours: Callable[[], bool]) -> None:
    """Refuses the network, other programs, and writes outside the folder. It cannot be undone."""
    inside = os.path.join(os.path.realpath(folder), "")

    def refuse(why: str) -> None:
        if "__pycache__" not in why:  # an import does the same without it
            refusals.append(why)
        raise PermissionError(why)

    def judge(_event: str, path: str) -> None:
        if not (path + os.sep).startswith(inside) and path != os.devnull:
            refuse(f"aqe: {path} is outside the scratch copy")

    def hook(event: str, args: tuple[Any, ...]) -> None:
        is_spying = event == "open" and str(args[0]).rstrip("'").endswith("/environ")
        if is_spying or event in _REFUSED or (event in _FOR_US and not is_ours()):
            refuse(f"aqe: {event} is refused while tests are generated")

    guard_writes(judge)
    sys.addaudithook(hook)


def limit_memory(more_bytes: int) -> None:
    import resource

    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (used + more_bytes, used + more_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
