"""Keeps the store from growing without end."""

from pytest_aqe.store.ledger import Ledger
from pytest_aqe.store.versions import unpack_ids

KEPT_SNAPSHOTS, KEPT_VERSIONS, KEPT_ENVIRONMENTS = 8, 3, 32
# Finding what nothing refers to reads all evidence, so it is not done on each run.
_SWEEP_EVERY = 16


def prune(ledger: Ledger, run: int) -> None:
    db, snapshots = ledger.db, ledger.snapshot_ids()
    for number in snapshots[KEPT_SNAPSHOTS:]:
        db.execute("DELETE FROM evidence WHERE snapshot = ?", (number,))
        db.execute("DELETE FROM snapshots WHERE id = ?", (number,))
    if run % _SWEEP_EVERY == 0 and snapshots:
        ledger.reload()
        _drop_old_evidence(ledger)
        _drop_unused(ledger)


def _drop_old_evidence(ledger: Ledger) -> None:
    db = ledger.db
    for is_path in (False, True):
        versions = ledger.evidence(is_path).values()
        ledger.drop_rows(old.row for each in versions for old in each[KEPT_VERSIONS:])
    idle = "SELECT id FROM environments ORDER BY used DESC LIMIT -1 OFFSET ?"
    for table in ("evidence", "snapshots", "tests", "sharers"):
        db.execute(f"DELETE FROM {table} WHERE environment IN ({idle})", (KEPT_ENVIRONMENTS,))
    db.execute(
        "DELETE FROM snapshots WHERE id NOT IN (SELECT snapshot FROM evidence) AND id != ?",
        (ledger.snapshot_ids()[0],),
    )


def _drop_unused(ledger: Ledger) -> None:
    db = ledger.db
    used: set[int] = set()
    sources: set[tuple[str, str]] = set()
    distributions: set[str] = set()
    for (inputs,) in db.execute("SELECT inputs FROM evidence"):
        used.update(unpack_ids(inputs))
    for (number,) in db.execute("SELECT id FROM snapshots").fetchall():
        snapshot = ledger.snapshot(number)
        sources.update(snapshot.sources.items())
        distributions.update(snapshot.distributions)
        used.update(snapshot.session, *(each.inputs for each in snapshot.modules.values()))
    for key, ids in ledger.versions.slice_ids().items():
        if key not in sources:
            db.execute("DELETE FROM versions WHERE path = ? AND digest = ?", key)
        elif not used.issuperset(ids):
            version = ledger.versions.get(*key)
            version.slices = {n: each for n, each in version.slices.items() if n in used}
            version.is_changed = True
    ledger.versions.save()
    unused = ((number,) for number in ledger.inputs.values() if number not in used)
    db.executemany("DELETE FROM inputs WHERE id = ?", unused)
    ledger.reload()
    digests = {digest for _, digest in sources}
    gone = ((digest,) for digest in ledger.cache.outline_digests() - digests)
    db.executemany("DELETE FROM outlines WHERE digest = ?", gone)
    ledger.cache.keep_only("distribution", distributions)
    ledger.cache.keep_only("repeated", {path for path, _ in sources})
