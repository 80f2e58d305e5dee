"""What can be worked out again, kept only to save the time."""

import json
import sqlite3
from collections.abc import Collection
from typing import Any

from pytest_aqe.source.outline import Outline


class Cache:
    """New entries wait in memory until `save`, so that reading never takes the write lock."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._new: dict[tuple[str, str], Any] = {}
        self._outlines: dict[str, Outline] = {}
        self._new_outlines: set[str] = set()

    def get(self, kind: str, key: str) -> Any:
        if (kind, key) in self._new:
            return self._new[kind, key]
        query = "SELECT value FROM cache WHERE kind = ? AND key = ?"
        row = self._db.execute(query, (kind, key)).fetchone()
        return row and json.loads(row[0])

    def keys(self, kind: str) -> set[str]:
        stored = self._db.execute("SELECT key FROM cache WHERE kind = ?", (kind,))
        return {key for (key,) in stored} | {key for own, key in self._new if own == kind}

    def put(self, kind: str, key: str, value: Any) -> None:
        self._new[kind, key] = value

    def drop(self, kind: str, key: str) -> None:
        self._new[kind, key] = None

    def outline(self, digest: str) -> Outline | None:
        if digest not in self._outlines:
            query = "SELECT summary, units FROM outlines WHERE digest = ?"
            if (row := self._db.execute(query, (digest,)).fetchone()) is None:
                return None
            self._outlines[digest] = Outline(*row)
        return self._outlines[digest]

    def outline_digests(self) -> set[str]:
        return {digest for (digest,) in self._db.execute("SELECT digest FROM outlines")} | set(
            self._new_outlines
        )

    def put_outline(self, digest: str, outline: Outline) -> None:
        self._outlines[digest] = outline
        self._new_outlines.add(digest)

    def save(self) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO cache VALUES (?, ?, ?)",
            ((*key, json.dumps(value, separators=(",", ":"))) for key, value in self._new.items()),
        )
        gone = (key for key, value in self._new.items() if value is None)
        self._db.executemany("DELETE FROM cache WHERE kind = ? AND key = ?", gone)
        outlines = ((digest, self._outlines[digest]) for digest in self._new_outlines)
        self._db.executemany(
            "INSERT OR IGNORE INTO outlines VALUES (?, ?, ?)",
            ((digest, each.summary, each.packed_units) for digest, each in outlines),
        )
        self._new, self._new_outlines = {}, set()

    def keep_only(self, kind: str, keys: Collection[str]) -> None:
        gone = ((kind, key) for key in self.keys(kind) if key not in keys)
        self._db.executemany("DELETE FROM cache WHERE kind = ? AND key = ?", gone)
