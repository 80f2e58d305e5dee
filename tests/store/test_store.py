import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pytest_aqe.store import database, runs, schema
from pytest_aqe.store.prune import KEPT_SNAPSHOTS


def test_migration_keeps_what_was_stored(tmp_path, monkeypatch):
    with closing(database.connect(tmp_path)) as db:
        runs.add(db, 1, 0, {"ran": 7}, [], [])
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ["CREATE TABLE later (x)"]])
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    with closing(database.connect(tmp_path)) as db:
        assert [each["ran"] for each in runs.summaries(db)] == [7]
        assert db.execute("SELECT * FROM later").fetchall() == []


def test_history_is_bounded(monkeypatch):
    rows = [("test", "passed", 0.1, None)]
    monkeypatch.setattr(runs, "KEPT_BYTES", 50 * len(database.compress(rows)))
    with closing(database.connect_in_memory()) as db:
        for _ in range(runs.KEPT_RUNS + 20):
            runs.add(db, 1, 0, {}, rows, [])
        kept = db.execute("SELECT count(*), count(results) FROM runs").fetchone()
    assert kept == (runs.KEPT_RUNS, 50)


def test_old_versions_are_dropped_and_selection_still_holds(shop):
    for _ in range(15):
        shop.edit("shop.py", "return 5", "return 5 + 0")
        assert shop.aqe().names == {"test_small"}
    with closing(sqlite3.connect(shop.root / ".aqe/state.db")) as db:
        (versions,) = db.execute("SELECT count(*) FROM versions WHERE path = 'shop.py'").fetchone()
    assert 1 < versions < KEPT_SNAPSHOTS
    shop.edit("shop.py", "return 0", "return 1")
    assert shop.aqe().names == {"test_large"}


def test_store_names_no_absolute_path_of_the_project(shop):
    with closing(sqlite3.connect(shop.root / ".aqe/state.db")) as db:
        snapshots = [
            database.expand(each) for (each,) in db.execute("SELECT content FROM snapshots")
        ]
        assert str(shop.root) not in "".join(db.iterdump()) + repr(snapshots)


@pytest.mark.parametrize("store", ["state-1.db.gz", "state-2.db.gz"])
def test_what_a_release_stored_opens_whole(project, store):
    released, folder = Path(__file__).with_name("released"), project.root / ".aqe"
    folder.mkdir()
    (folder / "state.db").write_bytes(gzip.decompress((released / store).read_bytes()))

    def rows(db, tables):
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}

    with closing(sqlite3.connect(folder / "state.db")) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        before = rows(db, tables)
    with closing(database.connect(folder)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (schema.VERSION,)
        assert rows(db, tables) == before
    assert project.json("history")["runs"] == 3
    project.json("brain", "import", str(released / "brain-1.zip"))
