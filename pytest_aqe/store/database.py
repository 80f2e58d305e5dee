"""Opens the store, or says in one line why it cannot be used."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pytest_aqe.errors import AqeError
from pytest_aqe.store import schema

FILENAME = "state.db"
_WAIT_TO_OPEN, _WAIT_TO_WRITE = 2, 20
_DAMAGED_COPIES = 3


class Unusable(AqeError):
    pass


def is_damage(error: BaseException) -> bool:
    """As opposed to a lock or a full disk, which pass."""
    if isinstance(error, sqlite3.OperationalError):
        return "no such" in str(error) or "decode" in str(error)
    return type(error) in (sqlite3.DatabaseError, zlib.error, json.JSONDecodeError)


def compress(value: Any) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)


def expand(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))


def make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n", encoding="utf-8")


def connect(folder: Path) -> sqlite3.Connection:
    """Raises Unusable, or an error for which `is_damage` holds."""
    try:
        make_folder(folder)
        db = sqlite3.connect(folder / FILENAME, timeout=_WAIT_TO_OPEN, isolation_level=None)
        return _prepare(db)
    except (OSError, sqlite3.OperationalError) as error:
        if is_damage(error):
            raise
        raise Unusable(f"the store cannot be used ({_reason(error)})") from error


def connect_beside(folder: Path, name: str, steps: list[list[str]]) -> sqlite3.Connection:
    """Another file in the state folder, whose writers never make a test run wait."""
    with ExitStack() as stack:
        try:
            make_folder(folder)
            db = sqlite3.connect(folder / name, timeout=_WAIT_TO_WRITE, isolation_level=None)
            _migrate(stack.enter_context(closing(db)), steps)
        except (OSError, sqlite3.Error) as error:
            raise Unusable(f"{folder / name} cannot be used ({_reason(error)})") from error
        stack.pop_all()
    return db


def connect_or_forget(folder: Path) -> sqlite3.Connection:
    """For work that the store only makes quicker, and that goes on without it."""
    try:
        return connect(folder)
    except (AqeError, sqlite3.Error):
        return connect_in_memory()


def connect_in_memory() -> sqlite3.Connection:
    return _prepare(sqlite3.connect(":memory:", isolation_level=None))


def _reason(error: Exception) -> str:
    return (isinstance(error, OSError) and error.strerror) or str(error)


def _prepare(db: sqlite3.Connection) -> sqlite3.Connection:
    try:
        _migrate(db, schema.MIGRATIONS)
        # Trying a write now shows at the start whether the run could be stored.
        db.execute("BEGIN IMMEDIATE")
        db.execute("UPDATE counters SET value = value + 1")
        db.execute("ROLLBACK")
        db.execute(f"PRAGMA busy_timeout = {_WAIT_TO_WRITE * 1000}")
    except BaseException:
        db.close()
        raise
    return db


def _migrate(db: sqlite3.Connection, steps: list[list[str]]) -> None:
    db.execute("PRAGMA auto_vacuum = FULL" if not _version(db) else "SELECT 1")
    db.execute("PRAGMA synchronous = NORMAL")
    if _version(db) != len(steps):
        with transaction(db):
            if (version := _version(db)) > len(steps):
                raise Unusable("the store is from a newer release of pytest-aqe")
            for statement in (each for step in steps[version:] for each in step):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(steps)}")


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def transaction(db: sqlite3.Connection, mode: str = "IMMEDIATE") -> Iterator[None]:
    db.execute(f"BEGIN {mode}")
    with db:
        yield


def replace_damaged(folder: Path) -> str:
    """Set the damaged file aside, and start a new one with the history that can still be read."""
    aside = folder / f"{FILENAME}.damaged-{time.time_ns()}"
    try:
        (folder / FILENAME).rename(aside)
        (folder / f"{FILENAME}-journal").unlink(missing_ok=True)
        for old in sorted(folder.glob(f"{FILENAME}.damaged-*"))[:-_DAMAGED_COPIES]:
            old.unlink()
    except OSError as error:
        raise Unusable(f"the store is damaged and cannot be moved ({_reason(error)})") from error
    with closing(connect(folder)) as new, closing(sqlite3.connect(aside)) as bad, transaction(new):
        for table in schema.HISTORY_TABLES:
            with suppress(sqlite3.DatabaseError):
                for row in bad.execute(f"SELECT * FROM {table}"):
                    new.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    return f"the store was damaged and is kept as {aside.name}"
