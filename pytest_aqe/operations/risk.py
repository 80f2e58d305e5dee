"""The chance that a change or a file holds a defect."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Annotated

from pytest_aqe.coverage.patch import patch_coverage
from pytest_aqe.coverage.suite import Files, totals
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.evidence import is_within
from pytest_aqe.git import edits
from pytest_aqe.git.changes import changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.operations.base import Base, Project, Result, Use, at_least
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import printable
from pytest_aqe.risk import learning
from pytest_aqe.risk.assessing import Risk, assess
from pytest_aqe.risk.knowledge import Knowledge
from pytest_aqe.risk.model import with_coverage
from pytest_aqe.store import database
from pytest_aqe.store.cache import Cache
from pytest_aqe.testfiles import is_test_name

_SHOWN = 20


@dataclass(frozen=True)
class Risks(Result):
    change: Risk | None
    files: list[Risk]
    """The riskiest first."""
    model: str
    is_default_model: bool
    has_coverage: bool

    def text(self) -> str:
        lines: list[str] = []
        if change := self.change:
            said = f"The chance that this change holds a defect: {change.chance:.0%}"
            lines += (
                said if self.files else "No Python file has changed.",
                *(f"  {e}" for e in change.reasons),
                "",
            )
        lines += (
            f"{e.chance:>4.0%}  {e.path}  {'; '.join(e.reasons)}".rstrip()
            for e in self.files[:_SHOWN]
        )
        lines += ("", f"By {self.model}.")
        lines += ["Coverage is not measured: run `pytest --aqe`."] * (not self.has_coverage)
        return "\n".join(map(printable, lines))


def _repository(project: Project) -> Repository:
    if not ((repository := Repository.around(project.root)) and repository.commit("HEAD")):
        raise BadInput(f"risk comes from git's history, and {project.root} has none")
    return repository


def _knowledge(project: Project, repository: Repository, commit: str) -> Knowledge:
    with closing(database.connect_or_forget(project.state)) as db:
        if (known := Knowledge.load(cache := Cache(db))).commit != commit:
            project.progress("reading the history")
            (known := learning.learn(repository, commit)).save(cache)
            with database.transaction(db):
                cache.save()
    return known


def _coverage(project: Project) -> Files | None:
    with suppress(AqeError), last_run(project) as run:
        return run.files
    return None


def diff(project: Project, *, base: Base = None) -> Risks:
    """Estimate the chance that a change holds a defect, as a whole and file by file, with reasons.

    Without --base it is what is not committed. It learns from the history where that does better.
    """
    repository, files = _repository(project), _coverage(project)
    commit = repository.merge_base(base or "HEAD")
    known, change = (
        _knowledge(project, repository, commit),
        edits.working(repository, commit, time.time()),
    )
    names = [each.after for each in change.edits if each.after in (files or ())]
    found = patch_coverage(files or {}, changed_lines(repository, commit, names))
    patch = {each.path: (each.lines, each.covered_lines) for each in found}
    parts = [assess(known, change._replace(edits=[each]), patch) for each in change.edits]
    parts.sort(key=lambda each: -each.chance)
    whole = replace(assess(known, change, patch), path="")
    return Risks(whole, parts, known.about, not known.own, files is not None)


def files(
    project: Project,
    paths: Annotated[Sequence[str], "Files or folders. Default: all but tests.", Use.PATH] = (),
    *,
    limit: Annotated[int, "How many to list."] = 20,
) -> Risks:
    """Rank files by the chance that a defect is still in them, from the changes that wrote them."""
    at_least(0, limit=limit)
    repository, coverage = _repository(project), _coverage(project)
    known, found = _knowledge(project, repository, repository.commit("HEAD")), []
    for name, chance in known.files.items():
        if (
            any(is_within(name, project.name(e)) for e in paths)
            if paths
            else not is_test_name(name)
        ):
            past = known.past.files[name]
            reasons = [
                f"changes: {past.changes:,}",
                f"fixes: {past.fixes:,}",
                f"authors: {len(past.authors):,}",
            ]
            if coverage and name in coverage and coverage[name].missing:
                total = totals([coverage[name]])
                untested = 1 - total["covered_lines"] / total["lines"]
                chance = round(with_coverage(min(chance, 0.999), untested), 3)
                reasons.append(f"untested: {untested:.0%}")
            found.append(Risk(name, chance, reasons))
    found.sort(key=lambda each: -each.chance)
    return Risks(None, found[:limit], known.about, not known.own, coverage is not None)
