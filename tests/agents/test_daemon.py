import os
import signal
import time

from pytest_aqe.agents import workers
from pytest_aqe.agents.runner import Outcome
from pytest_aqe.hooks import Worker
from pytest_aqe.operations import events
from pytest_aqe.operations.base import Project

OWN = "triggers: {events: [run-failed, protocol-finished]}\nsteps: {a: {run: flaky}}"


def until(look):
    for _ in range(1000):
        if found := look():
            return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


def test_each_worker_runs_once_for_the_same_inputs(change):
    change.aqe()
    first = {
        each["name"]: each
        for each in change.json(
            "daemon",
            "run",
            "--once",
            env=change.env | {"PATH": "/usr/bin:/bin", "XDG_DATA_HOME": "/none"},
        )["workers"]
    }
    assert len(first) == 11
    assert {name for name, each in first.items() if each["status"] != "ok"} == {"security-scan"}
    assert first["coverage-tracker"]["last"]["result"]["total"]["lines"] == 6
    assert not (change.root / ".aqe/reports/gate.json").exists()
    change.write({"pyproject.toml": "[tool.aqe.daemon]\nsecurity-scan = false"})
    again = change.json("daemon", "run", "--once")["workers"]
    assert {each["name"] for each in again if each["runs"] == 2} == {
        "quality-gate",
        "defect-predictor",
        "compliance-checker",
    }


def test_it_is_one_for_a_project_outlives_kill_9_and_obeys_triggers(change):
    off = (
        f"{each.name} = false" for each in workers.aqe_workers() if each.name != "flaky-detector"
    )
    change.write(
        {"pyproject.toml": "\n".join(("[tool.aqe.daemon]", *off)), "aqe-protocols/own.yml": OWN}
    )
    state = change.root / ".aqe"
    try:
        first = change.json("daemon", "start")["pid"]
        assert change.json("daemon", "start")["pid"] == first
        os.kill(first, signal.SIGKILL)
        until(lambda: change.json("daemon", "status")["pid"] is None)
        assert change.json("daemon", "start")["pid"] not in (None, first)
        change.edit("shop.py", "* 3", "* 4")
        assert change.aqe().code == 1
        until(lambda: any(each.name == "protocol-finished" for each in events.read(state, 0)))
    finally:
        assert change.json("daemon", "stop")["pid"] is None
    started = [each.data for each in events.read(state, 0) if each.name == "protocol-started"]
    assert started == [{"protocol": "own", "trigger": "run-failed"}]


def test_what_it_keeps_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "KEPT", 5)
    project, large = Project.find(tmp_path), Outcome(0, {"rows": ["x" * 100] * 5000}, "done")
    for _ in range(20):
        assert workers.turn(project, Worker("own", 1, "own:run", inputs=()), lambda *_: large)
    assert [each.id for each in events.read(project.state, 0)] == [16, 17, 18, 19, 20]
    assert (project.state / "work.db").stat().st_size < 100_000
