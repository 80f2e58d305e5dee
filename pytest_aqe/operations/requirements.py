"""Requirements beside their tests."""

import json
import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pytest_aqe import bits, documents, processes, settings
from pytest_aqe.checks.requirements import reading, wording
from pytest_aqe.checks.requirements.reading import LINKS, Requirement
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.evidence import FAILING, path_of
from pytest_aqe.findings import Checked, CheckRequest, Finding, Level, Rule
from pytest_aqe.git.changes import changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.listing import project_files
from pytest_aqe.masking import Masker
from pytest_aqe.operations import checking, graph
from pytest_aqe.operations.base import Base, Project, Use
from pytest_aqe.operations.checking import Audit
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import count, printable, some
from pytest_aqe.settings import matches

EXPECTED: settings.Expected = {"paths": settings.TEXTS, "id_pattern": settings.TEXT}
_USUAL, _MAX_BYTES = ("*.feature", "*requirements*.md"), 2_000_000
_RULES: dict[str, tuple[Level, str, str]] = {
    "failing": ("error", "A requirement's test fails", "Mend the code or the test."),
    "untested": (
        "warning",
        "No passing test shows a requirement",
        "Link one: @pytest.mark.requirement(ID).",
    ),
    "unknown": ("error", "A test is linked to an id that no requirement has", "Correct the id."),
    "duplicate": ("error", "Two requirements have one id", "Give one another id."),
    "untestable": (
        "warning",
        "A requirement's wording cannot be tested",
        "Say what can be seen or measured.",
    ),
}


@dataclass(frozen=True)
class Row:
    id: str
    status: str
    """Is passing, failing or untested."""
    place: str
    tests: dict[str, str]
    """The outcome of each."""
    is_reached: bool | None
    """By the change. None without a base."""


class Traced(NamedTuple):
    checked: Checked
    rows: list[Row]
    outlines: str


def _finding(kind: str, text: str, path: str, line: int, about: str) -> Finding:
    level, title, advice = _RULES[kind]
    return Finding(Rule(f"requirement-{kind}", title, advice), level, text, path, line, about)


def _read(request: CheckRequest) -> Iterator[Requirement]:
    own = request.settings
    settings.check(own, EXPECTED, "[tool.aqe.checks.requirements]")
    try:
        pattern = re.compile(own.get("id_pattern", reading.ID)).pattern
    except re.error as error:
        raise BadInput(f"id_pattern is no regular expression: {error}") from error
    for name in project_files(request.root):
        reader = {".md": reading.markdown, ".feature": reading.gherkin}.get(
            Path(name).suffix.lower()
        )
        if reader and (
            matches(name, own["paths"]) or "." in own["paths"]
            if "paths" in own
            else matches(name.lower(), _USUAL)
        ):
            yield from reader(
                name, documents.text(documents.content(request.root / name, _MAX_BYTES)), pattern
            )


def _links(project: Project, args: Sequence[str]) -> list[Any]:
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        ours = "--aqe-off", "--collect-only", "-qq", "-p", "pytest_aqe.checks.requirements.links"
        environment = os.environ | {LINKS: (file := f"{scratch}/links")}
        done = processes.run_pytest(processes.with_options(args, *ours), project.root, environment)
        if done.returncode not in (0, 5):
            raise AqeError(
                "pytest could not collect the tests:"
                f" {Masker(os.environ).message(done.stdout[-600:])}"
            )
        return list(json.loads(Path(file).read_bytes()))


def _reached(
    project: Project, request: CheckRequest, found: list[Requirement]
) -> tuple[set[str], set[str]]:
    """The ids whose own text has changed, and the tests that run changed code."""
    assert request.base
    patches = changed_lines(
        Repository.needed(project.root), request.base, {each.path for each in found}
    )
    edited = {
        e.id
        for e in found
        if (own := patches.get(e.path)) and (own.added | own.cuts) & bits.span(e.line, e.last)
    }
    return edited, set(graph.impact(project, base=request.base).tests or ())


