"""One environment's evidence in the store."""

import json
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable

from pytest_aqe import fingerprints
from pytest_aqe.evidence import (
    Effect,
    Evidence,
    History,
    Input,
    Sharer,
    Snapshot,
    modules_from_json,
    writes_from_json,
)
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.database import expand
from pytest_aqe.store.versions import Versions, pack_ids, unpack_ids

# Beside False for tests and True for paths: what a test had used when it last failed.
OF_FAILURES = 2
_WORTH_KEEPING, _MOST_SHARED = 0.002, 50_000
_NONE: list[str] = []  # shared, since nearly every test has two


class Ledger:
    def __init__(self, db: sqlite3.Connection, environment: str, cache: Cache) -> None:
        self.db = db
        self.cache, self.versions = cache, Versions(db)
        query = "SELECT id FROM environments WHERE name = ?"
        if db.execute(query, (environment,)).fetchone() is None:
            db.execute("INSERT OR IGNORE INTO environments (name) VALUES (?)", (environment,))
        self.environment: int = db.execute(query, (environment,)).fetchone()[0]
        self._snapshots: dict[int, Snapshot] = {}
        self._inputs: dict[Input, int] | None = None
        self._sharers: dict[bool, dict[str, Sharer]] = {}

    def counter(self, name: str) -> int:
        return int(
            self.db.execute("SELECT value FROM counters WHERE name = ?", (name,)).fetchone()[0]
        )

    def set_counter(self, name: str, value: int) -> None:
        self.db.execute("UPDATE counters SET value = ? WHERE name = ?", (value, name))

    def reload(self) -> None:
        """Forget what was read, after another process has written."""
        self.versions.forget()
        self._inputs, self._sharers = None, {}

    @property
    def inputs(self) -> dict[Input, int]:
        if self._inputs is None:
            rows = self.db.execute("SELECT kind, key, id FROM inputs")
            self._inputs = {(kind, key): number for kind, key, number in rows}
        return self._inputs

    def input_id(self, kind: str, key: str) -> int:
        if (number := self.inputs.get((kind, key))) is None:
            added = self.db.execute("INSERT INTO inputs (kind, key) VALUES (?, ?)", (kind, key))
            number = self.inputs[kind, key] = added.lastrowid or 0
        return number

    def snapshot_ids(self) -> list[int]:
        """The most recently current first."""
        query = "SELECT id FROM snapshots WHERE environment = ? ORDER BY generation DESC"
        return [number for (number,) in self.db.execute(query, (self.environment,))]

    def snapshot(self, number: int) -> Snapshot:
        if number not in self._snapshots:
            row = self.db.execute(
                "SELECT content FROM snapshots WHERE id = ?", (number,)
            ).fetchone()
            raw = Snapshot(*expand(row[0]))
            self._snapshots[number] = raw._replace(
                values={int(key): value for key, value in raw.values.items()},
                modules=modules_from_json(raw.modules),
            )
        return self._snapshots[number]

    def add_snapshot(self, snapshot: Snapshot) -> int:
        """Make it the current one."""
        generation = self.counter("generation") + 1
        self.set_counter("generation", generation)
        content = json.dumps(snapshot, separators=(",", ":"), sort_keys=True).encode()
        key = self.environment, fingerprints.of_bytes(content)
        self.db.execute(
            "INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?)"
            " ON CONFLICT (environment, digest) DO UPDATE SET generation = excluded.generation",
            (*key, generation, zlib.compress(content, 1)),
        )
        used = time.time(), self.environment
        self.db.execute("UPDATE environments SET used = ? WHERE id = ?", used)
        query = "SELECT id FROM snapshots WHERE environment = ? AND digest = ?"
        number: int = self.db.execute(query, key).fetchone()[0]
        self._snapshots[number] = snapshot
        return number

    def evidence(self, is_path: int) -> dict[str, list[Evidence]]:
        """Each subject's evidence, the most recent first."""
        age = {number: place for place, number in enumerate(self.snapshot_ids())}
        found = defaultdict(list)
        for subject, row, snapshot, inputs, detail in self.db.execute(
            "SELECT subject, id, snapshot, inputs, detail FROM evidence"
            " WHERE +environment = ? AND is_path = ?",
            (self.environment, is_path),
        ):
            found[subject].append(Evidence(row, snapshot, unpack_ids(inputs), detail))
        for versions in found.values():
            if len(versions) > 1:
                versions.sort(key=lambda each: age[each.snapshot])
        return dict(found)

    def evidence_at(self, snapshot: int, is_path: int) -> dict[str, tuple["memoryview[int]", str]]:
        """The inputs and the detail of each subject that has evidence at the snapshot."""
        query = "SELECT subject, inputs, detail FROM evidence WHERE snapshot = ? AND is_path = ?"
        rows = self.db.execute(query, (snapshot, is_path))
        return {subject: (unpack_ids(inputs), detail) for subject, inputs, detail in rows}

    def shared_seconds(self) -> dict[str, float]:
        """What it takes to collect each file, and to set up and tear down each wide fixture."""
        return dict(self.cache.get("shared seconds", str(self.environment)) or {})

    def save_shared_seconds(self, measured: dict[str, float]) -> None:
        if measured:
            known = {
                key: each for key, each in self.shared_seconds().items() if key not in measured
            }
            worth = [(k, round(v, 4)) for k, v in (known | measured).items() if v >= _WORTH_KEEPING]
            self.cache.put("shared seconds", str(self.environment), dict(worth[-_MOST_SHARED:]))

    def add_evidence(
        self, is_path: int, snapshot: int, rows: Iterable[tuple[str, Iterable[int], str]]
    ) -> None:
        self.db.executemany(
            "INSERT OR REPLACE INTO evidence VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (
                (self.environment, is_path, subject, snapshot, pack_ids(inputs), detail)
                for subject, inputs, detail in rows
            ),
        )

    def move_evidence(self, rows: Iterable[int], snapshot: int) -> None:
        self.db.execute(
            "UPDATE OR REPLACE evidence SET snapshot = ?1"
            " WHERE id IN (SELECT value FROM json_each(?2)) AND snapshot != ?1",
            (snapshot, json.dumps(list(rows))),
        )

    def drop_rows(self, rows: Iterable[int]) -> None:
        self.db.executemany("DELETE FROM evidence WHERE id = ?", ((row,) for row in rows))

    def drop_evidence(self, is_path: int, subjects: Iterable[str], but: int = 0) -> None:
        """Drop all of the subjects' evidence, but that of one snapshot."""
        self.db.executemany(
            "DELETE FROM evidence"
            " WHERE environment = ? AND is_path = ? AND subject = ? AND snapshot != ?",
            ((self.environment, is_path, subject, but) for subject in subjects),
        )

    def history(self) -> dict[str, History]:
        query = f"SELECT nodeid, {', '.join(History._fields)} FROM tests WHERE environment = ?"
        return {
            nodeid: History(outcome, seconds, rate, _to_list(pending), _to_list(needs), *rest)
            for nodeid, outcome, seconds, rate, pending, needs, *rest in self.db.execute(
                query, (self.environment,)
            )
        }

    def save_history(self, tests: dict[str, History]) -> None:
        rows = (
            (self.environment, nodeid, *each[:3], *map(_to_text, each[3:5]), *each[5:])
            for nodeid, each in tests.items()
        )
        places = ", ?" * len(History._fields)
        self.db.executemany(f"INSERT OR REPLACE INTO tests VALUES (?, ?{places})", rows)

    def forget_tests(self, nodeids: list[str]) -> None:
        self.drop_evidence(False, nodeids)
        self.drop_evidence(OF_FAILURES, nodeids)
        keys = [(self.environment, nodeid) for nodeid in nodeids]
        self.db.executemany("DELETE FROM tests WHERE environment = ? AND nodeid = ?", keys)

    def sharers(self, with_fills: bool) -> dict[str, Sharer]:
        if with_fills not in self._sharers:
            self._sharers[with_fills] = self._read_sharers(with_fills)
        return dict(self._sharers[with_fills])

    def _read_sharers(self, with_fills: bool) -> dict[str, Sharer]:
        rows = self.db.execute(
            "SELECT name, at, writes, CASE WHEN ?1 THEN fills ELSE '{}' END FROM sharers"
            " WHERE environment = ?2 AND (?1 OR writes != '{}')",
            (with_fills, self.environment),
        )
        return {
            name: Sharer(at, writes_from_json(json.loads(writes) | json.loads(fills)))
            for name, at, writes, fills in rows
        }

    def save_sharers(self, sharers: dict[str, Sharer]) -> None:
        """One with no writes is forgotten."""
        self._sharers = {}
        for name, (at, writes) in sharers.items():
            key = self.environment, name
            fills = {cell: each for cell, each in writes.items() if each.effect == Effect.FILL}
            others = {cell: each for cell, each in writes.items() if cell not in fills}
            if writes:
                row = (*key, at, json.dumps(others), json.dumps(fills))
                self.db.execute("INSERT OR REPLACE INTO sharers VALUES (?, ?, ?, ?, ?)", row)
            else:
                self.db.execute("DELETE FROM sharers WHERE environment = ? AND name = ?", key)


def _to_list(text: str) -> list[str]:
    return json.loads(text) if text else _NONE


def _to_text(values: list[str]) -> str:
    return json.dumps(values) if values else ""
