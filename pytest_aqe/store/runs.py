"""The history of runs."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pytest_aqe.store.database import compress, expand

KEPT_RUNS, KEPT_RESULTS, KEPT_FAILURES = 1000, 50, 200


def add(
    db: sqlite3.Connection,
    environment: int,
    now: float,
    summary: dict[str, Any],
    results: Iterable[tuple[str, str, float]],
    failures: list[tuple[str, str]],
) -> int:
    """Returns the run's number.

    `results` has the id, outcome and seconds of each test that ran, and `failures` the id of each
    that failed, with the file in which it did.
    """
    ran = [(nodeid, outcome, round(seconds, 4)) for nodeid, outcome, seconds in results]
    failed = json.dumps(failures[:KEPT_FAILURES])
    row = environment, now, json.dumps(summary), failed, compress(ran) if ran else None
    newest = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0
    db.execute("DELETE FROM runs WHERE id <= ?", (newest - KEPT_RUNS,))
    if ran:
        db.execute(
            "UPDATE runs SET results = NULL WHERE id IN"
            " (SELECT id FROM runs WHERE results IS NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (KEPT_RESULTS,),
        )
    return newest


def expire(db: sqlite3.Connection, before: float) -> None:
    db.execute("DELETE FROM runs WHERE created < ?", (before,))
    # A baseline that still has its content may be the only one of a quiet branch.
    db.execute("DELETE FROM baselines WHERE created < ? AND content IS NULL", (before,))


def results(db: sqlite3.Connection, run: int) -> list[Any] | None:
    """As they were given to `add`. None if they are no longer kept."""
    summary, packed = db.execute(
        "SELECT summary, results FROM runs WHERE id = ?", (run,)
    ).fetchone()
    return list(expand(packed)) if packed else None if json.loads(summary)["ran"] else []


def summaries(db: sqlite3.Connection) -> list[dict[str, Any]]:
    """Oldest first, each with its id and the name of its environment."""
    rows = db.execute(
        "SELECT runs.id, coalesce(name, ''), summary FROM runs"
        " LEFT JOIN environments ON environments.id = environment ORDER BY runs.id"
    )
    return [
        {"id": number, "environment": name} | json.loads(summary) for number, name, summary in rows
    ]


def failures_by_file(db: sqlite3.Connection) -> Counter[str]:
    """In how many runs a test failed in each file."""
    rows = db.execute("SELECT failures FROM runs WHERE failures != '[]'")
    return Counter(path for (row,) in rows for path in {each[1] for each in json.loads(row)})


def doubted(db: sqlite3.Connection) -> list[tuple[str, str, str]]:
    """The environment, id and kind of doubt of each test that failed although it was fresh."""
    return db.execute(
        "SELECT name, nodeid, doubt FROM tests JOIN environments ON environments.id = environment"
        " WHERE doubt != '' ORDER BY nodeid"
    ).fetchall()


def clear_misses(db: sqlite3.Connection, nodeids: Iterable[str]) -> None:
    query = "UPDATE tests SET doubt = '' WHERE doubt = 'miss' AND nodeid = ?"
    db.executemany(query, ((nodeid,) for nodeid in nodeids))
