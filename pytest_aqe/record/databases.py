"""Sees what tests leave in an SQLite database that an import or a wide fixture has opened.

One that lies among the project's files is an input as any file is.
"""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache
from sqlite3 import connect  # now, before any test patches it
from typing import Any

from pytest_aqe import fingerprints
from pytest_aqe.evidence import Kind
from pytest_aqe.places import SCRATCH, Places
from pytest_aqe.record.callers import Callers
from pytest_aqe.record.cells import Change
from pytest_aqe.record.inputs import database_file
from pytest_aqe.record.patches import Patches
from pytest_aqe.record.trace import Trace

_READER = (Kind.STATE, "the rows of an SQLite database")
_MAX_BYTES = 2_000_000
_CLOCK_TICK_NS = 20_000_000
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
Tables = dict[str, tuple[int, str]]
"""The number of rows and their hash, for each table."""


class _Gone(Exception):
    """The database is no more, or is too large to read after each test."""


def _names(database: sqlite3.Connection) -> list[str]:
    return [name for (name,) in database.execute(_TABLES)]


def _tables(database: sqlite3.Connection) -> Tables:
    found, names = {}, _names(database)
    database.text_factory = bytes
    for name in names:
        quoted = name.replace('"', '""')
        with suppress(sqlite3.OperationalError):  # a virtual table whose module we lack
            rows = database.execute(f'SELECT * FROM "{quoted}"').fetchall()
            found[name] = len(rows), fingerprints.of_text(repr(rows))
    return found


class _InFile:
    _clock = time.time_ns  # here, where a test that freezes the time does not look

    def __init__(self, path: str) -> None:
        from urllib.parse import quote

        self._path, self._uri = path, f"file:{quote(path)}?mode=ro"
        self._seen: object = None

    def read(self) -> Tables | None:
        """None if nothing has been written since the last time."""
        files = []
        for end in ("", "-wal"):
            with suppress(OSError):
                status = fingerprints.status(self._path + end)
                files.append((status.st_size, status.st_mtime_ns))
        if not files or sum(size for size, _ in files) > _MAX_BYTES:
            raise _Gone
        if files == self._seen:
            return None
        is_settled = all(changed < _InFile._clock() - _CLOCK_TICK_NS for _, changed in files)
        # Where there is no log, reading must not leave one behind.
        with closing(connect(self._uri + "&immutable=1" * (len(files) == 1), 0, uri=True)) as own:
            tables = _tables(own)
        self._seen = files if is_settled else None
        return tables


class _InMemory:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._seen: object = None

    def holders(self) -> int:
        return sys.getrefcount(self._connection)

    def read(self) -> Tables | None:
        if self.holders() <= _holders_of_a_lone_connection():
            raise _Gone
        # A copy, since a query would call the connection's factories, converters and tracers.
        with closing(connect(":memory:")) as copy:
            self._connection.backup(copy, pages=_MAX_BYTES // 4096, progress=_only_at_once)
            if (stamp := (self._connection.total_changes, _names(copy))) == self._seen:
                return None
            self._seen = stamp
            return _tables(copy)


def _only_at_once(status: int, _remaining: int, _total: int) -> None:
    if status == sqlite3.SQLITE_OK:  # with more to copy
        raise _Gone
    if status != sqlite3.SQLITE_DONE:
        raise sqlite3.OperationalError("a transaction is open")


@cache
def _holders_of_a_lone_connection() -> int:
    lone = _InMemory(connect(":memory:"))
    count = lone.holders()
    lone._connection.close()
    return count


class DatabaseWatch:
    def __init__(
        self,
        places: Places,
        callers: Callers,
        current: Callable[[], Trace],
        patches: Patches,
        is_import: Callable[[Trace], bool],
    ) -> None:
        self._places, self._callers, self._current = places, callers, current
        self._patches, self._is_import = patches, is_import
        self._watched: dict[_InFile | _InMemory, Tables] = {}
        self._files: set[str] = set()
        self._is_in_memory = self._is_global = False

    def start(self) -> None:
        self._patches.listen(
            {"sqlite3.connect": self._on_connect, "sqlite3.connect/handle": self._on_connection}
        )
        self._patches.on_undo(self._watched.clear)

    def _on_connect(self, args: tuple[Any, ...]) -> None:
        caller, trace = self._callers.find(), self._current()
        self._is_in_memory = False
        # Django rolls back or flushes after each test, so none finds another's rows there.
        if caller.is_rig or caller.package == "django":
            return
        path = os.path.abspath(given) if (given := database_file(args[0])) else ""
        if path in self._files:
            trace.inputs.add(_READER)
        elif not trace.is_test and (not path or self._places.name(path) == SCRATCH):
            trace.inputs.add(_READER)
            self._is_global |= self._is_import(trace)
            self._is_in_memory = not path
            if path:
                self._files.add(path)
                self._watched[_InFile(path)] = {}

    def _on_connection(self, args: tuple[Any, ...]) -> None:
        if self._is_in_memory:
            self._watched[_InMemory(args[0])] = {}

    def check(self, trace: Trace) -> None:
        if self._is_global and trace.is_test:
            trace.inputs.add(_READER)
        for database, before in list(self._watched.items()):
            try:
                now = database.read()
            except _Gone:
                del self._watched[database]
            except sqlite3.Error:
                continue  # it is closed, in a transaction or another thread's
            else:
                if now is not None and now != before:
                    self._watched[database] = now
                    trace.inputs.add(_READER)
                    trace.changes.add(_READER[1], [_READER], _changes(before, now, trace.is_test))


def _changes(before: Tables, now: Tables, with_content: bool) -> Iterator[Change]:
    """A fixture's rows often hold the time, and an edit to it reaches its users anyway."""
    for name in {name for name, _ in before.items() ^ now.items()}:
        old, new = (str(each.get(name, ())[: 1 + with_content]) for each in (before, now))
        yield Change(name, old, new, False, "")
