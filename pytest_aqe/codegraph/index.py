"""Keeps each file's facts in graph.db, and reads again only the files that have changed."""

import json
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import __version__, fingerprints
from pytest_aqe.codegraph import facts
from pytest_aqe.codegraph.facts import Definition, Facts
from pytest_aqe.git.log import recent_commits
from pytest_aqe.git.repository import Repository
from pytest_aqe.listing import project_files
from pytest_aqe.store import database

FILENAME = "graph.db"
_SCHEMA = [
    [
        """CREATE TABLE files (
            path TEXT PRIMARY KEY, status TEXT, digest TEXT, error TEXT, size INTEGER, facts TEXT,
            vectors BLOB, complexity TEXT
        )"""
    ]
]
MAX_BYTES, _SETTLED_NS, _OFTEN = 5_000_000, 2_000_000_000, 3


class Update(NamedTuple):
    files: int
    read: int
    removed: int
    definitions: int
    unreadable: dict[str, str]
    version: str
    """Changes when any file does."""


def connect(state: Path) -> sqlite3.Connection:
    return database.connect_beside(state, FILENAME, _SCHEMA)


def digest_of(source: bytes) -> str:
    return fingerprints.of_bytes(__version__.encode() + source)


def update(db: sqlite3.Connection, root: Path, progress: Callable[[str], None]) -> Update:
    known = {row[0]: row[1:] for row in db.execute("SELECT path, status, digest FROM files")}
    names = [each for each in project_files(root) if each.endswith(".py") and each.isprintable()]
    rows, touched = [], []
    for name in names:
        status = os.stat(path := os.path.join(root, name))
        stamp = f"{__version__} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if known.get(name, ("",))[0] == stamp:
            continue
        # It could change again within one tick of the clock.
        stamp *= status.st_ctime_ns < time.time_ns() - _SETTLED_NS
        source = Path(path).read_bytes() if status.st_size <= MAX_BYTES else b""
        digest = digest_of(source)
        if known.get(name, ("", ""))[1] == digest:
            touched.append((stamp, name))
            continue
        found = facts.read(source)
        error = found.error if status.st_size <= MAX_BYTES else "it is too large"
        rows.append((name, stamp, digest, error, len(found.definitions) - 1, json.dumps(found)))
        if not len(rows) % 500:
            progress(f"read {len(rows):,} files, of up to {len(names):,}")
    gone = known.keys() - {*names}
    if rows or touched or gone:
        with database.transaction(db):
            db.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)", rows)
            db.executemany("UPDATE files SET status = ? WHERE path = ?", touched)
            db.executemany("DELETE FROM files WHERE path = ?", [(each,) for each in gone])
    now = db.execute("SELECT path, error, size, digest FROM files ORDER BY path").fetchall()
    unreadable, version = {row[0]: row[1] for row in now if row[1]}, fingerprints.of_text(repr(now))
    return Update(len(now), len(rows), len(gone), sum(row[2] for row in now), unreadable, version)


def load(db: sqlite3.Connection) -> dict[str, Facts]:
    return {
        path: Facts([Definition(*each) for each in definitions], imports)
        for path, text in db.execute("SELECT path, facts FROM files ORDER BY path")
        for definitions, imports, _ in [json.loads(text)]
    }


def companions(root: Path) -> dict[str, dict[str, int]]:
    """For each file, those that were in at least a third of its commits, and in how many."""
    repository = Repository.around(root)
    commits = (
        [files for _, files in recent_commits(repository)]
        if repository and repository.commit("HEAD")
        else []
    )
    alone = Counter(name for files in commits for name in files)
    found: dict[str, dict[str, int]] = {}
    for (one, other), times in Counter(
        p for files in commits for p in permutations(files, 2)
    ).most_common():
        if times >= max(_OFTEN, alone[one] / 3):
            found.setdefault(one, {})[other] = times
    return found
