"""Finds by experiment why a test fails."""

import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pytest_aqe.bank.feeding import Bank
from pytest_aqe.diagnosis.inquiry import Case, Inquiry
from pytest_aqe.diagnosis.laboratory import Copy, Laboratory
from pytest_aqe.errors import BadInput, hint
from pytest_aqe.evidence import path_of
from pytest_aqe.git.changes import changed_files
from pytest_aqe.git.repository import Repository
from pytest_aqe.impact.layout import Layout, Listing
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result, Use, seconds_in
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.phrases import count, printable, some
from pytest_aqe.reports.terminal import remarks, suspect
from pytest_aqe.store import database
from pytest_aqe.store.ledger import OF_FAILURES


@dataclass(frozen=True)
class Investigation(Result):
    id: str
    kind: str
    """Is regression, pre-existing, flaky, order-dependent, environment or unknown."""
    summary: str
    message: str
    evidence: list[str]
    culprits: list[str]
    """The tests, or the files whose import, it depends on."""
    related: list[str]
    """The last run's other failures with the same cause."""
    fixes: list[str]
    reproduce: str
    base: str | None
    runs: int

    def text(self) -> str:
        lines = [f"{self.kind}: {self.id}", f"  {self.summary}"]
        lines += [f"  Error: {self.message}"] * bool(self.message)
        lines += (
            "",
            f"Evidence, from {count(self.runs, 'run')}:",
            *(f"- {e}" for e in self.evidence),
        )
        lines += ("", f"Same cause: {some(self.related)}") if self.related else ()
        lines += ("", "To try:", *(f"- {each}" for each in self.fixes)) if self.fixes else ()
        return "\n".join(map(printable, (*lines, "", "To reproduce:", f"$ {self.reproduce}")))


def investigate(
    project: Project,
    nodeid: Annotated[str, "The test's id.", Use.PATH],
    *,
    base: Annotated[
        str | None,
        "The branch to compare with. Default: HEAD if there are edits, else where HEAD left the"
        " default branch, else its parent.",
    ] = None,
    budget: Annotated[str, "The most time to spend."] = "5m",
) -> Investigation:
    """Run a test alone, after others, on the base and under other conditions, to tell why it fails.

    The experiments use a copy of the project, with the arguments of the last `pytest --aqe`.
    """
    seconds, repository = seconds_in(budget=budget), Repository.around(project.root)
    commit = Repository.needed(project.root).merge_base(base) if base else _usual_base(repository)
    with last_run(project) as run, tempfile.TemporaryDirectory(prefix="aqe-") as folder:
        case, scratch = _case(run, nodeid), Path(folder).resolve()
        top = repository.top if repository else project.root
        laboratory = Laboratory(
            scratch, run.report["scope"]["args"], _roots(run, top), seconds, project.progress
        )
        old = (
            Copy(top, project.root, scratch / "base" / top.name, _as_on(repository, commit))
            if repository and commit
            else None
        )
        inquiry = Inquiry(
            case, laboratory, Copy(top, project.root, scratch / "now" / top.name, {}), old
        )
        found = inquiry.conclude()
        if found.kind != "unknown" and inquiry.failure:
            with database.transaction(run.ledger.db):
                Bank(run.ledger.db, time.time()).diagnosed(
                    inquiry.failure["signature"], case.nodeid, found.kind
                )
    cause = next((each for each in run.report["causes"] if case.nodeid in each["tests"]), None)
    fixes = [
        *found.fixes,
        *(f"It was {each}." for each in remarks(cause or {}) if each.startswith("seen")),
    ]
    if cause and found.kind == "regression" and suspect(cause):
        fixes.insert(0, f"Look at {suspect(cause)}, the likeliest of the changed lines.")
    return Investigation(
        case.nodeid,
        found.kind,
        found.summary,
        Masker(os.environ).message(inquiry.failure.get("message", "")).partition("\n")[0],
        inquiry.evidence,
        list(found.culprits),
        [each for each in (cause["tests"] if cause else ()) if each != case.nodeid][:50],
        fixes,
        found.reproduce,
        commit or None,
        laboratory.runs,
    )


def _usual_base(repository: Repository | None) -> str:
    if not (repository and (head := repository.commit("HEAD"))):
        return ""
    changed = changed_files(repository, head)
    if any(before or name.endswith(".py") for name, before in changed.items()):
        return head
    for name in ("origin/HEAD", "origin/main", "origin/master", "main", "master"):
        with suppress(BadInput):
            if (commit := repository.merge_base(name)) != head:
                return commit
    return repository.commit("HEAD~")


def _as_on(repository: Repository, commit: str) -> dict[str, bytes | None]:
    """The files that differ. What git ignores, such as a built extension, stays as it is."""
    changed = changed_files(repository, commit)
    names = {*changed, *filter(None, changed.values())}
    files = (each for each in names if not (repository.root / each).is_dir())
    return dict.fromkeys(files) | repository.contents(commit, names)


def _roots(run: LastRun, top: Path) -> list[str]:
    """An editable install would lead back to the user's files, unless these come first."""
    snapshots = run.ledger.snapshot_ids()
    if not snapshots:
        return []
    snapshot = run.ledger.snapshot(snapshots[0])
    packages = (
        p
        for p, each in snapshot.modules.items()
        if "." not in each.name and p.endswith("/__init__.py")
    )
    found = {*snapshot.roots, *(str(Path(each).parent.parent) for each in packages)}
    return sorted(
        n
        for n in found
        if not os.path.isabs(n) and Path(os.path.abspath(run.root / n)).is_relative_to(top)
    )


def _case(run: LastRun, given: str) -> Case:
    tests = {each["id"]: each for each in run.report["tests"]}
    nodeid = (
        given if given in tests else run.project.name(path_of(given)) + given[len(path_of(given)) :]
    )
    if nodeid not in tests:
        raise BadInput(f"the last run has no test {given}{hint(given, tests)}")
    own, ledger = tests[nodeid], run.ledger
    layout = Layout({path: Listing.of(each[0]) for path, each in ledger.evidence(True).items()})
    ran = [
        n
        for n, each in tests.items()
        if each["status"] == "ran" and each.get("worker") == own.get("worker")
    ]
    earlier = sorted(
        (n for n in tests if layout.position(n) < layout.position(nodeid)), key=layout.position
    )
    files = sorted(set(map(path_of, tests)) - set(map(path_of, (*earlier, nodeid))))
    recorded = ran[: ran.index(nodeid)] if nodeid in ran and "failure" in own else []
    is_shuffled = any(each.startswith("--randomly-seed") for each in run.report["scope"]["args"])
    return Case(
        nodeid,
        files + recorded if recorded == earlier else recorded,
        files + earlier,
        _sharers(run, nodeid),
        own.get("failure", {}).get("signature", ""),
        "pytest -p no:randomly" if is_shuffled else "pytest",
    )


def _sharers(run: LastRun, nodeid: str) -> set[str]:
    ledger = run.ledger
    evidence = (ledger.evidence(kind).get(nodeid, ()) for kind in (False, OF_FAILURES))
    used = {number for versions in evidence for each in versions for number in each.inputs}
    return {
        at
        for at, writes in ledger.sharers(with_fills=True).values()
        if any(
            ledger.inputs.get(reader) in used for each in writes.values() for reader in each.readers
        )
    }
