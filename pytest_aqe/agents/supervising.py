"""The commands that start, stop and look at the daemon."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pytest_aqe.errors import AqeError, needs_extra
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import duration, printable
from pytest_aqe.store import work

with needs_extra("agents"):
    from pytest_aqe.agents import daemon, workers

_PATIENCE = 30


@dataclass(frozen=True)
class Health:
    name: str
    minutes: float
    status: str = "waiting"
    ran: float | None = None
    seconds: float = 0.0
    runs: int = 0
    errors_in_a_row: int = 0
    last: dict[str, Any] | None = None


@dataclass(frozen=True)
class Status(Result):
    pid: int | None
    """None if it is not running."""
    workers: list[Health]

    def text(self) -> str:
        lines = [
            f"The daemon is {f'running, as process {self.pid}' if self.pid else 'not running'}."
        ]
        for each in self.workers:
            ago = f"{duration(time.time() - each.ran)} ago" if each.ran else ""
            said = " ".join(" ".join(each.last["summary"]).split())[:120] if each.last else ""
            lines.append(f"{each.name:<24}{each.status:<9}{ago:>12}  {said}".rstrip())
        return "\n".join(map(printable, lines))


def status(project: Project) -> Status:
    """Show whether the daemon is running, and each worker's health and last result."""
    with work.connect(project.state) as db:
        rows = db.execute("SELECT name, status, ran, seconds, runs, errors, result FROM workers")
        known = {name: (*own, json.loads(result)) for name, *own, result in rows}
    found = [Health(e.name, e.minutes, *known.get(e.name, ())) for e in workers.chosen(project)]
    return Status(daemon.pid(project), found)


def run(
    project: Project, *, once: Annotated[bool, "Give each worker one turn, and end."] = False
) -> Status:
    """Run the daemon in the foreground."""
    own = daemon.Daemon(project)
    own.once() if once else own.serve()
    return status(project)


def start(project: Project) -> Status:
    """Start the daemon in the background, unless it is running."""
    daemon.Daemon(project)  # so that a fault in the settings is told here
    if not daemon.pid(project):
        command = [
            sys.executable,
            "-P",
            "-m",
            "pytest_aqe",
            "daemon",
            "run",
            f"--aqe-dir={project.state}",
        ]
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = subprocess.Popen(command, cwd=project.root, start_new_session=True, **quiet)
        _await(lambda: daemon.pid(project) or process.poll() is not None)
        if not daemon.pid(project):
            raise AqeError("the daemon did not start: `aqe daemon run` shows why")
    return status(project)


def stop(project: Project) -> Status:
    """Stop the daemon, and whatever it is running."""
    if pid := daemon.pid(project):
        os.kill(pid, signal.SIGTERM)
        _await(lambda: daemon.pid(project) != pid)
    return status(project)


def _await(is_done: Callable[[], object]) -> None:
    end = time.monotonic() + _PATIENCE
    while not is_done():
        if time.monotonic() > end:
            raise AqeError(f"the daemon did not answer within {_PATIENCE}s")
        time.sleep(0.05)
