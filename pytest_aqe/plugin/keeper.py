"""The plugin's dealings with the store. Whatever is wrong with it, the tests still run."""

import sqlite3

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

    def first_plan(self, request: Request) -> Plan:
        context = self._context
        try:
            try:
                return self._open(database.connect(context.folder), request)
            except Exception as error:
                if not database.is_damage(error):
                    raise
                self.close()
                context.notices.append(
                    f"running everything: {database.replace_damaged(context.folder)}"
                )
                return self._open(database.connect(context.folder), request)
        except database.Unusable as error:
            context.notices.append(f"running everything: {error}")
        except Exception as error:
            context.notices.append(f"running everything: {context.describe_fault(error)}")
        self.close()
        return self._open(database.connect_in_memory(), request)

    def _open(self, db: sqlite3.Connection, request: Request) -> Plan:
        self.db, self._cache = db, Cache(db)
        return self.plan(request)

    def plan(self, request: Request) -> Plan:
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
            return Plan(ledger, world, self._settings, request)

    def close(self) -> None:
        if self.db:
            self.db.close()
            self.db = None
