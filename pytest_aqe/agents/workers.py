"""The daemon's built-in workers, and one turn of a worker."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pytest_aqe import fingerprints, hooks, settings
from pytest_aqe.agents.paging import Pages
from pytest_aqe.agents.runner import Outcome
from pytest_aqe.git.repository import Repository
from pytest_aqe.hooks import Worker, hookimpl
from pytest_aqe.listing import project_files
from pytest_aqe.operations import events
from pytest_aqe.operations.base import Project
from pytest_aqe.operations.last_run import run_stamp
from pytest_aqe.operations.registry import BY_COMMAND
from pytest_aqe.store import work

_MOST_SECONDS = 1800
Call = Callable[[str, Mapping[str, Any], float], Outcome]


@hookimpl
def aqe_workers() -> list[Worker]:
    """None of them runs tests or writes a report, so none can disturb a run of the user's."""
    return [
        Worker("test-health", 5, "brain tests"),
        Worker("quality-gate", 5, "gate", {"dry_run": True}, ("run", "code")),
        Worker("coverage-tracker", 10, "coverage"),
        Worker("regression-monitor", 10, "history compare"),
        Worker("flaky-detector", 15, "flaky"),
        Worker("defect-predictor", 15, "analyze diff", inputs=("code",)),
        Worker("security-scan", 30, "security audit", inputs=("code",)),
        Worker("learning-consolidation", 30, "brain consolidate"),
        Worker("compliance-checker", 30, "analyze imports", inputs=("code",)),
        Worker("performance-baseline", 60, "history"),
        Worker("tuning", 7 * 24 * 60, "tune"),
    ]


def chosen(project: Project) -> list[Worker]:
    offered = hooks.manager([sys.modules[__name__]]).hook.aqe_workers()[::-1]
    known, own = {w.name: w for each in offered for w in each}, settings.read(project.root).daemon
    minutes = (
        "a number of minutes above 0, or false",
        lambda v: v is False or (type(v) in (int, float) and 0 < v < 1e7),
    )
    settings.check(own, dict.fromkeys(known, minutes), "[tool.aqe.daemon]")
    return [
        w._replace(minutes=own.get(name, w.minutes))
        for name, w in known.items()
        if own.get(name, True)
    ]


def _code_stamp(project: Project) -> str:
    found: list[object] = []
    for name in project_files(project.root):
        with suppress(OSError):
            found += name, (status := os.stat(project.root / name)).st_ctime_ns, status.st_size
    repository = Repository.around(project.root)
    return fingerprints.of_text(repr((found, repository and repository.commit("HEAD"))))


def turn(project: Project, worker: Worker, call: Call) -> bool:
    """Whether it had anything to do."""
    run = "run" in worker.inputs and run_stamp(project)
    if run == 0 and "run" in worker.inputs:  # pytest is running, or never has
        return False
    inputs = f"{run} {'code' in worker.inputs and _code_stamp(project)} {worker[2:]}"
    with work.connect(project.state) as db:
        query = "SELECT inputs, status, runs, errors FROM workers WHERE name = ?"
        last, status, runs, errors = db.execute(query, (worker.name,)).fetchone() or ("", "", 0, 0)
    if worker.inputs and inputs == last and status != "error":
        return False
    start, operation = time.time(), BY_COMMAND.get(worker.run)
    outcome = call(operation.location if operation else worker.run, worker.arguments, _MOST_SECONDS)
    if run and run != run_stamp(project):  # it may have read half of each of two runs
        return False
    result = json.loads(Pages().first(outcome.data))
    result.pop("more", None)
    lines = outcome.text.strip().splitlines() if outcome.code else []
    why = [each for each in lines if each.startswith("NOT MEASURED")] or lines
    kept = json.dumps({"summary": [each[:200] for each in why[:3]], "result": result})
    errors = errors + 1 if outcome.status == "error" else 0
    row = worker.name, inputs, start, time.time() - start, outcome.status, runs + 1, errors, kept
    with work.connect(project.state) as db:
        db.execute("INSERT OR REPLACE INTO workers VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
    events.emit(project, "worker-finished", worker=worker.name, status=outcome.status)
    return True
