"""Sees a test reach outside its process: child processes and sockets."""

import json
import os
import re
import sys
from collections.abc import Callable
from shutil import which
from typing import Any

from pytest_aqe.evidence import SERVICE, WORKING_FOLDER, Kind
from pytest_aqe.record import audit
from pytest_aqe.record.callers import Callers
from pytest_aqe.record.patches import Patches
from pytest_aqe.record.trace import Trace
from pytest_aqe.record.tracer import ArcTables

# The standard library runs programs such as uname and ldconfig to describe the machine.
_DESCRIBES_THE_MACHINE = ("platform", "ctypes.util", "uuid", "_osx_support")
# These read nothing but their input stream and the files that their arguments name.
_FILTERS = frozenset((
    "cat", "echo", "false", "head", "less", "more", "printf", "sleep", "tail", "tr", "true",
    "uname", "uniq", "wc",
))  # fmt: skip
_LOOPBACK = re.compile(
    r"|::1?|0\.0\.0\.0|(::ffff:)?127(\.\d+){1,3}|(.*\.)?localhost(\.|\.localdomain)?", re.IGNORECASE
)
LOST_CHILD = (Kind.UNSEEN, "a Python child process that left no record")


class OutsideWatch:
    """Each Python child leaves a file in `folder`: empty from its start, and whole at its end."""

    def __init__(
        self,
        folder: str,
        read: Callable[[str], None],
        callers: Callers,
        current: Callable[[], Trace],
        patches: Patches,
    ) -> None:
        self.folder, self._callers, self._current = folder, callers, current
        self._read, self._patches = read, patches
        self._listdir, self._stat = os.listdir, os.stat
        self._known: set[str] = set()
        self._alive: set[str] = set()
        self._expected = False
        self._only = ""

    def start(self) -> None:
        listeners: dict[str, audit.Listener] = {
            "subprocess.Popen": self._on_program,
            "os.posix_spawn": self._on_spawn,
            "os.exec": self._on_program,
            "os.spawn": lambda args: self._on_program(args[1:]),
            "os.system": lambda args: self._on_program(("sh",)),
            "os.startfile": self._on_program,
            "os.fork": self._on_fork,
            "os.forkpty": self._on_fork,
            "socket.connect": self._on_connect,
            "socket.sendto": self._on_connect,
            "socket.getaddrinfo": lambda args: self._on_host(args[0]),
        }
        self._patches.listen(listeners)

    def begin_as_child(self, own_record: str) -> None:
        """A child answers only for its own children."""
        self._known, self._alive, self._expected = {own_record}, set(), False
        self._only = f"{os.getpid()}-"
        self._current().spawned = 0

    def _on_spawn(self, args: tuple[Any, ...]) -> None:
        if "subprocess" not in self._callers.find().via:  # which has raised its own event
            self._on_program(args)

    def _on_program(self, args: tuple[Any, ...]) -> None:
        caller = self._callers.find()
        # pytester starts programs for a test, so pytest itself is not excused here.
        if caller.is_rig and caller.package != "_pytest":
            return
        if any(module in caller.via for module in _DESCRIBES_THE_MACHINE):
            return
        program = os.fsdecode(args[0]) if args[0] is not None else str(args[1]).split()[0]
        trace = self._current()
        trace.inputs.add(WORKING_FOLDER)
        if _is_python(program):
            self._on_fork(args)
        elif len(args) > 1 and _is_filter(program):
            folder = args[2] if len(args) == 4 and args[2] else ""
            for argument in map(os.fsdecode, args[1][1:]):
                self._read(os.path.join(os.fsdecode(folder), argument))
        else:
            trace.inputs.add((Kind.UNSEEN, f"the program {os.path.basename(program)}"))

    def _on_fork(self, _args: tuple[Any, ...]) -> None:
        self._expected = True
        self._current().spawned += 1

    def _on_connect(self, args: tuple[Any, ...]) -> None:
        address = args[1]
        if not self._callers.find().is_rig:
            self._current().inputs.add(SERVICE)
            self._on_host(address[0] if isinstance(address, tuple) else None)

    def _on_host(self, host: object) -> None:
        name = os.fsdecode(host) if isinstance(host, str | bytes) else ""
        if not _LOOPBACK.fullmatch(name):
            self._current().inputs.add((Kind.UNSEEN, f"the host {name}"))

    def credit(self, trace: Trace) -> None:
        """Give the trace each child that was alive during it."""
        # multiprocessing starts children with no audit event.
        if not self._expected and "multiprocessing.util" not in sys.modules:
            return
        try:
            new = {n for n in self._listdir(self.folder) if n.startswith(self._only)} - self._known
        except OSError:
            new = set()
        self._known |= new
        self._alive |= new
        if self._alive:
            trace.children |= self._alive
        own = f"{os.getpid()}-"
        trace.spawned -= sum(name.startswith(own) for name in new)
        trace.spawned = max(trace.spawned, 0)
        self._alive = {n for n in self._alive if not self._stat(f"{self.folder}/{n}").st_size}

    def merge(self, parent: Trace, trace: Trace, arcs: ArcTables) -> None:
        """Add to `trace` what the parent's children recorded. Call it once they have ended."""
        if parent.spawned:
            trace.inputs.add(LOST_CHILD)
        for name in parent.children:
            try:
                with open(f"{self.folder}/{name}", encoding="utf-8") as file:
                    record = json.load(file)
            except (OSError, ValueError):
                trace.inputs.add(LOST_CHILD)
                continue
            trace.add_lines(
                {path: int(mask, 16) for path, mask in record["lines"].items()},
                {path: arcs.mask(path, map(tuple, each)) for path, each in record["arcs"].items()},
            )
            trace.inputs.update(map(tuple, record["inputs"]))


def _is_python(program: str) -> bool:
    if os.path.basename(program).lower().startswith("python"):
        return True
    try:
        with open(which(program) or program, "rb") as file:
            first = file.readline(500)
    except (OSError, ValueError):
        return False
    return first.startswith(b"#!") and b"python" in first


def _is_filter(program: str) -> bool:
    """The system's own, not a script of the same name."""
    is_named = os.path.basename(program) in _FILTERS
    return is_named and (which(program) or "").startswith(("/usr/", "/bin/", "/nix/"))
