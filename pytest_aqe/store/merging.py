"""Joins stores that began as one and went their own ways, as those of shards do.

Of each test, the latest word counts, and only evidence that goes with that word is taken.
"""

import sqlite3
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from typing import Any

from pytest_aqe.bank import patterns
from pytest_aqe.evidence import FAILING, UNKNOWN, History, Module, Snapshot
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.ledger import OF_FAILURES, Ledger


class _Source:
    """The present snapshot of one store, with its inputs under the target's ids."""

    def __init__(self, ledger: Ledger, target: Ledger) -> None:
        self.ledger, self.history = ledger, ledger.history()
        self.number = ledger.snapshot_ids()[0]
        snapshot = ledger.snapshot(self.number)
        self._ids = {number: target.input_id(*each) for each, number in [*ledger.inputs.items()]}
        self._take_slices(snapshot, target)
        self.evidence = {
            is_path: ledger.evidence_at(self.number, is_path)
            for is_path in (False, True, OF_FAILURES)
        }
        self.snapshot = snapshot._replace(
            values={self._ids[n]: each for n, each in snapshot.values.items() if n in self._ids},
            modules={
                p: m._replace(inputs=self.moved(m.inputs)) for p, m in snapshot.modules.items()
            },
            session=self.moved(snapshot.session),
        )

    def _take_slices(self, snapshot: Snapshot, target: Ledger) -> None:
        last, outlines = target.counter("slice"), target.cache.outline_digests()
        for path, digest in snapshot.sources.items():
            theirs, ours = self.ledger.versions.get(path, digest), target.versions.get(path, digest)
            move_arcs = ours.adopt_arcs(list(theirs.arcs))
            for number, each in [*theirs.slices.items()]:
                if (own := ours.find(moved := each._replace(arcs=move_arcs(each.arcs)))) is None:
                    ours.put(own := (last := last - 1), moved)
                self._ids[number] = own
            if digest not in outlines and (outline := self.ledger.cache.outline(digest)):
                target.cache.put_outline(digest, outline)
        target.set_counter("slice", last)

    def moved(self, inputs: Iterable[int]) -> list[int]:
        # An id that has no meaning any more is one that nothing can match.
        return sorted({self._ids[number] for number in inputs if number in self._ids})


def _agree(one: Mapping[str, object], other: Mapping[str, object]) -> bool:
    return all(one[key] == other[key] for key in one.keys() & other.keys())


def _are_alike(one: Snapshot, other: Snapshot) -> bool:
    return (
        (one.settings, one.distributions) == (other.settings, other.distributions)
        and _agree(one.sources, other.sources)
        and _agree(one.importable, other.importable)
        and _agree(*({n: d for n, d in each.data.items() if d != UNKNOWN} for each in (one, other)))
    )


def _union(one: Snapshot, other: Snapshot) -> Snapshot:
    def both(first: Iterable[Any], second: Iterable[Any]) -> list[Any]:
        return sorted({*first, *second})

    def module(first: Module, second: Module) -> Module:
        return first._replace(
            inputs=both(first.inputs, second.inputs), writes=first.writes | second.writes
        )

    return one._replace(
        sources=one.sources | other.sources,
        values=one.values
        | {n: own if one.values.get(n, own) == own else UNKNOWN for n, own in other.values.items()},
        modules=one.modules
        | {p: module(one.modules.get(p, m), m) for p, m in other.modules.items()},
        session=both(one.session, other.session),
        plugins=both(one.plugins, other.plugins),
        package_users=one.package_users
        | {
            p: both(one.package_users.get(p, ()), users) for p, users in other.package_users.items()
        },
        roots=both(one.roots, other.roots),
        importable=one.importable | other.importable,
        data=one.data | other.data,
    )


