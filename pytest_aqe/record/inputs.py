"""Sees the files, folders and environment variables that code reads and writes."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from threading import get_ident
from types import BuiltinFunctionType, FrameType
from typing import Any

from pytest_aqe import fingerprints
from pytest_aqe.evidence import SERVICE, UNKNOWN, WORKING_FOLDER, Effect, Input, Kind, Write
from pytest_aqe.places import SCRATCH, Places
from pytest_aqe.record import audit
from pytest_aqe.record.callers import Caller, Callers
from pytest_aqe.record.patches import Patches
from pytest_aqe.record.trace import Trace

_WRITES = os.O_WRONLY | os.O_RDWR
_REPLACES = os.O_TRUNC | os.O_EXCL
_PREDICATES = ("exists", "lexists", "isfile", "isdir", "islink")
# What these ask of a path is at most whether it is there.
_ASKS_FOR_EXISTENCE = frozenset((
    *_PREDICATES, "is_file", "is_dir", "is_symlink", "realpath", "resolve", "which", "makedirs",
    "mkdir", "glob", "rglob", "iglob", "_iglob", "walk", "samefile", "ismount",
))  # fmt: skip
_IMPORTERS = ("importlib._bootstrap_external", "_frozen_importlib_external", "zipimport")
_PROXIES = [
    form(f"{scheme}_proxy")
    for scheme in ("http", "https", "ftp", "all", "no")
    for form in (str.lower, str.upper)
]
_TEXTS, _PATHS = (str, bytes), (str, bytes, os.PathLike)  # a union would be built on each call
_OF_TESTS = re.compile(r"(?<![a-z])test", re.IGNORECASE)
_SOURCE_READERS = ("getsource", "getsourcelines", "findsource", "getcomments")


class _Probe:
    """Stands in for a function of the os module. Like a builtin, it never binds as a method."""

    def __init__(self, function: Callable[..., Any], note: Callable[[Any], None]) -> None:
        self._function, self._tell = function, note
        update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if kwargs.get("dir_fd") is None:
            self._tell(args[0] if args else kwargs.get("path"))
        return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_Os(), self._function.__name__)


class _Os:
    def __reduce__(self) -> tuple[Any, ...]:
        return __import__, ("os",)


class InputWatch:
    def __init__(
        self, places: Places, callers: Callers, current: Callable[[], Trace], patches: Patches
    ) -> None:
        self._places, self._callers, self._current = places, callers, current
        self._patches = patches
        self._getcwd, self._path = os.getcwd, _RealPaths()
        self._names: dict[str, tuple[str, str | None]] = {}
        self._busy: set[int] = set()
        self._scratch_writers: dict[str, Trace] = {}
        self.first_seen: dict[Input, str] = {}
        """Fingerprints from when a folder or path was first looked at, to compare at the end."""

    def start(self) -> None:
        listeners: dict[str, audit.Listener] = {
            "open": self._on_open,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "os.remove": self._on_removal,
            "os.rename": self._on_rename,
            "os.mkdir": self._on_removal,
            "os.rmdir": self._on_removal,
            "os.utime": self._on_touch,
            "os.chmod": self._on_touch,
            "ctypes.dlopen": self._on_library,
            "sqlite3.connect": self._on_database,
        }
        self._patches.listen(listeners)
        # Python raises no audit event for these.
        for name, kind in (("stat", ""), ("lstat", ""), ("access", Kind.EXISTS)):
            real = getattr(os, name)
            probe = _Probe(real, partial(self._note, kind))
            self._patches.set(os, name, probe)
            for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
                if real in able:
                    able.add(probe)
        for name in _PREDICATES:
            if type(real := getattr(os.path, name)) is BuiltinFunctionType:  # on Windows
                self._patches.set(os.path, name, _Probe(real, partial(self._note, Kind.EXISTS)))
        self._patches.set(os, "getcwd", _Probe(os.getcwd, self._on_getcwd))
        self._watch_environment()

    def _watch_environment(self) -> None:
        kind = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def __getitem__(environ: Any, name: Any) -> Any:
            __tracebackhide__ = True
            if isinstance(name, _TEXTS):
                self._on_variable(os.fsdecode(name))
            return get(environ, name)

        def __iter__(environ: Any) -> Iterator[Any]:
            self._on_variable("*")
            return iterate(environ)

        self._patches.set(kind, "__getitem__", __getitem__)
        self._patches.set(kind, "__iter__", __iter__)

    def _on_variable(self, name: str) -> None:
        inputs = self._current().inputs
        if (Kind.ENV, name) in inputs or fingerprints.is_volatile(name):
            return
        caller = self._callers.find()
        # patch.dict copies the environment only to put it back, and platform to start `file`.
        if caller.is_rig or "unittest.mock" in caller.via or "platform" in caller.via:
            return
        if "urllib.request" in caller.via:  # which goes through all variables to find these
            inputs.update((Kind.ENV, each) for each in _PROXIES)
        elif name == "*" or caller.via.get("collections.abc") == "__iter__":
            inputs.update((Kind.ENV, prefix + "*") for prefix in _wanted_prefixes(caller.frame))
        else:
            inputs.add((Kind.ENV, name))

    def _on_getcwd(self, _nothing: None) -> None:
        inputs = self._current().inputs
        if WORKING_FOLDER not in inputs and not self._callers.find().is_rig:
            inputs.add(WORKING_FOLDER)

    def _on_open(self, args: tuple[Any, ...]) -> None:
        path, _mode, flags = args
        if not flags & _REPLACES:
            self._note(Kind.FILE, path)
        if flags & _WRITES:
            self._note("write", path)

    def _on_listing(self, args: tuple[Any, ...]) -> None:
        self._note(Kind.FOLDER, "." if args[0] is None else args[0])

    def _on_removal(self, args: tuple[Any, ...]) -> None:
        if args[-1] in (None, -1):  # else the path is relative to a descriptor
            self._note("write", args[0])

    def _on_touch(self, args: tuple[Any, ...]) -> None:
        if args[-1] in (None, -1):
            self._note(Kind.FILE, args[0])
            self._note("write", args[0])

    def _on_rename(self, args: tuple[Any, ...]) -> None:
        self._note(Kind.FILE, args[0])
        self._note("write", args[0])
        self._note("write", args[1])

    def _on_library(self, args: tuple[Any, ...]) -> None:
        if args[0] is not None and os.sep in str(args[0]):
            self._note(Kind.FILE, args[0])

    def _on_database(self, args: tuple[Any, ...]) -> None:
        if not (path := database_file(args[0])) or self._callers.find().is_rig:
            return
        self._current().inputs.add(SERVICE)
        self._note(Kind.FILE, path)
        self._note(Kind.FILE, path + "-wal")

    def _note(self, kind: str, given: object) -> None:
        """`kind` is empty for a stat, whose meaning depends on who asks."""
        if not isinstance(given, _PATHS) or get_ident() in self._busy:
            return
        self._busy.add(get_ident())
        try:
            self._note_path(kind, os.fsdecode(given))
        except (OSError, TypeError, ValueError):
            pass  # the path is unusable, as the call that we stand before is about to find
        finally:
            self._busy.discard(get_ident())

    def _note_path(self, kind: str, given: str) -> None:
        is_relative = given not in self._names and not self._path.isabs(given)
        full = self._path.join(self._getcwd(), given) if is_relative else given
        if full not in self._names:
            if len(self._names) > 20_000:
                self._names.clear()
            path = self._path.normpath(full)
            self._names[full] = path, self._places.name(path)
        path, name = self._names[full]
        if name is None and "-info" not in path:
            return
        caller, is_opened = self._callers.find(), kind == Kind.FILE
        if caller.is_rig or not (kind := _meaning(kind, path, caller)):
            return
        trace = self._current()
        if name is None:
            trace.inputs.update(_distribution(path))
            return
        if is_relative:
            trace.inputs.add(WORKING_FOLDER)
        if name == SCRATCH:
            self._note_scratch(kind, path, trace)
        elif kind == "write":
            if name not in trace.written:
                trace.written[name] = path, fingerprints.of_content(path)
                self.first_seen.setdefault((Kind.FILE, name), trace.written[name][1])
        # Making a folder, or touching a file, does not decide what is in it.
        elif kind == Kind.FOLDER or name not in trace.written:
            trace.inputs.add((kind, name))
            if is_opened and self._may_be_kept(name, caller):
                trace.inputs.add((Kind.KEPT, name))
            if kind != Kind.FILE and (kind, name) not in self.first_seen:
                look = fingerprints.of_folder if kind == Kind.FOLDER else fingerprints.of_existence
                self.first_seen[kind, name] = look(path)

    def _may_be_kept(self, name: str, caller: Caller) -> bool:
        """A test's own data, such as a snapshot, is for that test. Source is read to be quoted."""
        if _OF_TESTS.search(name) or name.endswith(".py"):
            return False
        return "gettext" in caller.via or self._callers.is_library(caller)

    def note_read(self, path: str) -> None:
        self._note(Kind.FILE, path)

    def note_folder(self, path: str, trace: Trace) -> None:
        """For a folder that pytest is about to list."""
        if (name := self._places.name(path)) not in (None, SCRATCH):
            trace.inputs.add((Kind.FOLDER, name))
            self.first_seen.setdefault((Kind.FOLDER, name), fingerprints.of_folder(path))
        else:
            trace.inputs.add((Kind.UNSEEN, "a folder outside the project"))

    def _note_scratch(self, kind: str, path: str, trace: Trace) -> None:
        """Scratch files are no inputs, but one test can leave them for another."""
        if kind == "write":
            if trace.is_test:
                self._scratch_writers[path] = self._scratch_writers[self._path.dirname(path)] = (
                    trace
                )
        elif (writer := self._scratch_writers.get(path, trace)) is not trace:
            if kind == Kind.FOLDER or fingerprints.of_existence(path) != "folder":
                shared = (Kind.STATE, "the scratch file " + self._path.basename(path))
                writer.writes[shared[1]] = Write(Effect.SET, [shared], {"": UNKNOWN}, [])
                trace.inputs.add(shared)

    def settle(self, trace: Trace) -> None:
        """Count the project's files that are still different as shared state."""
        for name, (path, before) in trace.written.items():
            if (now := fingerprints.of_content(path)) != before:
                readers: list[Input] = [(Kind.FILE, name)]
                if fingerprints.ABSENT in (now, before):
                    readers += (Kind.EXISTS, name), (Kind.FOLDER, name.rpartition("/")[0] or ".")
                trace.writes["the file " + name] = Write(Effect.SET, readers, {"": now}, [])
        trace.written = {}


