"""Work items that people and agents claim."""

import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.evidence import path_of
from pytest_aqe.operations import events, gaps
from pytest_aqe.operations.base import Project, Result, at_least, seconds_in
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.phrases import count, duration, printable
from pytest_aqe.quarantine import PASSES_TO_RELEASE
from pytest_aqe.store import work

Id = Annotated[str, "The item's id."]
Owner = Annotated[str, "Your name."]
Lease = Annotated[str, "How long the claim holds. Take it again to renew it."]
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Item:
    id: str
    source: str
    """Is gap, flaky, or the name of a check."""
    title: str
    path: str
    line: int
    owner: str
    seconds_left: int
    state: str
    """Is open, claimed, stale or closed."""

    def line_of_text(self) -> str:
        held = (
            f" by {self.owner}, for {duration(self.seconds_left)}"
            if self.state == "claimed"
            else ""
        )
        place = f"{self.path}:{self.line}" if self.line else self.path
        return f"{self.id}  {self.state}{held}  {self.source}  {place}  {self.title}"


@dataclass(frozen=True)
class Items(Result):
    items: list[Item]
    total: int
    refused: str = ""

    def is_bad(self) -> bool:
        return bool(self.refused)

    def text(self) -> str:
        lines = [*filter(None, [self.refused]), *(each.line_of_text() for each in self.items)]
        lines += [f"and {self.total - len(self.items):,} more"] * (self.total > len(self.items))
        return "\n".join(map(printable, lines)) or "There are no items."


def _select(db: sqlite3.Connection, where: str, *values: object) -> list[Item]:
    query = f"SELECT id, source, title, path, line, owner, until, closed FROM items WHERE {where}"
    now, found = time.time(), []
    for *own, owner, until, closed in db.execute(f"{query} ORDER BY priority DESC, id", values):
        state = (
            "closed" if closed else "open" if not owner else "claimed" if until > now else "stale"
        )
        found.append(Item(*own, owner, max(round(until - now), 0), state))  # type: ignore[call-arg]
    return found


def _offer_flaky(run: LastRun) -> None:
    items = [
        work.Item(
            nodeid, f"{nodeid} is flaky", path_of(nodeid), 0, 2 + past.flakes / max(past.runs, 1)
        )
        for nodeid, past in run.ledger.history().items()
        if past.flakes and past.since_failure < PASSES_TO_RELEASE
    ]
    work.offer(run.project.state, "flaky", items, lambda key, path: True)


def _offer_gaps(run: LastRun) -> None:
    """One for each function, since its gaps split and join as tests are added."""
    items: dict[str, work.Item] = {}
    for each in gaps.rank(run, [name for name, file in run.files.items() if file.missing]):
        name = each.function.name if each.function else "the module"
        title = f"no test runs {count(each.statements, 'statement')} in {name}"
        item = work.Item(
            f"{each.path}::{name}", title, each.path, each.first, 1 - 1 / (1 + each.risk)
        )
        items.setdefault(item.key, item)
    work.offer(run.project.state, "gap", items.values(), lambda key, path: True)


def listing(
    project: Project,
    *,
    source: Annotated[str, "Only gap, flaky, or the findings of this check."] = "",
    owner: Annotated[str, "Only those of this owner."] = "",
    closed: Annotated[bool, "List the closed ones instead."] = False,
    limit: Annotated[int, "How many to list."] = 20,
) -> Items:
    """List coverage gaps, flaky tests, surviving mutants and findings as work, worst first.

    An item closes by itself when a later run shows it fixed.
    """
    at_least(0, limit=limit)
    with suppress(AqeError), last_run(project) as run:  # with no whole run, the items stand
        _offer_flaky(run)
        _offer_gaps(run)
    with work.connect(project.state) as db:
        where = "(closed IS NOT NULL) = ?1 AND ?2 IN ('', source) AND ?3 IN ('', owner)"
        found = _select(db, where, closed, source, owner)
    return Items(found[:limit], len(found))


def _assign(
    project: Project, item: str, owner: str, to: str, seconds: float, if_free: bool
) -> Items:
    """One statement both checks and writes, so that of many who race only one wins."""
    if not all(each.strip() and len(each) <= _LONGEST_NAME for each in (owner, to or owner)):
        raise BadInput(f"a name must have 1 to {_LONGEST_NAME} characters")
    now = time.time()
    with work.connect(project.state) as db:
        has_won = db.execute(
            "UPDATE items SET owner = ?, until = ? WHERE id = ? AND closed IS NULL"
            " AND (owner = ? OR (? AND until <= ?))",
            (to, (to and now + seconds) or 0, item, owner, if_free, now),
        ).rowcount
        if not (found := _select(db, "id = ?", item)):
            raise BadInput(f"there is no item {item}: `aqe claims` lists them")
    if not has_won:
        return Items(found, 1, f"Refused: it is {found[0].state}, and not yours.")
    events.emit(project, "item-claimed" if to else "item-released", item=item, owner=to or owner)
    return Items(found, 1)


def take(project: Project, item: Id, *, owner: Owner, lease: Lease = "30m") -> Items:
    """Claim an item that is open, stale or already yours. It exits with 1 if another holds it."""
    return _assign(project, item, owner, owner, seconds_in(lease=lease), if_free=True)


def hand_over(
    project: Project,
    item: Id,
    *,
    owner: Owner,
    to: Annotated[str, "The new owner."],
    lease: Lease = "30m",
) -> Items:
    """Give your claim to another."""
    return _assign(project, item, owner, to or " ", seconds_in(lease=lease), if_free=False)


def release(project: Project, item: Id, *, owner: Owner) -> Items:
    """Give your claim up."""
    return _assign(project, item, owner, "", 0, if_free=False)
