"""The history of runs."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import Any

from pytest_aqe.store.database import compress, expand

KEPT_RUNS, KEPT_FAILURES, KEPT_BYTES = 1000, 200, 10_000_000
# A test's id, outcome and seconds, then its signs, SKIPPABLE, or None where nothing was foreseen.
Row = tuple[str, str, float, Any]


def add(
    db: sqlite3.Connection,
    environment: int,
    now: float,
    summary: dict[str, Any],
    rows: list[Row],
    failures: list[tuple[str, str, str]],
) -> int:
    """Returns its number. `failures` has each new failure: its test, file and signature."""
    failed = json.dumps(failures[:KEPT_FAILURES])
    row = environment, now, json.dumps(summary), failed, compress(rows) if rows else None
    newest = db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0
    db.execute("DELETE FROM runs WHERE id <= ?", (newest - KEPT_RUNS,))
    if rows:
        db.execute(
            "UPDATE runs SET results = NULL WHERE id < ?1 AND id IN (SELECT id FROM"
            " (SELECT id, sum(length(results)) OVER (ORDER BY id DESC) AS size FROM runs"
            " WHERE results IS NOT NULL) WHERE size > ?2)",
            (newest, KEPT_BYTES),
        )
    return newest


def has(db: sqlite3.Connection, created: float) -> bool:
    return db.execute("SELECT 1 FROM runs WHERE created = ?", (created,)).fetchone() is not None


def all_results(db: sqlite3.Connection) -> list[list[Row]]:
    """Of each run that still has them, in the order in which the runs took place."""
    order = "json_extract(summary, '$.started'), id"
    rows = db.execute(f"SELECT results FROM runs WHERE results IS NOT NULL ORDER BY {order}")
    return [expand(each) for (each,) in rows]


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


def summaries(db: sqlite3.Connection, environment: int | None = None) -> list[dict[str, Any]]:
    """Oldest first, each with its id and the name of its environment."""
    rows = db.execute(
        "SELECT runs.id, coalesce(name, ''), summary FROM runs"
        " LEFT JOIN environments ON environments.id = environment"
        " WHERE ?1 IS NULL OR environment = ?1 ORDER BY runs.id",
        (environment,),
    )
    return [
        {"id": number, "environment": name} | json.loads(summary) for number, name, summary in rows
    ]


def own_summaries(db: sqlite3.Connection) -> list[dict[str, Any]]:
    """Without the imported runs, of which little is known."""
    return [each for each in summaries(db) if "imported" not in each]


def last_signature(db: sqlite3.Connection, nodeid: str) -> list[str]:
    """That of the test's latest new failure, if there is one."""
    rows = db.execute("SELECT failures FROM runs WHERE failures != '[]' ORDER BY id DESC")
    return next(([each[2]] for (row,) in rows for each in json.loads(row) if each[0] == nodeid), [])


def failures_by_run(db: sqlite3.Connection) -> list[set[str]]:
    rows = db.execute("SELECT failures FROM runs WHERE failures != '[]'")
    return [{each[0] for each in json.loads(row)} for (row,) in rows]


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
