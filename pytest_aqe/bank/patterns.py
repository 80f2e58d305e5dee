"""What the bank remembers, and how a memory earns and loses its place."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_aqe import fingerprints
from pytest_aqe.bank import words

TIERS = ("short-term", "working", "long-term", "permanent")
# For each tier above the first: the uses that it takes, and the success and confidence to exceed.
_STEPS = ((3, 0.7, 0.6), (10, 0.8, 0.75), (30, 0.9, 0.85))
_WELL_USED, _IDLE_SECONDS, _HOPELESS = 10, 90 * 86_400, (5, 0.2)
DOMAINS = {
    "failure": "failures",
    "flaky-fix": "flakes",
    "closed-gap": "coverage",
    "generated-test": "coverage",
}


class Pattern(NamedTuple):
    id: str
    type: str
    text: str
    """Words by which it is found. Never source."""
    data: dict[str, Any]
    uses: int = 0
    trials: int = 0
    """How often its advice was put to the test."""
    successes: int = 0
    updated: float = 0.0

    @property
    def domain(self) -> str:
        return DOMAINS[self.type]

    @property
    def success(self) -> float:
        return self.successes / self.trials if self.trials else 0.0

    @property
    def confidence(self) -> float:
        return (self.successes + 1) / (self.trials + 2)

    @property
    def quality(self) -> float:
        return 0.3 * self.confidence + 0.2 * min(self.uses / _WELL_USED, 1) + 0.5 * self.success

    @property
    def tier(self) -> str:
        return TIERS[
            sum(self.uses >= n and self.success > s and self.confidence > c for n, s, c in _STEPS)
        ]

    def tried(self, has_helped: bool) -> "Pattern":
        return self._replace(trials=self.trials + 1, successes=self.successes + has_helped)

    def merged(self, other: "Pattern") -> "Pattern":
        """The greater counts and not their sums, as both may hold the same events."""
        newer, surer = (
            max(self, other, key=lambda e: e.updated),
            max(self, other, key=lambda e: e.trials),
        )
        return newer._replace(
            uses=max(self.uses, other.uses), trials=surer.trials, successes=surer.successes
        )


def new(kind: str, key: str, text: str, data: dict[str, Any]) -> Pattern:
    return Pattern(name(kind, key), kind, text, data)


def name(kind: str, key: str) -> str:
    return fingerprints.of_text(f"{kind}\0{key}")


def select(db: sqlite3.Connection, where: str = "1", *values: object) -> Iterator[Pattern]:
    query = f"SELECT {', '.join(Pattern._fields)} FROM patterns WHERE {where}"
    for number, kind, text, data, *rest in db.execute(query, values):
        yield Pattern(number, kind, text, json.loads(data), *rest)


def get(db: sqlite3.Connection, number: str) -> Pattern | None:
    return next(select(db, "id = ?", number), None)


def save(db: sqlite3.Connection, pattern: Pattern) -> None:
    """Its row stays the same while its text does, which is how an index knows what it lacks."""
    db.execute("DELETE FROM patterns WHERE id = ? AND text != ?", (pattern.id, pattern.text))
    db.execute(
        "INSERT INTO patterns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET data = excluded.data, uses = excluded.uses, trials = excluded.trials,"
        " successes = excluded.successes, updated = excluded.updated",
        (*pattern[:3], json.dumps(pattern.data), *pattern[4:], words.vector(pattern.text)),
    )


def prune(db: sqlite3.Connection, now: float) -> None:
    """Forget advice that keeps failing, and short-term memories that nothing has needed."""
    db.execute("DELETE FROM patterns WHERE trials >= ? AND successes < ? * trials", _HOPELESS)
    idle = select(db, "updated < ?", now - _IDLE_SECONDS)
    db.executemany(
        "DELETE FROM patterns WHERE id = ?", [(e.id,) for e in idle if e.tier == TIERS[0]]
    )
