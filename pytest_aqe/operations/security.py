"""The security audit."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated

from pytest_aqe import settings
from pytest_aqe.checks.security import code, semgrep
from pytest_aqe.checks.security.controls import CODE, CONTROLS, PACKAGES, SITE
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.evidence import Kind
from pytest_aqe.findings import Checked, CheckRequest
from pytest_aqe.impact.packages import Installed, Packages
from pytest_aqe.operations import checking
from pytest_aqe.operations.base import Base, Project, Result, Use
from pytest_aqe.operations.checking import Audit, Found
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import count, printable
from pytest_aqe.settings import SWITCH, TEXT, TEXTS

EXPECTED: settings.Expected = {
    **dict.fromkeys(("include", "exclude", "rules", "locks", "sites"), TEXTS),
    **dict.fromkeys(("code", "tests", "dependencies"), SWITCH),
    "osv_url": TEXT,
}
_HOW_TO_ASK = {CODE: "static analysis", PACKAGES: "--dependencies", SITE: "--site"}
Dependencies = Annotated[
    bool, "Send the names and versions of the installed packages to OSV.", Use.PEOPLE
]
Locks = Annotated[
    Sequence[str], "Send those in this lock file instead. It can be repeated.", Use.PEOPLE
]
Sites = Annotated[Sequence[str], "Read the headers of this URL of your own site.", Use.PAGE]


def check(request: CheckRequest, only_changed: bool = False) -> Checked:
    own = request.settings
    settings.check(own, EXPECTED, "[tool.aqe.checks.security]")
    parts: list[Callable[[], Checked]] = []
    if own.get("code", True):
        parts.append(partial(code.check, request, only_changed))
    if own.get("dependencies") or own.get("locks"):
        parts.append(partial(_dependencies, request))
    if own.get("sites"):
        from pytest_aqe.checks.security import site

        parts.append(partial(site.check, own["sites"], request.hosts))
    if not parts:
        raise BadInput("the security settings leave nothing to check")
    first, *rest = map(_attempt, parts)
    for each in rest:
        first = first.joined(each)
    return first


def _attempt(part: Callable[[], Checked]) -> Checked:
    try:
        return part()
    except BadInput:
        raise
    except (AqeError, OSError) as error:
        return Checked(not_measured=[str(error)])


def _dependencies(request: CheckRequest) -> Checked:
    from pytest_aqe.checks.security import osv, packages

    locks = request.settings.get("locks")
    pins = [p for each in locks or () for p in packages.locked(request.root, each)]
    pins = pins if locks else packages.installed()
    request.progress(f"asking OSV about {count(len(pins), 'package')}")
    project = Project.of(request)
    return osv.check(
        pins, request.settings.get("osv_url", osv.URL), cache(partial(_usage, project))
    )


def _usage(project: Project, package: str) -> str:
    try:
        with last_run(project) as run:
            ledger = run.ledger
            if (
                not (snapshots := ledger.snapshot_ids())
                or run.report["coverage"]["status"] != "whole"
            ):
                raise AqeError("no run of the whole suite is recorded")
            snapshot = ledger.snapshot(snapshots[0])
            packages = Packages(Installed(sys.path), ledger.cache)
            folders = packages.named(package, snapshot.distributions)
            if not folders:
                return "No test loads it: it was not installed when they ran."
            own = {module for each in folders for module in packages.describe(each).modules}
            kinds = Kind.PACKAGE, Kind.IMPORT
            loaded = {key.partition(".")[0] for kind, key in ledger.inputs if kind in kinds}
            if own & {*loaded, *snapshot.package_users}:
                return "Tests load it."
            # These are loaded before recording begins.
            if packages.reach(folders, snapshot.package_users)[1]:
                return "pytest or a plugin needs it."
            return "No test loads it."
    except AqeError:
        return "Whether tests load it is not measured: run `pytest --aqe`."


def audit(
    project: Project,
    *,
    base: Base = None,
    rules: Annotated[Sequence[str], "A file or folder of your own semgrep rules.", Use.PATH] = (),
    dependencies: Dependencies = False,
    lock: Locks = (),
    site: Sites = (),
) -> Audit:
    """Find security faults in the code, and if asked in packages and in a running site.

    With --base, only the changed files are scanned, and only what is new in them is listed.
    Nothing leaves the machine unless an option or a setting asks for it.
    """
    request = checking.asked(
        *(project, "security", base),
        rules=[*map(project.name, rules)],
        dependencies=dependencies,
        locks=[*map(project.name, lock)],
        sites=site,
    )
    return checking.run("security", partial(check, only_changed=base is not None), request)


@dataclass(frozen=True)
class ControlView:
    framework: str
    id: str
    topic: str
    evidence: list[str]
    """What was looked at."""
    findings: list[Found]
    suppressed: list[Found]
    gaps: list[str]

    def lines(self) -> list[str]:
        found = self.findings
        return [
            f"{self.framework} {self.id}: {self.topic}",
            f"  looked at: {', '.join(self.evidence) or 'nothing'}",
            f"  {count(len(found), 'finding')}, {len(self.suppressed):,} suppressed",
            *(f"    {each.lines()[0]}" for each in found[:3]),
            *(f"  gap: {each}" for each in self.gaps),
        ]


@dataclass(frozen=True)
class Controls(Result):
    controls: list[ControlView]
    not_measured: list[str]
    caveat: str = "This is evidence for an audit. It does not show compliance with any control."

    def shell_code(self) -> int:
        return AqeError.exit_code if self.not_measured else 0

    def text(self) -> str:
        lines = [line for each in self.controls for line in (*each.lines(), "")]
        lines += (f"NOT MEASURED: {each}" for each in self.not_measured)
        return "\n".join(map(printable, (*lines, self.caveat)))


def controls(
    project: Project, *, dependencies: Dependencies = False, lock: Locks = (), site: Sites = ()
) -> Controls:
    """Show the audit's evidence and gaps for the controls of SOC 2 and the GDPR."""
    found, views = audit(project, dependencies=dependencies, lock=lock, site=site), []
    for control in CONTROLS:
        tags = {f"CWE-{each}" for each in control.weaknesses or ()}
        rules = {n for n, each in found.rules.items() if not tags or tags.intersection(each.tags)}
        seen = {part: int(found.metrics.get(part, 0)) for part in control.parts}
        gaps = [
            f"no {part} were looked at ({_HOW_TO_ASK[part]})" for part in seen if not seen[part]
        ]
        views.append(
            ControlView(
                *control[:3],
                [count(number, part[:-1]) for part, number in seen.items() if number],
                [each for each in found.findings if each.rule in rules],
                [each for each in found.suppressed if each.rule in rules],
                [*gaps, f"no scan shows {control.beyond}"],
            )
        )
    return Controls(views, found.not_measured)


@dataclass(frozen=True)
class Installation(Result):
    path: str

    def text(self) -> str:
        return f"semgrep is installed at {self.path}"


def install(project: Project) -> Installation:
    """Install semgrep from PyPI into an environment of its own, in your user's data folder."""
    project.progress("installing semgrep")
    return Installation(str(semgrep.install()))
