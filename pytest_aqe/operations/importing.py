"""Seeds the history from JUnit files of earlier runs."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pytest_aqe import fingerprints, settings
from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import FAILING, History
from pytest_aqe.gate.imported.reading import read
from pytest_aqe.gate.imported.results import Imported
from pytest_aqe.learning.model import Record
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import count
from pytest_aqe.reports.writing import tally
from pytest_aqe.store import database, runs
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.ledger import Ledger


@dataclass(frozen=True)
class Seeded(Result):
    runs: int
    tests: int
    already_there: int
    unmatched: int
    """Results of tests whose file is not in the project."""

    def text(self) -> str:
        return (
            f"Imported {count(self.runs, 'run')} of {count(self.tests, 'test')}."
            + f" Already there: {count(self.already_there, 'file')}." * bool(self.already_there)
            + f" Left out: {count(self.unmatched, 'result')} of test files that are not here."
            * bool(self.unmatched)
        )


def import_history(
    project: Project,
    files: Annotated[Sequence[Path], "JUnit XML files from pytest, one for each run."],
) -> Seeded:
    """Add earlier runs to the history, for ordering, sharding and `aqe tune`.

    They never make a test fresh.
    """
    own = settings.read(project.root)
    found, unmatched = _read(project, files)
    with closing(database.connect(project.state)) as db, database.transaction(db):
        ledger = Ledger(db, own.environment_name(os.environ), Cache(db))
        known = {each.get("imported") for each in runs.summaries(db)}
        new = sorted(
            (each for digest, each in found.items() if digest not in known),
            key=lambda e: e[0]["started"],
        )
        records: dict[str, Record] = {}
        for place, (summary, rows) in enumerate(new):
            runs.add(db, ledger.environment, time.time() + place / 1e6, summary, rows, [])
            for nodeid, outcome, seconds, _ in rows:
                records[nodeid] = records.get(nodeid, Record()).after(outcome in FAILING, seconds)
        history, seeded = ledger.history(), {}
        for nodeid, record in records.items():
            past = history.get(nodeid, History("passed"))
            seeded[nodeid] = past._replace(
                **past.record.following(record)._asdict(), updated=time.time()
            )
        ledger.save_history(seeded)
    return Seeded(len(new), len(records), len(files) - len(new), unmatched)


def _read(
    project: Project, files: Sequence[Path]
) -> tuple[dict[str, tuple[dict[str, Any], list[runs.Row]]], int]:
    mask, found, unmatched = Masker(os.environ), {}, 0

    @cache
    def place(group: str) -> str | None:
        """pytest writes tests/test_a.py::TestB as tests.test_a.TestB."""
        names = group.split(".")
        for cut in range(len(names), 0, -1):
            if os.path.isfile(project.root / (path := "/".join(names[:cut]) + ".py")):
                return "::".join((path, *names[cut:]))
        return None

    for file in files:
        path, content = project.start / file, Imported(project.root)
        try:
            read(path, content)
            if not content.cases:
                raise BadInput("it is not JUnit XML")
        except BadInput as error:
            raise BadInput(f"{file} cannot be used, as {error}. Nothing was imported.") from error
        rows: dict[str, runs.Row] = {}
        for case in content.cases:
            group, _, name = case.id.partition("::")
            if name and (start := place(group)):
                nodeid = mask.test_id(f"{start}::{name}")
                rows[nodeid] = nodeid, case.outcome, case.seconds, None
            else:
                unmatched += 1
        when = content.started or datetime.fromtimestamp(path.stat().st_mtime, UTC)
        entries = [
            {"status": "ran", "outcome": row[1], "reason": {"kind": ""}} for row in rows.values()
        ]
        summary = tally(entries) | {
            "started": when.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "mode": "imported",
            "imported": (digest := fingerprints.of_file(str(path))),
        }
        if not rows:
            raise BadInput(f"none of the tests in {file} is in this project. Nothing was imported.")
        found[digest] = summary, list(rows.values())
    return found, unmatched
