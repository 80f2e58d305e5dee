"""Explains the selection. pytest itself is asked, so the answer holds for its settings."""

import json
import linecache
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pytest_aqe import processes
from pytest_aqe.errors import AqeError, BadInput, hint, writing_to
from pytest_aqe.evidence import path_of
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result, Use, seconds_in
from pytest_aqe.phrases import count, duration, printable
from pytest_aqe.reports import terminal
from pytest_aqe.reports.files import write_whole
from pytest_aqe.schedule import shards
from pytest_aqe.settings import matches

_SHOWN = 30
PytestArguments = Annotated[
    Sequence[str], "The arguments that you give pytest, after `--`.", Use.PYTEST
]


@dataclass(frozen=True)
class Reason:
    kind: str
    text: str
    path: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class PlannedTest:
    id: str
    owed: bool
    seconds: float
    """How long it has taken before."""
    reason: Reason | None
    chance: float | None
    """Of failing, if anything is known of it."""


@dataclass(frozen=True)
class Phase:
    phase: str
    period_days: float
    tests: int
    seconds: float
    due: list[int]
    """How many passes expire today, tomorrow and so on."""

    def text(self) -> str:
        due = " ".join(map(str, self.due[:15]))
        return (
            f"  {self.phase:<12} within {self.period_days:g} days: {count(self.tests, 'test')}"
            f" ({duration(self.seconds)}); due by day from today: {due}"
        )


@dataclass(frozen=True)
class Selection(Result):
    owed: list[PlannedTest]
    """In the order in which they would run."""
    unaffected: int
    seconds_saved: float
    notices: list[str]
    effort: dict[str, Any] | None
    cycle: list[Phase]
    shards: int
    """As many as it takes to end within the target, going by the recorded times."""

    def text(self) -> str:
        seconds = duration(sum(each.seconds for each in self.owed))
        lines = [
            *map(printable, self.notices),
            f"{count(len(self.owed), 'test')} owed ({seconds}),"
            f" {self.unaffected:,} unaffected ({duration(self.seconds_saved)})",
            *terminal.reasons(map(asdict, self.owed), most=10),
        ]
        if self.owed:
            lines += ("", "In order:", *(f"  {printable(each.id)}" for each in self.owed[:_SHOWN]))
        if len(self.owed) > _SHOWN:
            lines.append(f"  and {len(self.owed) - _SHOWN:,} more (--json lists all)")
        if self.effort:
            lines += (
                "",
                printable("; ".join((f"Effort: {self.effort['tier']}", *self.effort["reasons"]))),
            )
        if self.shards > 1:
            lines += ("", f"It would take {self.shards} shards to meet the target.")
        if self.cycle:
            lines += ("", "Rotation:", *(each.text() for each in self.cycle))
        return "\n".join(lines)


@dataclass(frozen=True)
class Explanation(Result):
    tests: list[PlannedTest]
    source: dict[str, str]
    """The text of each line that a reason names, by "path:line"."""
    notices: list[str]

    def text(self) -> str:
        lines = list(self.notices)
        for test in self.tests:
            if test.reason is None:
                lines.append(f"{test.id} is not owed: nothing that it used has changed.")
                continue
            lines.append(f"{test.id} is owed: {test.reason.text}.")
            if quoted := self.source.get(f"{test.reason.path}:{test.reason.line}"):
                lines.append(f"  {test.reason.line:>5} | {quoted}")
        return "\n".join(map(printable, lines))


def plan(
    project: Project,
    pytest_args: PytestArguments = (),
    *,
    output: Annotated[Path | None, "Freeze the plan in this file, for --aqe-plan."] = None,
    target: Annotated[str, "How long the tests of a shard may take."] = "5m",
) -> Selection:
    """Show which tests are owed, in order, and why. No test is run."""
    seconds = seconds_in(target=target)
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        report = _ask_pytest(project, pytest_args, f"--aqe-freeze={scratch}/plan.json")
        frozen = shards.FrozenPlan.read(Path(scratch, "plan.json"))
    if output:
        with writing_to(output):
            write_whole(project.start / output, frozen.to_json())
    run = report["run"]
    return Selection(
        [each for each in _tests(report) if each.owed],
        *(run["fresh"], run["seconds_saved"], report["notices"], run.get("effort")),
        [Phase(**each) for each in report["cycle"]],
        shards.suggest(frozen, seconds),
    )


def why(
    project: Project,
    nodeid: Annotated[str, "A test's id, or the start of several, such as a file or a class."],
    pytest_args: PytestArguments = (),
) -> Explanation:
    """Explain why a test is owed, down to the changed line, or why it is not."""
    report = _ask_pytest(project, pytest_args)
    everything = _tests(report)
    given = path_of(nodeid)
    wanted = (nodeid, project.name(given) + nodeid[len(given) :])
    if not (tests := [each for each in everything if matches(each.id, wanted)]):
        raise BadInput(f"pytest selects no test {nodeid}{hint(nodeid, (e.id for e in everything))}")
    places = {(t.reason.path, t.reason.line) for t in tests if t.reason}
    source = {f"{p}:{line}": _line(project.root / p, line) for p, line in places if p and line}
    return Explanation(tests, source, report["notices"])


def _line(path: Path, number: int) -> str:
    return Masker(os.environ)(linecache.getline(str(path), number).strip())


def _tests(report: dict[str, Any]) -> list[PlannedTest]:
    return [
        PlannedTest(
            each["id"],
            each["status"] == "owed",
            each["seconds"],
            Reason(**each["reason"]) if "reason" in each else None,
            (chance := report["chances"].get(each["id"])) and round(chance, 4),
        )
        for each in report["tests"]
    ]


def _ask_pytest(project: Project, args: Sequence[str], *more: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        file = Path(scratch, "plan.json")
        ours = ("--aqe", f"--aqe-dir={project.state}", f"--aqe-show-plan={file}", "--collect-only")
        done = processes.run_pytest([*ours, *more, "-qq", *args], project.root, os.environ)
        if done.returncode not in (0, 5) or not file.exists():
            output = Masker(os.environ).message("\n".join(done.stdout.strip().splitlines()[-20:]))
            error = BadInput if done.returncode == 4 else AqeError
            raise error(f"pytest could not collect the tests:\n{output}")
        return dict(json.loads(file.read_bytes()))
