"""What was found on each commit, for judging the changes made to it."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_aqe.store.database import compress, expand
from pytest_aqe.store.ledger import Ledger

KEPT_WHOLE, KEPT_SUMMARIES = 40, 2000
PYTEST, GATE = "pytest", "gate"


def save(
    ledger: Ledger, commit: str, source: str, now: float, summary: Mapping[str, Any], content: Any
) -> None:
    db, key = ledger.db, (ledger.environment, commit, source)
    row = *key, now, json.dumps(summary), compress(content)
    db.execute("INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?)", row)
    older = (
        "rowid IN (SELECT rowid FROM baselines WHERE environment = ?"
        " ORDER BY created DESC LIMIT -1 OFFSET ?)"
    )
    db.execute(f"DELETE FROM baselines WHERE {older}", (ledger.environment, KEPT_SUMMARIES))
    db.execute(
        f"UPDATE baselines SET content = NULL WHERE content IS NOT NULL AND {older}",
        (ledger.environment, KEPT_WHOLE),
    )


def summary_of(ledger: Ledger, commit: str, source: str) -> dict[str, Any] | None:
    row = ledger.db.execute(
        "SELECT summary FROM baselines"
        " WHERE environment = ? AND sha = ? AND source = ? AND content IS NOT NULL",
        (ledger.environment, commit, source),
    ).fetchone()
    return json.loads(row[0]) if row else None


def summaries(ledger: Ledger, source: str) -> list[dict[str, Any]]:
    """The oldest first."""
    query = "SELECT summary FROM baselines WHERE environment = ? AND source = ? ORDER BY created"
    return [json.loads(row) for (row,) in ledger.db.execute(query, (ledger.environment, source))]


def has(db: sqlite3.Connection, commit: str) -> bool:
    query = "SELECT 1 FROM baselines WHERE sha = ? AND content IS NOT NULL"
    return db.execute(query, (commit,)).fetchone() is not None


def nearest(
    db: sqlite3.Connection, environment: int | None, commits: Sequence[str]
) -> tuple[str, dict[str, dict[str, Any]]]:
    """The first of the commits that has any, and its summary and content from each source."""
    whole = "FROM baselines WHERE (?1 IS NULL OR environment = ?1) AND content IS NOT NULL"
    known = {sha for (sha,) in db.execute(f"SELECT sha {whole}", (environment,))}
    commit = next((each for each in commits if each in known), "")
    query = f"SELECT source, summary, content {whole} AND sha = ?2 ORDER BY created"
    rows = db.execute(query, (environment, commit))
    return commit, {source: json.loads(short) | expand(rest) for source, short, rest in rows}
