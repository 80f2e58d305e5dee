"""The commands that start the server, a protocol or the daemon."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pytest_aqe import settings
from pytest_aqe.errors import AqeError, BadInput, needs_extra
from pytest_aqe.operations.base import Base, Project, Result, at_least
from pytest_aqe.reports.terminal import duration, printable
from pytest_aqe.store import work

with needs_extra("agents"):
    from pytest_aqe.agents import daemon, workers
    from pytest_aqe.agents import protocol as protocols
    from pytest_aqe.agents.coordinator import Coordinator, Orchestrated

_PATIENCE = 30


@dataclass(frozen=True)
class Ended(Result):
    def text(self) -> str:
        return ""


def mcp(
    project: Project,
    *,
    http: Annotated[bool, "Serve Streamable HTTP in place of stdio."] = False,
    host: Annotated[str, "The address to listen on."] = "127.0.0.1",
    port: Annotated[int, "The port. With 0, any free one."] = 8765,
    url: Annotated[str, "The URL that clients use, if it is another."] = "",
    issuer: Annotated[str, "The OAuth server whose tokens to accept."] = "",
    jwks: Annotated[str, "The URL of its keys."] = "",
) -> Ended:
    """Serve the operations to a coding agent, by the Model Context Protocol."""
    with needs_extra("agents"):
        from pytest_aqe.agents.http import serve
        from pytest_aqe.agents.server import Server

    # Read once, so that an agent cannot widen it by editing the file.
    project = replace(project, start=project.root, hosts=settings.read(project.root).allow_hosts)
    if http:
        serve(project, host, port, url, issuer, jwks)
    else:
        with closing(Server(project)) as server:
            server.run()
    return Ended()


def orchestrate(
    project: Project,
    *,
    protocol: Annotated[str, "Its name. `aqe protocols` lists them."],
    base: Base = None,
    given: Annotated[Sequence[str], "NAME=VALUE, for another of its parameters."] = (),
    jobs: Annotated[int, "How many steps may run at once."] = 4,
) -> Orchestrated:
    """Run a protocol, which is a graph of operations, such as morning-sync or tdd-cycle."""
    at_least(1, jobs=jobs)
    if not all("=" in each for each in given):
        raise BadInput("--given must be NAME=VALUE")
    values = dict(each.split("=", 1) for each in given) | ({"base": base} if base else {})
    return Coordinator(
        project, protocol.lower(), protocols.named(project.root, protocol), values
    ).run(jobs)


@dataclass(frozen=True)
class Protocols(Result):
    protocols: dict[str, str]

    def text(self) -> str:
        return "\n".join(printable(f"{name:<24}{about}") for name, about in self.protocols.items())


def listing(project: Project) -> Protocols:
    """List the built-in protocols and the project's own, and check each."""
    return Protocols(
        {n: protocols.read(f).description for n, f in protocols.files(project.root).items()}
    )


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
            said = " ".join(each.last["summary"]).strip()[:70] if each.last else ""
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
