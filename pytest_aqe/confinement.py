"""Keeps code that may misbehave from the user's files. It is no barrier to code that means harm."""

import os
import sys
from collections.abc import Callable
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


def limit_memory(more_bytes: int) -> None:
    import resource

    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (used + more_bytes, used + more_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
