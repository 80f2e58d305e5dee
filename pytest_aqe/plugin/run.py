"""The course of a run, in the process that the user started: plan, run, store, report."""

import json
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.suspects import Suspects
from pytest_aqe.plugin import pytest_cov
from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation, is_dry
from pytest_aqe.plugin.keeper import Keeper
from pytest_aqe.plugin.keeping import keep_run
from pytest_aqe.plugin.measuring import Measuring
from pytest_aqe.plugin.orders import orders_for
from pytest_aqe.plugin.results import Results
from pytest_aqe.plugin.selection import Selected
from pytest_aqe.plugin.settling import Settling
from pytest_aqe.plugin.tree import Tree
from pytest_aqe.plugin.workers import Controller, Crew
from pytest_aqe.reports import terminal, writing


class Run:
    def __init__(self, context: Context) -> None:
        self._context, config = context, context.config
        self._clock = time.time_ns  # before a test can freeze it
        self._plan_file: str | None = config.getoption("aqe_show_plan")
        self._is_dry = is_dry(config.option)
        self._invocation = Invocation(context)
        self._tree = Tree(context)
        self._keeper = Keeper(context, self._invocation, is_for_show=bool(self._plan_file))
        config.add_cleanup(self._keeper.close)
        self._plan = self._keeper.first_plan(self._invocation.request())
        self._selects = self._may_select()
        self._suspects = Suspects(self._plan)
        self._results = Results(context)
        if (
            self._selects
            and self._plan.latest is not None
            and not config.getoption("usepdb", False)
        ):
            self._results.suspects = self._confirm_with
        self._measuring = Measuring(context, self._invocation, self._plan)
        if not self._is_dry:
            with context.guard("coverage was not measured"):
                self._measuring.begin()
        self._account: Account | None = None
        self._commits: list[Commit] | None = None
        """None where there was nothing to store."""
        self._lines: list[str] = []
        orders = orders_for(self._plan, self._selects)
        self._hands: Controller | Crew
        if self._uses_workers():
            self._hands = Controller(context, orders)
        else:
            self._hands = Crew(context, self._invocation, orders)
        config.pluginmanager.register(self._results, "aqe-results")

    def _may_select(self) -> bool:
        context = self._context
        misses = sum(each.doubt == "miss" for each in self._plan.history.values())
        if context.cannot_record:
            notice = f"running everything and recording nothing: {context.cannot_record}"
        elif misses >= context.settings.miss_limit:
            notice = (
                f"running everything: selection missed failures of {misses} tests (aqe history)"
            )
        else:
            return not context.config.getoption("aqe_all")
        context.notices.append(notice)
        return False

    def _uses_workers(self) -> bool:
        option, plan = self._context.config.option, self._plan
        if getattr(option, "dist", "no") == "no" or not option.tx or option.collectonly:
            return False
        if self._selects and plan.is_idle:
            option.dist, option.tx = "no", []  # there is nothing to start workers for
            return False
        return True

    def _confirm_with(self, nodeid: str, report: pytest.TestReport) -> list[str] | None:
        if not hasattr(report, "aqe_shared"):
            return None  # it stands for a crashed worker
        is_as_plain, inputs, moved = report.aqe_shared
        if is_as_plain:
            return None
        seen = {(kind, key) for kind, key in inputs}
        return self._suspects.confirm_with(nodeid, seen, moved, self._results.results)

    def pytest_collection_finish(self) -> None:
        if recorder := self._context.recorder:
            with self._context.guard("coverage was not measured"):
                self._measuring.prepare(list(recorder.modules))

    # Innermost, so that pytest-cov reports only after this is done.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        self._conclude(session, is_complete=True)
        return result

    def _conclude(self, session: pytest.Session, is_complete: bool) -> Account:
        if self._account:
            return self._account
        context, results = self._context, self._results
        results.suspects = None
        deliveries = self._hands.deliver()
        selected = deliveries[0].selected if deliveries else Selected()
        account = self._account = Account(context, self._plan, selected, results, self._selects)
        account.dead_workers = self._hands.dead_workers
        if self._is_dry:
            return account
        if (
            self._selects
            and self._plan.is_standstill
            and selected.is_finished
            and not selected.to_run
        ):
            if not pytest_cov.measurer(context) and self._measuring.reuse():
                return account
        self._measuring.collect([each.recording for each in deliveries if each.recording])
        settling = Settling(context, self._keeper, account, session)
        self._commits = settling.commits
        settling.store(self._plan, deliveries, results.results)
        if is_complete:
            settling.follow_up(self._plan)
        if not session.shouldfail:  # else the run is red anyway, and they stay owed
            settling.release_held()
        with context.guard("coverage was not measured"):
            self._measuring.finish(settling.commits, account)
        if is_complete:
            with context.guard("pytest-cov has only the tests that ran"):
                pytest_cov.add_the_rest(context, settling.commits, account)
        return account

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        context = self._context
        account = self._conclude(session, is_complete=False)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and account.suite:
            session.exitstatus = pytest.ExitCode.OK
        with context.guard("reports were not written"):
            seconds = (self._clock() - context.places.started) / 1e9
            report = account.report(
                int(session.exitstatus),
                seconds,
                coverage=self._measuring.summary,
                scope=self._scope(account),
                tree=self._tree.describe(self._plan, self._commits),
            )
            self._lines = terminal.summary(report, self._is_dry)
            if self._plan_file:
                Path(self._plan_file).write_text(json.dumps(report), encoding="utf-8")
            if not self._is_dry:
                self._keep(report, account)
        self._plan.close()

    def _scope(self, account: Account) -> dict[str, Any]:
        scope: dict[str, Any] = {"paths": self._plan.request.paths}
        if self._invocation.is_narrowed and self._measuring.summary["status"] != "whole":
            scope["incomplete"] = "the command picked tests by name or by past results"
        elif not account.is_collected:
            scope["incomplete"] = "collection did not finish"
        return scope

    def _keep(self, report: dict[str, Any], account: Account) -> None:
        context = self._context
        with context.guard("this run is not in the history"):
            keep_run(context, account, report, not self._invocation.is_narrowed)
        has_plugins = context.installed.has_plugins("pytest_aqe")
        folder = context.folder / "reports"
        writing.write_reports(report, context.places.root, folder, context.mask, has_plugins)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for notice in dict.fromkeys(self._context.notices):
            terminalreporter.write_line(f"aqe: {terminal.printable(notice)}", yellow=True)
        for line in self._lines:
            terminalreporter.write_line(line)
