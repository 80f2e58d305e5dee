"""The history of runs."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from pytest_aqe.store.database import compress

KEPT_RUNS, KEPT_RESULTS = 1000, 50


def add(
    db: sqlite3.Connection,
    environment: int,
    summary: dict[str, Any],
    results: Iterable[tuple[str, str, float]],
) -> int:
    """Returns the run's number. `results` has the id, outcome and seconds of each test that ran."""
    ran = [(nodeid, outcome, round(seconds, 4)) for nodeid, outcome, seconds in results]
    row = environment, json.dumps(summary), compress(ran) if ran else None
    newest = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", row).lastrowid or 0
    db.execute("DELETE FROM runs WHERE id <= ?", (newest - KEPT_RUNS,))
    if ran:
        db.execute(
            "UPDATE runs SET results = NULL WHERE id IN"
            " (SELECT id FROM runs WHERE results IS NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (KEPT_RESULTS,),
        )
    return newest


def summaries(db: sqlite3.Connection) -> list[dict[str, Any]]:
    """Oldest first, each with its id and the name of its environment."""
    rows = db.execute(
        "SELECT runs.id, coalesce(name, ''), summary FROM runs"
        " LEFT JOIN environments ON environments.id = environment ORDER BY runs.id"
    )
    return [
        {"id": number, "environment": name} | json.loads(summary) for number, name, summary in rows
    ]


def doubted(db: sqlite3.Connection) -> list[tuple[str, str, str]]:
    """The environment, id and kind of doubt of each test that failed although it was fresh."""
    return db.execute(
        "SELECT name, nodeid, doubt FROM tests JOIN environments ON environments.id = environment"
        " WHERE doubt != '' ORDER BY nodeid"
    ).fetchall()


def clear_misses(db: sqlite3.Connection, nodeids: Iterable[str]) -> None:
    query = "UPDATE tests SET doubt = '' WHERE doubt = 'miss' AND nodeid = ?"
    db.executemany(query, ((nodeid,) for nodeid in nodeids))