def _trace(request: CheckRequest) -> Traced:
    project, found = Project.of(request), list(_read(request))
    if not found:
        raise BadInput("no requirement was found: name the Markdown and Gherkin files")
    with last_run(project) as run:
        run.check_current()
    outcomes = {each["id"]: each.get("outcome", "not run") for each in run.report["tests"]}
    first, by_scenario, findings = dict[str, Requirement](), defaultdict(list), []
    for each in sorted(found, key=lambda each: bool(each.scenarios)):
        if (known := first.setdefault(each.id, each)) is not each and not each.scenarios:
            findings.append(
                _finding(
                    "duplicate",
                    f"{each.id} is also in {known.path}:{known.line}",
                    each.path,
                    each.line,
                    each.id,
                )
            )
        for name in each.scenarios:
            by_scenario[os.path.realpath(project.root / each.path), name].append(each.id)
        findings += (
            _finding(
                "untestable",
                f'{each.id}: "{words}" {why}',
                each.path,
                each.line,
                f"{each.id} {words}",
            )
            for words, why in wording.faults(each.text)
        )
    tests: dict[str, dict[str, str]] = defaultdict(dict)
    for nodeid, line, ids, scenario in _links(project, run.report["scope"]["args"]):
        for own in (*ids, *by_scenario.get(tuple(scenario or ()), ())):
            tests[own][nodeid] = outcomes.get(nodeid, "not run")
            if own not in first and len(tests[own]) == 1:
                findings.append(
                    _finding("unknown", f"{nodeid} names {own}", path_of(nodeid), line, own)
                )
    edited, running = _reached(project, request, found) if request.base else (set(), set())
    rows = []
    for name, each in first.items():
        failed = [
            nodeid for nodeid, outcome in tests[name].items() if outcome in (*FAILING, "xfailed")
        ]
        status = (
            "failing"
            if failed
            else "passing"
            if {"passed", "flaky"} & {*tests[name].values()}
            else "untested"
        )
        is_reached = name in edited or not running.isdisjoint(tests[name])
        rows.append(
            Row(
                name,
                status,
                f"{each.path}:{each.line}",
                tests[name],
                is_reached if request.base else None,
            )
        )
        if status != "passing":
            findings.append(
                _finding(
                    status, f"{name}: {some(failed) or each.text[:200]}", each.path, each.line, name
                )
            )
    counts, left = (
        Counter(each.status for each in rows),
        sum(o == "not run" for e in tests.values() for o in e.values()),
    )
    reached = [each.id for each in rows if each.is_reached]
    checked = Checked(
        findings,
        [f"{count(left, 'linked test')} did not run"] * bool(left),
        {each: counts[each] for each in ("passing", "failing", "untested")},
        [f"The change reaches {some(reached, 10)}."] * bool(reached),
    )
    bare = (first[each.id] for each in rows if not each.tests and not first[each.id].scenarios)
    return Traced(checked, rows, wording.outlines(bare))


def check(request: CheckRequest) -> Checked:
    return _trace(request).checked


@dataclass(frozen=True)
class Matrix(Audit):
    requirements: list[Row]
    outlines: str | None

    def text(self) -> str:
        if self.outlines is not None:
            return self.outlines or "# Every requirement has a test or a scenario."
        rows = (
            f"{e.status:<9}{'*' if e.is_reached else ' '} {e.id:<14}"
            f" {count(len(e.tests), 'test'):<9} {e.place}"
            for e in self.requirements
        )
        return "\n".join((*map(printable, rows), "", super().text()))


def requirements(
    project: Project,
    paths: Annotated[Sequence[str], "Markdown and Gherkin files, or their folders.", Use.PATH] = (),
    *,
    base: Base = None,
    outlines: Annotated[bool, "Print scenario outlines for those with no test."] = False,
) -> Matrix:
    """Show which requirements pass, fail or have no test, and wording that cannot be tested.

    With --base, those that the change reaches have a star.
    """
    request = checking.asked(project, "requirements", base, paths=[*map(project.name, paths)])
    traced = _trace(request)
    audit = checking.run("requirements", lambda _: traced.checked, request)
    own = {each.name: getattr(audit, each.name) for each in fields(audit)}
    return Matrix(**own, requirements=traced.rows, outlines=traced.outlines if outlines else None)
