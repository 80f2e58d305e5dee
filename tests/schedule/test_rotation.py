"""Passes expire, and the effort follows the risk."""

import json
import random
import sqlite3
from contextlib import closing

from pytest_aqe.evidence import History
from pytest_aqe.impact import rotation
from pytest_aqe.impact.rotation import DAY


def age(project, days):
    with closing(sqlite3.connect(project.root / ".aqe/state.db")) as db, db:
        db.execute("UPDATE tests SET verified = verified - ?", (days * DAY,))
        db.execute("DELETE FROM cache WHERE kind = 'rotation'")


def test_over_60_days_each_test_returns_in_time_and_the_load_is_even():
    draw = random.Random(0)
    history = {
        f"test_{n // 20}.py::test_{n}": History(
            "passed", draw.lognormvariate(-4, 2), runs=9, flakes=n % 50 == 0
        )
        for n in range(2000)
    }
    loads = []

    def passed(tests, now):
        turns = rotation.turns({nodeid: history[nodeid] for nodeid in tests})
        history.update((n, history[n]._replace(verified=now, turn=turns[n])) for n in tests)

    passed(list(history), 0)
    for day in range(1, 61):
        now = day * DAY + draw.uniform(-1800, 1800)
        due = rotation.expired(history, 7, now)
        assert all(
            now - each.verified <= rotation.period(each, 7) + 3600 for each in history.values()
        )
        loads.append((len(due), sum(history[nodeid].seconds for nodeid in due)))
        passed(due, now)
    for each in zip(*loads, strict=True):
        assert max(each) <= 2 * sum(each) / len(each)


def test_expiry_is_staggered_and_a_rerun_executes_nothing(wide):
    wide.write({"test_e2e.py": "import pytest\n@pytest.mark.e2e\ndef test_e2e(): pass\n"})
    wide.aqe()
    cycle = wide.json("plan")["cycle"]
    assert [(each["phase"], each["period_days"], each["tests"]) for each in cycle] == [
        ("unit", 7, 40),
        ("end-to-end", 14, 1),
    ]
    age(wide, 5)
    first = wide.aqe().ran
    assert 5 < len(first) < 35
    assert set(wide.reasons.values()) == {"its pass has expired, in the unit phase"}
    with closing(sqlite3.connect(wide.root / ".aqe/state.db")) as db, db:  # some hours pass at once
        (stored,) = db.execute("SELECT value FROM cache WHERE kind = 'rotation'").fetchone()
        earlier = json.loads(stored)["clock"] - 20_000
        db.execute(
            "UPDATE cache SET value = json_set(value, '$.clock', ?) WHERE kind = 'rotation'",
            (earlier,),
        )
        db.execute("UPDATE tests SET verified = verified - 20000")
    assert wide.aqe().ran == []
    age(wide, 2)
    assert len(wide.aqe().ran) == 40 - len(first)


def test_a_failure_that_rotation_finds_is_unexplained_and_then_a_miss(project):
    project.write({"test_a.py": "import posix\ndef test_a(): posix.stat('unseen')\n", "unseen": ""})
    project.aqe()
    (project.root / "unseen").unlink()
    assert project.aqe().code == 0
    age(project, 7)
    assert project.aqe().code == 1
    assert project.report["tests"][0]["doubt"] == "unexplained"
    project.aqe()
    assert project.json("history")["miss_rate"] == 1


def test_effort_rises_with_the_risk_of_the_change(shop):
    shop.write({"test_far.py": "def test_far(): pass\n"})
    shop.aqe()
    shop.edit("shop.py", "return 0", "return 0 * 1")
    run = shop.pytest("--aqe-effort=auto")
    assert (run.names, "aqe: effort: owed" in run.output) == ({"test_large"}, True)
    shop.edit("shop.py", "def price", "import threading\n\ndef price")
    shop.edit("shop.py", "0 * 1", "0 * 2")
    run = shop.pytest("--aqe-effort=auto")
    assert run.names == {"test_large", "test_small", "test_price"}
    assert "effort: neighbours, as shop.py uses threads" in run.output


def test_repeats_expose_a_test_that_passes_only_once(shop):
    once = "import posix\ndef test_once(): posix.mkdir('../made')\n"
    shop.write({"test_once.py": once})
    run = shop.pytest("--aqe-effort=repeats")
    assert (len(run.ran), run.failed, run.code) == (4, {"test_once.py::test_once"}, 1)
