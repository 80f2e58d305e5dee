"""The course of a run, in the process that the user started: plan, run, store, report."""

from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.suspects import Circumstances, Suspects
from pytest_aqe.phrases import printable
from pytest_aqe.plugin import pacing, pytest_cov, showing
from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation, is_dry
from pytest_aqe.plugin.keeper import Keeper
from pytest_aqe.plugin.measuring import Measuring
from pytest_aqe.plugin.orders import orders_for
from pytest_aqe.plugin.reporting import Reporting
from pytest_aqe.plugin.results import Results
from pytest_aqe.plugin.selection import Selected
from pytest_aqe.plugin.settling import Settling
from pytest_aqe.plugin.sharding import Sharding, forget_shards
from pytest_aqe.plugin.tree import Tree
from pytest_aqe.plugin.workers import Controller, Crew
from pytest_aqe.reports import terminal
from pytest_aqe.schedule.forecast import Forecast


class Run:
    def __init__(self, context: Context) -> None:
        self._context, config = context, context.config
        self._is_dry, self._is_for_show = is_dry(config.option), showing.is_for_show(config)
        self._invocation = Invocation(context)
        request, self._sharding = self._invocation.request(), None
        if (config.option.aqe_shard or config.option.aqe_plan) and not self._is_for_show:
            self._sharding = Sharding(context, self._invocation)
            pytest_cov.drop_threshold(context)
            request = request._replace(share=self._sharding.share)
        elif not self._is_dry:
            forget_shards(context.folder)
        self._tree = Tree(context)
        self._keeper = Keeper(
            context, self._invocation, is_for_show=bool(config.option.aqe_show_plan)
        )
        config.add_cleanup(self._keeper.close)
        self._measuring = Measuring(context, self._invocation)
        self._plan = self._keeper.first_plan(
            request, None if self._is_dry else self._measuring.begin
        )
        self._selects = self._may_select()
        self._suspects = Suspects(self._plan)
        self._results = Results(context)
        if (
            self._selects
            and self._plan.latest is not None
            and not config.getoption("usepdb", False)
        ):
            self._results.suspects = self._confirm_with
        self._account: Account | None = None
        self._commits: list[Commit] | None = None
        """None where there was nothing to store."""
        self._lines: list[str] = []
        self._forecast: Forecast | None = None
        self._orders, workers = orders_for(self._plan, self._selects), self._workers()
        with context.guard("the tests keep pytest's order"):
            if self._plan.latest is not None and self._plan.wanted:
                self._forecast = Forecast(self._plan)
        self._orders = pacing.paced(self._orders, context, self._plan, self._forecast, workers)
        # Before the hands, whose hooks must come first: a retried failure is not one to hold.
        config.pluginmanager.register(self._results, "aqe-results")
        self._hands = (
            Controller(context, self._orders)
            if workers
            else Crew(context, self._invocation, self._orders)
        )

    def _may_select(self) -> bool:
        context = self._context
        misses = sum(each.doubt == "miss" for each in self._plan.history.values())
        if context.cannot_record:
            notice = f"running everything and recording nothing: {context.cannot_record}"
        elif self._invocation.counts_warnings:
            notice = "running everything: max_warnings counts the warnings of all tests"
        elif misses >= context.settings.miss_limit:
            notice = (
                f"running everything: selection missed failures of {misses} tests (aqe history)"
            )
        else:
            return not context.config.getoption("aqe_all")
        context.notices.append(notice)
        return False

    def _workers(self) -> int:
        option, plan = self._context.config.option, self._plan
        if option.collectonly or not getattr(option, "tx", None) or option.dist == "no":
            return 0
        if self._selects and plan.is_idle:
            option.dist, option.tx = "no", []  # there is nothing to start workers for
        # A worker can be given as 4*popen.
        return sum(int(n) if (n := each.partition("*")[0]).isdecimal() else 1 for each in option.tx)

    def _confirm_with(self, nodeid: str, report: pytest.TestReport) -> list[str] | None:
        # A report that stands for a crashed worker has none either.
        if not (shared := getattr(report, "aqe_shared", None)):
            return None
        return self._suspects.confirm_with(nodeid, Circumstances(*shared), self._results.results)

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
        account.stopped = next((each.stopped for each in deliveries if each.stopped), "")
        if self._is_dry:
            return account
        if selected.is_finished:
            saw_all = not (
                selected.skipped_paths or selected.postponed or self._invocation.is_narrowed
            )
            pacing.note_order_of_files(self._plan, selected.files_in_order, saw_all)
        if (
            self._selects
            and self._plan.is_standstill
            and selected.is_finished
            and not selected.to_run
        ):
            if not (self._sharding or pytest_cov.measurer(context)) and self._measuring.reuse(
                self._plan
            ):
                return account
        self._measuring.collect([each.recording for each in deliveries if each.recording])
        settling = Settling(context, self._keeper, account, session)
        self._commits = settling.commits
        settling.store(self._plan, deliveries, results.results)
        if is_complete:
            settling.follow_up(self._plan, self._orders.deadline)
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
        has_tests = account.suite or (self._sharding and self._sharding.has_tests)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and has_tests:
            session.exitstatus = pytest.ExitCode.OK
        with context.guard("reports were not written"):
            reporting = Reporting(
                context, self._invocation, self._plan, account, self._measuring, self._sharding
            )
            report = reporting.report(session, self._tree, self._commits)
            if not self._is_dry:
                reporting.feed_bank(report)
            self._lines = terminal.summary(report, self._is_dry)
            if self._is_for_show:
                showing.show(context.config, report, self._plan, self._forecast)
            if not self._is_dry:
                reporting.keep(report, self._forecast)
                context.config.add_cleanup(partial(reporting.correct, session, report))
        self._plan.close()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for notice in dict.fromkeys(self._context.notices):
            terminalreporter.write_line(f"aqe: {printable(notice)}", yellow=True)
        for line in self._lines:
            terminalreporter.write_line(line)
