"""Makes the report of a finished run, and hands it to the bank, the history and the files."""

from collections import ChainMap
from contextlib import suppress
from typing import Any

import pytest

from pytest_aqe.evidence import FAILING
from pytest_aqe.impact import rotation
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.plan import Plan
from pytest_aqe.plugin import explaining
from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.plugin.measuring import Measuring
from pytest_aqe.plugin.sharding import Sharding
from pytest_aqe.plugin.tree import Tree
from pytest_aqe.reports import parts, writing
from pytest_aqe.schedule.forecast import Forecast
from pytest_aqe.store import database
from pytest_aqe.store.keeping import keep_run


class Reporting:
    def __init__(
        self,
        context: Context,
        invocation: Invocation,
        plan: Plan,
        account: Account,
        measuring: Measuring,
        sharding: Sharding | None,
    ) -> None:
        self._context, self._invocation, self._plan = context, invocation, plan
        self._account, self._measuring, self._sharding = account, measuring, sharding

    def report(
        self, session: pytest.Session, tree: Tree, commits: list[Commit] | None
    ) -> dict[str, Any]:
        context = self._context
        report = self._account.report(
            int(session.exitstatus),
            context.clock() - context.places.started_seconds,
            coverage=self._measuring.summary,
            scope=self._scope(),
            tree=tree.describe(self._plan, commits),
        )
        report["causes"] = []
        with context.guard("the failures were not explained"):
            report["causes"] = explaining.causes(report, self._account, commits or [])
        return report

    def _scope(self) -> dict[str, Any]:
        account, is_narrowed = self._account, self._invocation.is_narrowed
        scope: dict[str, Any] = {"paths": self._plan.request.paths, "is_narrowed": is_narrowed}
        if is_narrowed and self._measuring.summary["status"] != "whole":
            scope["incomplete"] = "the command picked tests by name or by past results"
        elif not account.is_collected:
            scope["incomplete"] = "collection did not finish"
        failing = (n for n, past in self._plan.history.items() if past.outcome in FAILING)
        if not (self._sharding or self._context.config.option.aqe_whole) and (
            outside := [n for n in failing if n not in account.suite and n not in account.gone]
        ):
            scope["failing_outside"] = outside[:100]
        scope["args"] = [self._context.mask(each) for each in self._invocation.arguments()]
        return scope | ({"shard": self._sharding.describe()} if self._sharding else {})

    def correct(self, session: pytest.Session, report: dict[str, Any]) -> None:
        """pytest and its plugins can still fail a run after we have reported it."""
        if session.exitstatus and not report["run"]["exit_code"]:
            with suppress(OSError, ValueError):
                parts.correct_exit_code(self._context.folder, int(session.exitstatus))

    def feed_bank(self, report: dict[str, Any]) -> None:
        if self._account.results.results:
            from pytest_aqe.plugin.feeding import Feeding

            with (
                self._context.guard("the bank was not fed"),
                database.transaction(self._plan.ledger.db),
            ):
                feeding = Feeding(report, self._account)
                feeding.failures()
                feeding.flakes()
                feeding.coverage(self._measuring.gained)

    def keep(self, report: dict[str, Any], forecast: Forecast | None) -> None:
        context, plan, account, run = self._context, self._plan, self._account, report["run"]
        rows = account.rows(forecast.signs if forecast else {})
        is_whole = not (
            run["owed"] or run["deferred"] or self._sharding or report["collection_errors"]
        )
        if forecast and is_whole and not self._invocation.is_narrowed:
            run |= forecast.risk_point(
                [each["id"] for each in report["tests"] if "failure" in each]
            )
        with context.guard("this run is not in the history"), database.transaction(plan.ledger.db):
            if not self._sharding:  # `aqe merge` adds the run of all shards
                history, days = (
                    ChainMap(account.history, plan.history),
                    context.settings.retention_days,
                )
                keep_run(plan.ledger, report, rows, history, plan.request.now, days)
            plan.ledger.cache.put("as module", "", context.is_run_as_module)
            rotation.note_run(plan.ledger, plan.clock, context.clock())
            plan.ledger.cache.save()
        if self._sharding:
            self._sharding.leave_part(report, rows, self._measuring.part)
        has_plugins = context.installed.has_plugins("pytest_aqe")
        folder = context.folder / "reports"
        writing.write_reports(report, context.places.root, folder, context.mask, has_plugins)
