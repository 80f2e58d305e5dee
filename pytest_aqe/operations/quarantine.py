"""Reads and edits the quarantine file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any

import tomlkit

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import printable
from pytest_aqe.quarantine import FILENAME, PASSES_TO_RELEASE, Quarantine
from pytest_aqe.reports.files import write_whole
from pytest_aqe.settings import today
from pytest_aqe.store import runs

NodeId = Annotated[str, "The test's id."]
_LONGEST = 365


@dataclass(frozen=True)
class Held:
    id: str
    reason: str
    owner: str
    expires: date
    signature: str
    is_expired: bool
    passes: int
    """Since it last failed."""
    may_be_released: bool


@dataclass(frozen=True)
class Listing(Result):
    tests: list[Held]

    def text(self) -> str:
        rows: list[str] = []
        for each in self.tests:
            state = f"{'EXPIRED on' if each.is_expired else 'until'} {each.expires}"
            rows += (f"- {each.id}", f"    {each.reason} ({each.owner}, {state})")
            rows += [f"    It has passed {each.passes} times: release it."] * each.may_be_released
        return "\n".join(map(printable, rows)) or "No test is in quarantine."


def listing(project: Project) -> Listing:
    """List the tests in quarantine, and those that have passed often enough to leave it."""
    entries, passes = Quarantine.read(project.root).entries, {}
    with suppress(AqeError), last_run(project) as run:
        passes = {nodeid: past.since_failure for nodeid, past in run.ledger.history().items()}
    return Listing(
        [
            Held(*each, each.expires < today(), calm, calm >= PASSES_TO_RELEASE)
            for each in entries
            for calm in [passes.get(each.id, 0)]
        ]
    )


@contextmanager
def _editing(project: Project) -> Iterator[Any]:
    """Comments and layout are kept."""
    path = project.root / FILENAME
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else "")
    yield document.setdefault("test", tomlkit.aot())
    Quarantine(tomlkit.dumps(document).encode())
    write_whole(path, tomlkit.dumps(document))


def add(
    project: Project,
    nodeid: NodeId,
    *,
    reason: Annotated[str, "Why it may fail for now."],
    owner: Annotated[str, "Who will mend it."],
    days: Annotated[int, "When its failure blocks again."] = 30,
) -> Listing:
    """Let a test's latest failure stop blocking. The test still runs, and other failures block.

    The gate reads the base's file, so the entry counts once it is merged.
    """
    if not 0 < days <= _LONGEST:
        raise BadInput(f"--days must be from 1 to {_LONGEST}, but is {days}")
    Quarantine.read(project.root)
    with last_run(project) as run:
        entry: dict[str, Any] = next(
            (each for each in run.report["tests"] if each["id"] == nodeid), {}
        )
        found = entry.get("signatures") or runs.last_signature(run.ledger.db, nodeid)
    if not found:
        raise BadInput(f"no failure of {nodeid} is on record, so there is none to excuse")
    with _editing(project) as tables:
        _remove(
            tables,
            [
                n
                for n, each in enumerate(tables)
                if each["id"] == nodeid and each["signature"] in found
            ],
        )
        for signature in found:
            expires = today() + timedelta(days)
            tables.append(
                {
                    "id": nodeid,
                    "reason": reason,
                    "owner": owner,
                    "expires": expires,
                    "signature": signature,
                }
            )
    return listing(project)


def release(project: Project, nodeid: NodeId) -> Listing:
    """Take a test out of quarantine."""
    if nodeid not in Quarantine.read(project.root).ids:
        raise BadInput(f"{nodeid} is not in quarantine")
    with _editing(project) as tables:
        _remove(tables, [place for place, each in enumerate(tables) if each["id"] == nodeid])
    return listing(project)


def _remove(tables: Any, places: list[int]) -> None:
    for place in reversed(places):
        del tables[place]
