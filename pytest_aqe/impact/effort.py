"""Chooses how much more than the owed tests to run, by trust and by the change's risk."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pytest_aqe.evidence import Evidence, History, path_of
from pytest_aqe.impact.changes import Changes
from pytest_aqe.settings import TIERS
from pytest_aqe.source.diff import Diff
from pytest_aqe.store import runs
from pytest_aqe.store.ledger import Ledger

_MANY_FILES, _MANY_STATEMENTS, _OFTEN_AT_FAULT = (5, 20), (100, 500), 3
_NOT_KNOWN = ("experience", "recent_experience", "local_experience", "is_fix", "decisions")
_CONCURRENCY = frozenset(("threading", "_thread", "multiprocessing", "concurrent"))


class Effort(NamedTuple):
    tier: str = TIERS[0]
    reasons: list[str] = []

    def reaches(self, tier: str) -> bool:
        return TIERS.index(self.tier) >= TIERS.index(tier)


def choose(
    asked: str, changes: Changes | None, history: Mapping[str, History], ledger: Ledger
) -> Effort:
    if asked != "auto":
        return Effort(asked)
    found = list(_grounds(changes, history, ledger)) if changes and changes.differences else []
    steps = min(sum(each for each, _ in found), len(TIERS) - 1)
    return Effort(TIERS[steps], [text for _, text in found])


def _grounds(
    changes: Changes, history: Mapping[str, History], ledger: Ledger
) -> Iterator[tuple[int, str]]:
    """Each with the number of tiers that it adds."""
    if doubted := sum(bool(each.doubt) for each in history.values()):
        yield 1, f"tests have failed with no change that was seen ({doubted})"
    if any(kind == "installed" for kind, _ in changes.differences):
        yield 2, "installed packages changed"
    edited = {path: diff for path, diff in changes.diffs.items() if diff.edits}
    code = {path: diff for path, diff in edited.items() if path not in changes.test_files}
    statements = sum(len(each.edits) for each in code.values())
    sizes = zip(_MANY_FILES, _MANY_STATEMENTS, strict=True)
    if size := sum(len(code) >= files or statements >= most for files, most in sizes):
        yield size, f"the change is large (statements: {statements}, files: {len(code)})"
    elif code and (chance := _risk(edited, ledger)):
        yield 1, f"changes like it have held a defect {chance:.0%} of the time"
    failures = runs.failures_by_file(ledger.db) if code else {}
    if faulty := [path for path in code if failures.get(path, 0) >= _OFTEN_AT_FAULT]:
        yield 1, f"tests have often failed in {faulty[0]}"
    for path, diff in code.items():
        if any(each.module.partition(".")[0] in _CONCURRENCY for each in diff.new.imports):
            yield 1, f"{path} uses threads or processes"
            break


def _risk(edited: Mapping[str, Diff], ledger: Ledger) -> float:
    """Only if it is high, and by a model of this project's own history."""
    from pytest_aqe.git.edits import Change, Edit
    from pytest_aqe.risk.knowledge import HIGH, Knowledge

    if not (known := Knowledge.load(ledger.cache)).own:
        return 0
    # Statements stand for lines, since the run compares with its evidence and not with a commit.
    edits = [
        Edit(path, path, [(0, int(each.old >= 0), int(each.new >= 0)) for each in diff.edits], 0)
        for path, diff in edited.items()
    ]
    measures = known.past.measure(Change(time.time(), "", False, edits))
    chance = known.model.chance({n: v for n, v in measures.items() if n not in _NOT_KNOWN})
    return chance if chance >= HIGH else 0


def neighbours(
    changes: Changes, ledger: Ledger, fresh: Mapping[str, Evidence], reached: Collection[str]
) -> list[str]:
    """The fresh tests that run any of a changed file, or share a file with a reached test."""
    sources, files = changes.snapshot.sources, set(map(path_of, reached))
    slices = {
        number
        for path, diff in changes.diffs.items()
        if diff.edits
        for number in ledger.versions.get(path, sources[path]).hit_by(-1)
    }
    return [
        n for n, each in fresh.items() if path_of(n) in files or not slices.isdisjoint(each.inputs)
    ]
