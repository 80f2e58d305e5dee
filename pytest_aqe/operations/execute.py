"""Runs the owed tests, and says briefly what came of it."""

import os
import re
import subprocess
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from pytest_aqe import processes
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.gate.soundness import unfinished
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result, now_and_then
from pytest_aqe.operations.last_run import read_report
from pytest_aqe.operations.selection import PytestArguments
from pytest_aqe.phrases import count, printable
from pytest_aqe.reports import terminal, writing
from pytest_aqe.store import database
from pytest_aqe.store.cache import Cache

_SHARE = re.compile(r"\[ *(\d+%)\]$")


@dataclass(frozen=True)
class Cause:
    failures: int
    message: str
    suspect: str
    """The changed line that is likeliest at fault, if any is."""
    example: str
    remarks: list[str]


@dataclass(frozen=True)
class Failure:
    id: str
    place: str
    message: str


@dataclass(frozen=True)
class Executed(Result):
    exit_code: int
    """That of pytest."""
    summary: str
    causes: list[Cause]
    failures: list[Failure]
    notices: list[str]
    unfinished: int

    def is_bad(self) -> bool:
        return bool(self.exit_code or self.unfinished)

    def text(self) -> str:
        lines = [self.summary, *self.notices]
        for each in self.causes[:10]:
            where = f", suspect {each.suspect}" if each.suspect else ""
            lines.append(f"- {count(each.failures, 'failure')}{where}: {each.message}")
            lines += (f"    {remark}" for remark in (f"as in {each.example}", *each.remarks))
        return "\n".join(map(printable, lines))


def _failure(entry: dict[str, Any]) -> Failure:
    own = entry["failure"]
    return Failure(entry["id"], f"{own['path']}:{own['line']}", own["message"])


def _is_run_as_module(project: Project) -> bool:
    """As the user last did. `python -m pytest` has another import path, which owes every test."""
    with closing(database.connect_or_forget(project.state)) as db:
        return Cache(db).get("as module", "") is not False


def _pytest(project: Project, args: list[str]) -> tuple[int, str]:
    tail, say = deque[str](maxlen=20), now_and_then(project.progress)
    with subprocess.Popen(
        processes.pytest_command(args, _is_run_as_module(project)),
        cwd=project.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            tail.append(line[:500].rstrip())
            if share := _SHARE.search(tail[-1]):
                say(f"{share[1]} of the owed tests have run")
    return process.returncode, Masker(os.environ).message("\n".join(tail))


def execute(project: Project, pytest_args: PytestArguments = ()) -> Executed:
    """Run the tests that the edits can reach, for the whole suite's verdict and its causes."""
    writing.clear(project.state / "reports")
    project.progress("running the owed tests")
    # Nobody sees the tracebacks, and with many failures they take most of the time.
    ours = "--aqe", f"--aqe-dir={project.state}", "-q", "--tb=line"
    code, output = _pytest(project, [*ours, *pytest_args])
    try:
        report = read_report(project)
    except AqeError as error:
        raise (BadInput if code == 4 else AqeError)(
            f"pytest exited with {code}:\n{output}"
        ) from error
    run, entries = report["run"], (*report["collection_errors"], *report["tests"])
    failures = [_failure(e) for e in entries if "failure" in e and not e.get("quarantined")]
    counts = {"failed": len(failures), "ran": run["ran"], "unaffected": run["fresh"]}
    counts |= {name: run[name] for name in ("owed", "deferred", "flaky") if run[name]}
    whole = (
        "the suite"
        if not (report["scope"]["is_narrowed"] or run["deferred"] or pytest_args)
        else "what ran"
    )
    left = len(unfinished(report))
    verdict = f"pytest exited with {code}" if code else f"{whole} is green"
    if left and not code:
        verdict = f"{count(left, 'owed test')} did not finish"
    return Executed(
        code,
        f"{verdict}: {', '.join(f'{number:,} {name}' for name, number in counts.items())}",
        [
            Cause(
                len(e["tests"]),
                e["message"],
                terminal.suspect(e),
                e["tests"][0],
                terminal.remarks(e),
            )
            for e in report["causes"]
        ],
        failures,
        report["notices"] + [output] * bool(code and not failures),
        left,
    )
