"""--aqe-budget and --aqe-confidence."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from pytest_aqe.schedule.confidence import stopping_point


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_a_budget_defers_what_does_not_fit_and_the_gate_blocks(project, workers):
    project.plugins.append("xdist")
    tests = """
        import pytest, shop

        @pytest.fixture(scope="session", autouse=True)
        def rig():
            yield
            print("\\nTORN DOWN")

        def test_slow(): assert shop.fee()
        def test_quick(): assert shop.fee()
    """
    project.write({"shop.py": "def fee():\n    return 5\n", "test_a.py": tests})
    project.commit()
    project.aqe(*workers)
    with closing(sqlite3.connect(project.root / ".aqe/state.db")) as db, db:
        db.execute("UPDATE tests SET seconds = 7200 WHERE nodeid LIKE '%slow'")
    project.edit("shop.py", "5", "6")
    run = project.pytest("--aqe-budget=30m", "-rP", *workers)
    assert (run.code, run.names, run.output.count("TORN DOWN")) == (0, {"test_quick"}, 1)
    assert "deferred, and still owed: test_a.py::test_slow" in run.output
    assert project.report["coverage"]["status"] == "not measured"

    project.write({"out.txt": ""})
    verdict = project.json("gate", codes=(1,))
    assert verdict["blockers"] == [
        "Deferred tests: 1 owed test did not run, as the budget was spent"
    ]
    assert project.aqe(*workers).names == {"test_slow"}


def test_only_the_base_can_allow_deferral(wide):
    wide.write({"pyproject.toml": "[tool.aqe.gate]\nallow_deferred = true\n"})
    wide.edit("shop.py", "rate = 2", "rate = 1")
    run = wide.pytest("--aqe-budget=0.001")
    assert (run.code, run.ran, wide.report["run"]["deferred"]) == (0, [], 40)
    assert wide.json("gate")["decision"] == "warn"
    assert wide.json("gate", "--base=main", codes=(1,))["weakest"] == "deferred"


def test_confidence_stops_only_with_history_and_never_after_a_failure(wide):
    wide.edit("shop.py", "rate = 2", "rate = 1")
    run = wide.pytest("--aqe-confidence=0.9")
    assert len(run.ran) == 40
    assert "it takes 9 green and 5 red runs" in run.output
    assert wide.report["run"]["risk_point"] is None
    with closing(sqlite3.connect(wide.root / ".aqe/state.db")) as db, db:
        for point in [None] * 9 + [0.1] * 5:
            summary = json.dumps(wide.report["run"] | {"risk_point": point})
            db.execute("INSERT INTO runs VALUES (NULL, 1, 2e9, ?, '[]', NULL)", (summary,))

    wide.edit("shop.py", "rate = 1", "rate = 0")
    early = wide.pytest("--aqe-confidence=0.9")
    assert (early.code, wide.report["run"]["deferred"]) == (0, 40 - len(early.ran))
    assert 0 < len(early.ran) < 10
    assert len(wide.aqe().ran) == 40 - len(early.ran)

    wide.edit("shop.py", "rate = 0", "rate = 3")
    red = wide.pytest("--aqe-confidence=0.9")
    assert (red.code, len(red.ran)) == (1, 40)


def test_the_stopping_point_keeps_its_promise_on_new_runs():
    draw = random.Random(1)

    def point():
        return None if draw.random() < 0.6 else draw.random() ** 2

    exits = late = 0
    for _ in range(400):
        stop = stopping_point([{"risk_point": point()} for _ in range(120)], 0.95)
        for each in (point() for _ in range(20)):
            exits += each is None or each > stop
            late += each is not None and each > stop
    assert 0.01 < late / exits <= 0.05


def test_one_cause_that_fails_everything_ends_the_run(wide):
    wide.edit("shop.py", "rate = 2", "raise ConnectionRefusedError(111, f'port {n}')")
    run = wide.pytest("--aqe-budget=1h")
    assert "one cause is failing every test: ConnectionRefusedError" in run.output
    assert (run.code, 10 <= len(run.failed) < 40) == (1, True)
    assert len(wide.aqe().failed) == 40


@pytest.mark.parametrize(
    "flag", ["--aqe-budget=soon", "--aqe-budget=0", "--aqe-confidence=95", "--aqe-shard=0/2"]
)
def test_bad_values_are_named(project, flag):
    run = project.pytest(flag)
    assert (run.code, f"{flag.partition('=')[0]}: must be" in run.output) == (4, True)
