"""work.db: claims, events and the records of the daemon and of routing. CI does not cache it."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import fingerprints
from pytest_aqe.store import database

FILENAME = "work.db"
# As with the store, a released step never changes.
_MIGRATIONS = [
    [
        """CREATE TABLE items (
            id TEXT PRIMARY KEY, source TEXT NOT NULL, key TEXT NOT NULL, title TEXT NOT NULL,
            path TEXT NOT NULL, line INTEGER NOT NULL, priority REAL NOT NULL,
            owner TEXT NOT NULL DEFAULT '', until REAL NOT NULL DEFAULT 0, closed REAL
        )""",
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, name TEXT NOT NULL,
            data TEXT NOT NULL
        )""",
        """CREATE TABLE workers (
            name TEXT PRIMARY KEY, inputs TEXT NOT NULL, ran REAL NOT NULL, seconds REAL NOT NULL,
            status TEXT NOT NULL, runs INTEGER NOT NULL, errors INTEGER NOT NULL,
            result TEXT NOT NULL
        )""",
        "CREATE TABLE routes (id INTEGER PRIMARY KEY, task TEXT, target TEXT, has_helped INTEGER)",
        """CREATE TABLE tokens (
            task TEXT, provider TEXT, model TEXT, kind TEXT, calls INTEGER, input INTEGER,
            output INTEGER, cost REAL, PRIMARY KEY (task, provider, model, kind)
        )""",
        "CREATE TABLE replies (key TEXT PRIMARY KEY, used REAL NOT NULL, reply TEXT NOT NULL)",
    ]
]
_KEPT_CLOSED, _MOST_OFFERED = 500, 2000


class Item(NamedTuple):
    key: str
    title: str
    path: str
    line: int
    priority: float


def connect(state: Path) -> "closing[sqlite3.Connection]":
    return closing(database.connect_beside(state, FILENAME, _MIGRATIONS))


def offer(
    state: Path, source: str, items: Iterable[Item], is_gone: Callable[[str, str], bool]
) -> None:
    """`is_gone` is given the key and the path of an item that is not among them any more.

    It must say yes only where the source has looked.
    """
    ordered = sorted(items, key=lambda each: -each.priority)
    present = {each.key for each in ordered}
    with connect(state) as db, database.transaction(db):
        db.executemany(
            "INSERT INTO items (id, source, key, title, path, line, priority) VALUES (?, ?, ?,"
            " ?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET title = excluded.title, line = excluded.line,"
            " priority = excluded.priority, closed = NULL",
            (
                (fingerprints.of_text(f"{source} {e.key}")[:10], source, *e)
                for e in ordered[:_MOST_OFFERED]
            ),
        )
        known = db.execute(
            "SELECT id, key, path FROM items WHERE source = ? AND closed IS NULL", (source,)
        )
        gone = [
            (time.time(), own)
            for own, key, path in known
            if key not in present and is_gone(key, path)
        ]
        db.executemany("UPDATE items SET closed = ?, until = 0 WHERE id = ?", gone)
        db.execute(
            "DELETE FROM items WHERE id IN (SELECT id FROM items WHERE closed IS NOT NULL"
            " ORDER BY closed DESC LIMIT -1 OFFSET ?)",
            (_KEPT_CLOSED,),
        )
