"""Prunes the bank."""

import time
from collections import Counter
from dataclasses import dataclass

from pytest_aqe.bank import patterns
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import count
from pytest_aqe.store import database


@dataclass(frozen=True)
class Consolidated(Result):
    forgotten: int
    tiers: dict[str, int]

    def text(self) -> str:
        kept = ", ".join(f"{number:,} {tier}" for tier, number in self.tiers.items())
        return f"Forgot {count(self.forgotten, 'pattern')}. Kept: {kept or 'none'}."


def consolidate(project: Project) -> Consolidated:
    """Forget advice that keeps failing and memories that nothing has needed, and count the rest."""
    with project.store() as db, database.transaction(db):
        before = db.total_changes
        patterns.prune(db, time.time())
        tiers = Counter(each.tier for each in patterns.select(db))
        return Consolidated(db.total_changes - before, dict(tiers.items()))