class _RealPaths:
    """os.path's functions as they are now, before any test patches them."""

    def __init__(self) -> None:
        path = os.path
        self.isabs, self.join, self.normpath = path.isabs, path.join, path.normpath
        self.dirname, self.basename = path.dirname, path.basename


def database_file(given: object) -> str:
    """The path that an argument of sqlite3.connect names. Empty for a database in memory."""
    path = os.fsdecode(given) if isinstance(given, _PATHS) else ""
    if path == ":memory:" or "mode=memory" in path or path.startswith("file::memory:"):
        return ""
    if not path.startswith("file:"):
        return path
    from urllib.parse import unquote, urlsplit

    return unquote(urlsplit(path).path)


def _wanted_prefixes(frame: FrameType | None) -> list[str]:
    """Code that goes through the environment mostly looks for names with some start."""
    codes = [frame.f_code] if frame else []
    if frame and frame.f_back and frame.f_code.co_name.endswith(("comp>", "expr>")):
        codes.append(frame.f_back.f_code)
    found = [each for code in codes for each in code.co_consts if type(each) is str]
    prefixes = [each for each in found if each.isupper() and each.endswith("_")]
    return prefixes if prefixes and any("startswith" in c.co_names for c in codes) else [""]


def _meaning(kind: str, path: str, caller: Caller) -> str:
    """What the caller learns, or nothing if that is tracked in another way."""
    via = caller.via
    if any(module in via for module in _IMPORTERS) and "pkgutil" not in via:
        return kind if kind == Kind.FILE and not path.endswith((".py", ".pyc")) else ""
    if caller.package == "hypothesis" and path.endswith(".py"):
        return ""  # it reads all loaded source, for constants to mix into its random examples
    if "importlib.metadata" in via:
        return kind if "-info" in path else ""
    if "linecache" in via:
        # A traceback or a warning quotes source, but a test does not depend on its layout.
        return Kind.FILE if via.get("inspect") in _SOURCE_READERS else ""
    if not kind:
        exists = "inspect" in via or not _ASKS_FOR_EXISTENCE.isdisjoint(via.values())
        return Kind.EXISTS if exists else Kind.FILE
    return kind


def _distribution(path: str) -> list[Input]:
    folder, filename = path.split(os.sep)[-2:]
    if not folder.endswith("-info"):
        return []
    return [(Kind.DISTRIBUTION, "*" if filename == "entry_points.txt" else folder)]
