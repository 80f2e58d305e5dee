"""Describes the files that a run's results hold for, so the gate can tell if they are stale."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pytest_aqe.coverage import config
from pytest_aqe.evidence import UNKNOWN, Kind
from pytest_aqe.git.status import StatusQuery
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.plan import Plan
from pytest_aqe.places import walk
from pytest_aqe.plugin.context import Context
from pytest_aqe.processes import CHILD_VARIABLE


class Tree:
    def __init__(self, context: Context) -> None:
        self._context = context
        environment = {k: v for k, v in context.environment.items() if k != CHILD_VARIABLE}
        self._status = StatusQuery(context.places.root, environment)
        context.config.add_cleanup(self._status.close)

    def describe(self, plan: Plan, commits: list[Commit] | None) -> dict[str, Any]:
        context = self._context
        world = commits[-1].world if commits else plan.world
        if commits and commits[-1].recordings:
            snapshot, listings = commits[-1].snapshot, commits[-1].listings
        elif commits is None and plan.latest is not None:
            snapshot, listings = plan.changes[plan.latest].snapshot, plan.layout.listings
        else:
            snapshot, listings = None, {}
        settings = {"pyproject.toml", *config.FILES}
        settings.update(context.name(each) for each in [context.config.inipath] if each)
        names = settings | set(snapshot.sources if snapshot else _python_files(world.root))
        files = {name: world.digest(name) for name in names}
        for (kind, key), number in plan.ledger.inputs.items() if snapshot else ():
            # A file that the tests themselves change is one of their outputs.
            if snapshot and kind == Kind.FILE and snapshot.values.get(number, UNKNOWN) != UNKNOWN:
                files.setdefault(key, snapshot.values[number])
        listed = set(plan.ledger.cache.get("listed", str(plan.ledger.environment)) or ())
        listed.discard(".")  # where other tools leave their reports after the run
        looked = {
            f"{kind} {key}": snapshot.values[number]
            for (kind, key), number in (plan.ledger.inputs.items() if snapshot else ())
            if snapshot and kind in (Kind.FOLDER, Kind.EXISTS, Kind.GLOB) and not os.path.isabs(key)
            if snapshot.values.get(number, UNKNOWN) != UNKNOWN
            and (kind != Kind.FOLDER or key in listed)
        }
        files = {name: each for name, each in sorted(files.items()) if not os.path.isabs(name)}
        folders = {os.path.dirname(name) or "." for name in files if name.endswith(".py")}
        folders.update(name for name, each in listings.items() if each.is_folder)
        checkout = self._status.answer()
        return {
            "commit": checkout.commit if checkout else None,
            "is_clean": checkout is not None
            and not any(name in files or name.endswith(".py") for name in checkout.modified)
            and not _holds_any(checkout.untracked, files),
            "files": files,
            "looked_at": looked,
            "folders": {name: plan.world.importable(name) for name in sorted({".", *folders})},
        }


def _holds_any(paths: Iterable[str], files: Iterable[str]) -> bool:
    starts = tuple("" if each == "." else each + "/" for each in paths)
    return any(f"{name}/".startswith(starts) for name in files)


def _python_files(root: Path) -> Iterator[str]:
    """Without a record, any of them may have been used."""
    for folder, folders, files in walk(root):
        folders[:] = filter(str.isidentifier, folders)
        inside = Path(folder).relative_to(root)
        yield from ((inside / name).as_posix() for name in files if name.endswith(".py"))