def _merge_environment(target: Ledger, others: list[Ledger], failed: Collection[str]) -> None:
    own = target.history()
    latest: dict[str, History] = {}
    for history in (own, *(each.history() for each in others)):
        for nodeid, past in history.items():
            latest[nodeid] = max(
                latest.get(nodeid, past),
                past,
                key=lambda each: (nodeid in failed and each.outcome in FAILING, each.updated, each),
            )
    sources = [_Source(each, target) for each in (target, *others) if each.snapshot_ids()]
    outdated = {nodeid: past for nodeid, past in latest.items() if own.get(nodeid) != past}
    target.drop_evidence(False, outdated)
    target.drop_evidence(OF_FAILURES, outdated)
    target.save_history(outdated)
    _take_sharers(target, others, outdated)
    groups: list[tuple[Snapshot, list[_Source]]] = []
    for source in sorted(
        sources, key=lambda each: max((h.updated for h in each.history.values()), default=0)
    ):
        alike = next((each for each in groups if _are_alike(each[0], source.snapshot)), None)
        groups = [each for each in groups if each is not alike]
        members = [*(alike[1] if alike else ()), source]
        groups.append((_union(alike[0], source.snapshot) if alike else source.snapshot, members))
    for snapshot, members in groups:
        number = target.add_snapshot(snapshot)
        for source in members:
            for is_path, rows in source.evidence.items():
                kept = {
                    n: row
                    for n, row in rows.items()
                    if is_path is True or source.history.get(n) == latest.get(n)
                }
                target.add_evidence(
                    is_path, number, ((n, source.moved(r[0]), r[1]) for n, r in kept.items())
                )
    target.versions.save()
    target.save_shared_seconds(reduce(dict.__or__, (each.shared_seconds() for each in others)))


def _take_sharers(target: Ledger, others: list[Ledger], outdated: Mapping[str, History]) -> None:
    stale = {
        n: s._replace(writes={})
        for n, s in target.sharers(with_fills=True).items()
        if s.at in outdated
    }
    target.save_sharers(stale)
    for other in others:
        history, sharers = other.history(), other.sharers(with_fills=True)
        target.save_sharers(
            {
                n: s
                for n, s in sharers.items()
                if s.at in outdated and history.get(s.at) == outdated[s.at]
            }
        )


def _take_history(target: Ledger, other: Ledger) -> None:
    db, own, theirs = target.db, target.environment, other.environment
    known = {
        each for (each,) in db.execute("SELECT created FROM runs WHERE environment = ?", (own,))
    }
    query = "SELECT created, summary, failures, results FROM runs WHERE environment = ? ORDER BY id"
    rows = ((own, *row) for row in other.db.execute(query, (theirs,)) if row[0] not in known)
    db.executemany("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", rows)
    query = "SELECT ?, sha, source, created, summary, content FROM baselines WHERE environment = ?"
    db.executemany(
        "INSERT OR IGNORE INTO baselines VALUES (?, ?, ?, ?, ?, ?)",
        other.db.execute(query, (own, theirs)),
    )
    for kind in ("files in order", "rotation"):
        if (value := other.cache.get(kind, str(theirs))) is not None:
            target.cache.put(kind, str(own), value)


def merge(
    db: sqlite3.Connection, others: list[sqlite3.Connection], failed: Collection[str]
) -> None:
    """Call it inside a write transaction. A failure of a test in `failed` outweighs any pass."""
    names = [{name for (name,) in each.execute("SELECT name FROM environments")} for each in others]
    for name in sorted(set().union(*names)):
        target = Ledger(db, name, Cache(db))
        sources = [
            Ledger(each, name, Cache(each))
            for each, own in zip(others, names, strict=True)
            if name in own
        ]
        _merge_environment(target, sources, failed)
        for source in sources:
            _take_history(target, source)
        target.cache.save()
    for other in others:
        db.executemany(
            "INSERT OR IGNORE INTO tunings VALUES (?, ?, ?, ?)",
            other.execute("SELECT * FROM tunings"),
        )
        for pattern in patterns.select(other):
            patterns.save(db, pattern.merged(patterns.get(db, pattern.id) or pattern))
        rows = other.execute("SELECT * FROM measures")
        db.executemany("INSERT OR IGNORE INTO measures VALUES (?, ?, ?, ?)", rows)
        # These hold anywhere. The first tells what the removal of a distribution reaches.
        rows = other.execute(
            "SELECT * FROM cache WHERE kind IN ('distribution', 'scan', 'risk', 'repeated')"
        )
        db.executemany("INSERT OR IGNORE INTO cache VALUES (?, ?, ?)", rows)
    if others and not db.execute("SELECT 1 FROM cache WHERE kind = 'catalogue'").fetchone():
        rows = others[0].execute("SELECT * FROM cache WHERE kind IN ('catalogue', 'shape')")
        db.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", rows)
