"""The history of the checks' metrics."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

KEPT = 200


def add(db: sqlite3.Connection, name: str, commit: str, metrics: Mapping[str, float]) -> None:
    row = name, time.time(), commit, json.dumps(dict(metrics))
    db.execute("INSERT OR REPLACE INTO measures VALUES (?, ?, ?, ?)", row)
    db.execute(
        "DELETE FROM measures WHERE rowid IN"
        " (SELECT rowid FROM measures WHERE name = ? ORDER BY created DESC LIMIT -1 OFFSET ?)",
        (name, KEPT),
    )


def by_check(db: sqlite3.Connection) -> dict[str, list[dict[str, Any]]]:
    """The oldest first. The commit is empty where files were modified."""
    found = defaultdict(list)
    when = "strftime('%Y-%m-%dT%H:%M:%SZ', created, 'unixepoch')"
    query = f"SELECT name, {when}, sha, metrics FROM measures ORDER BY created"
    for name, started, commit, metrics in db.execute(query):
        found[name].append({"started": started, "commit": commit, "metrics": json.loads(metrics)})
    return dict(found)
