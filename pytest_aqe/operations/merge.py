"""Joins the state and the results of shards."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pytest_aqe import settings
from pytest_aqe.coverage.lcov import to_lcov
from pytest_aqe.coverage.suite import Files, store_files
from pytest_aqe.errors import BadInput
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import count, printable
from pytest_aqe.reports import parts, terminal, writing
from pytest_aqe.reports.files import write_whole
from pytest_aqe.store import database, merging, runs
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.keeping import keep_run
from pytest_aqe.store.ledger import Ledger


@dataclass(frozen=True)
class Merged(Result):
    stores: int
    shards: list[int]
    incomplete: str | None
    """Why the results are not yet those of the whole plan. The gate blocks on it."""
    summary: list[str]

    def text(self) -> str:
        stores, shards = (
            count(self.stores, "store"),
            count(len(self.shards), "shard"),
        )
        said = f"Merged {stores} and {shards}."
        rest = [f"Not complete: {printable(self.incomplete)}"] if self.incomplete else []
        return "\n".join((said, *self.summary, *rest))


def merge(
    project: Project, folders: Annotated[Sequence[Path], "The state folders of the shards."]
) -> Merged:
    """Join other state folders into this project's, and write the reports of the whole run.

    The order does not matter, nor does merging a folder twice. `aqe gate` then gives the verdict.
    """
    given = sorted({(project.start / each).resolve() for each in folders})
    writing.clear(project.state / "reports")
    for folder in given:
        if not ((folder / database.FILENAME).is_file() or (folder / parts.FOLDER).is_dir()):
            raise BadInput(f"{folder} is not a state folder: it has no {database.FILENAME}")
    found = _parts(project, given)
    report, files = parts.join(found) if found else ({}, None)
    failed = {each["id"] for each in report.get("tests", ()) if "failure" in each}
    others = [
        f for f in given if f != project.state.resolve() and (f / database.FILENAME).is_file()
    ]
    with ExitStack() as stack:
        sources = [
            stack.enter_context(Project(project.root, f, project.start).store()) for f in others
        ]
        db = stack.enter_context(closing(database.connect(project.state)))
        with database.transaction(db):
            merging.merge(db, sources, failed)
            if found:
                _keep(project, db, found, report, files)
    if not found:
        return Merged(len(others), [], None, [])
    for each in found:
        write_whole(parts.file(project.state / parts.FOLDER, each.shard["number"]), each.to_json())
    folder = project.state / "reports"
    writing.write_reports(report, project.root, folder, Masker(os.environ), third_party=True)
    (folder / "coverage.lcov").unlink(missing_ok=True)
    if files is not None:
        write_whole(folder / "coverage.lcov", to_lcov(files))
    numbers = [each.shard["number"] for each in found]
    return Merged(
        len(others), numbers, report["scope"].get("incomplete"), terminal.summary(report, False)
    )


def _parts(project: Project, folders: list[Path]) -> list[parts.Part]:
    """Those given, and those of the same plan that were merged before. The last attempt counts."""

    def plan(part: parts.Part) -> tuple[str, int]:
        return part.shard["plan"], part.shard["count"]

    found = []
    for folder in folders:
        own = list(parts.read_all(folder / parts.FOLDER))
        newest = max(own, key=lambda each: each.started, default=None)
        found += [each for each in own if newest and plan(each) == plan(newest)]
    if len(plans := set(map(plan, found))) > 1:
        raise BadInput(
            "the shards followed different plans, so some tests may have run in none: freeze one"
            " with `aqe plan -o FILE`, and give it to each with --aqe-plan"
        )
    found += [each for each in parts.read_all(project.state / parts.FOLDER) if plan(each) in plans]
    last = {each.shard["number"]: each for each in sorted(found, key=lambda each: each.started)}
    return [last[number] for number in sorted(last)]


def _keep(
    project: Project,
    db: sqlite3.Connection,
    found: list[parts.Part],
    report: dict[str, Any],
    files: Files | None,
) -> None:
    ledger = Ledger(db, report["environment"], Cache(db))
    ledger.cache.drop("lcov", "")
    if files is not None:
        store_files(ledger, files)
    ledger.cache.save()
    started = max(each.started for each in found)
    if len(found) == report["run"]["shards"] and not runs.has(ledger.db, started):
        days = settings.read(project.root).retention_days
        keep_run(
            ledger,
            report,
            [row for each in found for row in each.rows],
            ledger.history(),
            started,
            days,
        )
