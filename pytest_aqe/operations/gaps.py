"""What to test next, and which tests run a line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pytest_aqe.coverage import gaps as finding
from pytest_aqe.coverage.covering import tests_running
from pytest_aqe.coverage.patch import changed_statements
from pytest_aqe.coverage.suite import Files
from pytest_aqe.errors import BadInput
from pytest_aqe.git import log
from pytest_aqe.git.changes import Patch, changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.operations.base import Project, Result, at_least
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.phrases import count, line_ranges, printable
from pytest_aqe.risk.knowledge import Knowledge
from pytest_aqe.store import runs

_PLACE = re.compile(r"(.+):(\d{1,9})")
_NEAREST, _SHOWN_TESTS = 3, 20


@dataclass(frozen=True)
class Gap:
    path: str
    first_line: int
    last_line: int
    statements: int
    function: str | None
    risk: float
    """Only for comparing gaps."""
    reasons: list[str]
    nearest_tests: list[str]

    def text(self) -> list[str]:
        where = f"{self.path}:{line_ranges([(self.first_line, self.last_line)])}"
        inside = f" in {self.function}" if self.function else ""
        return [
            f"{where}{inside}: {'; '.join((count(self.statements, 'statement'), *self.reasons))}",
            *(f"    near: {each}" for each in self.nearest_tests),
        ]


@dataclass(frozen=True)
class Line:
    path: str
    line: int
    status: str
    """Is "covered", "not covered", or "no statement"."""
    tests: list[str]
    """The passing tests that run it, those that run the least other code first."""

    def text(self) -> list[str]:
        where = f"{self.path}:{self.line}"
        if self.status == "covered" and not self.tests:
            return [f"{where} runs only at import, or in tests that failed."]
        if not self.tests:
            return [f"{where} is {self.status}."]
        rest = len(self.tests) - _SHOWN_TESTS
        return [
            f"{where} is run by {count(len(self.tests), 'test')}:",
            *(f"    {each}" for each in self.tests[:_SHOWN_TESTS]),
            *([f"    and {rest:,} more (--json lists all)"] if rest > 0 else []),
        ]


@dataclass(frozen=True)
class Gaps(Result):
    gaps: list[Gap]
    """The riskiest first."""
    total: int
    lines: list[Line]

    def text(self) -> str:
        rows = [row for line in self.lines for row in line.text()]
        rows += (row for gap in self.gaps for row in gap.text())
        if self.total > len(self.gaps):
            rows.append(f"and {count(self.total - len(self.gaps), 'more gap')} (see --limit)")
        return "\n".join(map(printable, rows)) or "No gaps: every statement is covered."


def gaps(
    project: Project,
    paths: Annotated[
        Sequence[str], "Files or folders to look in. FILE:LINE asks which tests run that line."
    ] = (),
    *,
    limit: Annotated[int, "How many gaps to list."] = 10,
) -> Gaps:
    """Rank the code that no test runs by risk, each with the tests that come nearest to it."""
    at_least(0, limit=limit)
    with last_run(project) as run:
        files = run.files
        places = [(project.name(m[1]), int(m[2])) for p in paths if (m := _PLACE.fullmatch(p))]
        folders = [project.name(each) for each in paths if not _PLACE.fullmatch(each)]
        whole = set(run.within(folders) if folders or not places else ())
        lines = _lines(run, files, places)
        wanted = [n for n in whole | {name for name, _ in places} if files[n].missing]
        found = [
            each
            for each in rank(run, wanted)
            if each.path in whole
            or any(name == each.path and each.first <= n <= each.last for name, n in places)
        ]
        return Gaps(_with_tests(run, files, found[:limit]), len(found), lines)


def _lines(run: LastRun, files: Files, places: list[tuple[str, int]]) -> list[Line]:
    asked, statuses = {}, {}
    for name, line in places:
        if name not in files:
            raise BadInput(f"{name} does not count towards coverage")
        file = files[name]
        is_inside = line <= (int(file.statements, 16) | int(file.continued, 16)).bit_length()
        first = changed_statements(file, Patch(1 << line, 0)) if is_inside else 0
        # Adding the first line to those that continue it carries through just them.
        below = int(file.continued, 16) | first
        asked[name, line] = file.sources, below & ~(below + first)
        statuses[name, line] = (
            "no statement" if not first else "not covered" if first & file.missing else "covered"
        )
    tests = tests_running(run.ledger, asked)
    return [Line(*place, statuses[place], tests[place]) for place in asked]


def rank(run: LastRun, wanted: list[str]) -> list[finding.Region]:
    if not wanted:
        return []
    files, repository = run.files, Repository.around(run.project.root)
    outlines = {name: outline for name in files if (outline := run.world.outline(name))}
    signals = finding.Signals(
        {}, {}, runs.failures_by_file(run.ledger.db), Knowledge.load(run.ledger.cache).files
    )
    if repository and repository.commit("HEAD"):
        patches = changed_lines(
            repository, log.commit_before(repository, finding.RECENT_DAYS), {*wanted}
        )
        recent = {name: changed_statements(files[name], each) for name, each in patches.items()}
        signals = signals._replace(recent_lines=recent, fixes=log.fixes_by_file(repository))
    run.save_cache()
    return finding.ranked(files, outlines, signals, wanted)


def _with_tests(run: LastRun, files: Files, regions: list[finding.Region]) -> list[Gap]:
    asked = {
        (place, step): (files[each.path].sources, lines)
        for place, each in enumerate(regions)
        for step, lines in enumerate(
            finding.approaches(each, files[each.path], run.world.outline(each.path))
        )
    }
    nearest: list[dict[str, str]] = [{} for _ in regions]
    for (place, _), tests in tests_running(run.ledger, asked).items():
        for nodeid in tests[:200]:  # one for all the parameters of a test
            nearest[place].setdefault(nodeid.partition("[")[0], nodeid)
    return [
        Gap(
            *each[:4],
            each.function.name if each.function else None,
            round(each.risk, 2),
            each.reasons,
            [*near.values()][:_NEAREST],
        )
        for each, near in zip(regions, nearest, strict=True)
    ]
