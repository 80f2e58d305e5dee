"""What has happened, for plugins and for the triggers of protocols."""

import json
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import pluggy

from pytest_aqe import hooks
from pytest_aqe.hooks import Event
from pytest_aqe.operations.base import Project, Result, at_least
from pytest_aqe.phrases import printable
from pytest_aqe.store import database, work

KEPT = 2000
NAMES = (
    "run-passed", "run-failed", "protocol-started", "step-finished", "protocol-finished",
    "worker-finished", "item-claimed", "item-released",
)  # fmt: skip


@cache
def _plugins() -> pluggy.PluginManager:
    return hooks.manager([])


def _tell(event: Event) -> None:
    try:
        _plugins().hook.aqe_event(event=event)
    except Exception as error:  # one that listens must not stop the work
        print(printable(f"aqe: a plugin failed on {event.name}: {error!r}"), file=sys.stderr)


def emit(project: Project, name: str, **data: Any) -> None:
    with work.connect(project.state) as db, database.transaction(db):
        row = now, *_ = time.time(), name, json.dumps(data)
        number = db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", row).lastrowid or 0
        db.execute("DELETE FROM events WHERE id <= ?", (number - KEPT,))
    _tell(Event(number, now, name, data))


def read(state: Path, after: int) -> list[Event]:
    with work.connect(state) as db:
        rows = db.execute("SELECT * FROM events WHERE id > ? ORDER BY id", (after,))
        return [Event(number, when, name, json.loads(data)) for number, when, name, data in rows]


@dataclass(frozen=True)
class Log(Result):
    events: list[Event]

    def text(self) -> str:
        rows = (
            f"{e.id:>6}  {time.strftime('%F %T', time.localtime(e.time))}  {e.name} "
            f" {json.dumps(e.data)}"
            for e in self.events
        )
        return "\n".join(map(printable, rows)) or "There are no events."


def log(
    project: Project,
    *,
    after: Annotated[int, "Only those after the event of this number."] = 0,
    replay: Annotated[bool, "Give them to the plugins' aqe_event hooks again."] = False,
) -> Log:
    """List the latest events, the oldest first."""
    at_least(0, after=after)
    found = read(project.state, after)
    for each in found if replay else ():
        _tell(each)
    return Log(found)
