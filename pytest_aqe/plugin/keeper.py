"""The plugin's dealings with the store. Whatever is wrong with it, the tests still run."""

import sqlite3
from collections.abc import Callable
from functools import partial

from pytest_aqe.impact.packages import Packages
from pytest_aqe.impact.plan import Plan, Request
from pytest_aqe.impact.world import World
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.store import database
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.ledger import Ledger


class Keeper:
    def __init__(self, context: Context, invocation: Invocation, is_for_show: bool) -> None:
        self._context, self._is_for_show = context, is_for_show
        self._fingerprints = invocation.settings()
        ignored = (*context.settings.ignore_inputs, *invocation.outputs())
        self._settings = context.settings._replace(ignore_inputs=ignored)
        self.db: sqlite3.Connection | None = None

    def first_plan(self, request: Request, on_open: Callable[[World], None] | None) -> Plan:
        """`on_open` is called again for each store that has to stand in for the last."""
        context, open_store = self._context, partial(self._open, request, on_open)
        try:
            try:
                return open_store(database.connect(context.folder))
            except Exception as error:
                if not database.is_damage(error):
                    raise
                self.close()
                context.notices.append(
                    f"running everything: {database.replace_damaged(context.folder)}"
                )
                return open_store(database.connect(context.folder))
        except database.Unusable as error:
            context.notices.append(f"running everything: {error}")
        except Exception as error:
            context.notices.append(f"running everything: {context.describe_fault(error)}")
        self.close()
        return open_store(database.connect_in_memory())

    def _open(
        self, request: Request, on_open: Callable[[World], None] | None, db: sqlite3.Connection
    ) -> Plan:
        self.db, self._cache = db, Cache(db)
        return self.plan(request, on_open)

    def plan(self, request: Request, on_open: Callable[[World], None] | None = None) -> Plan:
        context, db = self._context, self.db
        assert db
        ledger = Ledger(db, context.environment_name, self._cache)
        with database.transaction(db, "DEFERRED"):
            settings = self._fingerprints
            if self._is_for_show and (snapshots := ledger.snapshot_ids()):
                # `aqe plan` cannot know whether the user types `pytest` or `python -m pytest`.
                settings = settings | {
                    "import path": ledger.snapshot(snapshots[0]).settings["import path"]
                }
            packages = Packages(context.installed, ledger.cache)
            world = World(
                context.places.root, ledger.cache, context.environment, settings, packages
            )
            if on_open:
                on_open(world)
            return Plan(ledger, world, self._settings, request)

    def close(self) -> None:
        if self.db:
            self.db.close()
            self.db = None
