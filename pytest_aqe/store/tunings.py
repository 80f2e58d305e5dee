"""The log of changes to the model's parameters. The last that stands is in use."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any


def current(db: sqlite3.Connection) -> dict[str, float]:
    """Empty for the defaults."""
    row = db.execute("SELECT parameters FROM tunings WHERE NOT is_undone ORDER BY created DESC")
    return dict(json.loads(found[0])) if (found := row.fetchone()) else {}


def add(db: sqlite3.Connection, now: float, parameters: Mapping[str, float], note: str) -> None:
    db.execute("INSERT INTO tunings VALUES (?, ?, ?, 0)", (now, json.dumps(parameters), note))


def undo(db: sqlite3.Connection) -> bool:
    last = "SELECT max(created) FROM tunings WHERE NOT is_undone"
    return db.execute(f"UPDATE tunings SET is_undone = 1 WHERE created = ({last})").rowcount > 0


def log(db: sqlite3.Connection) -> list[Any]:
    """The time, the note, and whether it was undone. The oldest first."""
    return db.execute("SELECT created, note, is_undone FROM tunings ORDER BY created").fetchall()
