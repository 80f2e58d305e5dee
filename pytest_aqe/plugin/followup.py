"""Runs tests in a clean process, in pytest's own order, and reports them as this run's."""

import json
import tempfile
from pathlib import Path
from typing import Any, cast

import pytest

from pytest_aqe import processes
from pytest_aqe.evidence import FAILING
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation, in_one_process
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.plugin.results import Result, Results
from pytest_aqe.plugin.workers import Crew, Delivery


class StandIn:
    """In the started process. It finds its orders in a file, and leaves its answer there."""

    def __init__(self, context: Context, file: Path) -> None:
        self._config, self._file = context.config, file
        self._crew = Crew(context, Invocation(context), Orders.from_json(file.read_bytes()))
        self._reports: list[dict[str, Any]] = []
        file.unlink()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        hook = self._config.hook
        self._reports.append(hook.pytest_report_to_serializable(config=self._config, report=report))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (0, 1, 5):
            answer = self._crew.deliver()[0], self._reports
            self._file.write_text(json.dumps(answer, default=str), encoding="utf-8")


class FollowUp:
    def __init__(self, context: Context, results: Results, session: pytest.Session) -> None:
        self._context, self._results, self._session = context, results, session
        self.extra_seconds = 0.0
        """Spent on tests that ran only for the sake of others."""

    def run(self, orders: Orders, wanted: set[str]) -> tuple[Delivery, dict[str, Result]]:
        """Report the wanted tests, and others that fail. Raises OSError if pytest breaks off."""
        context, config = self._context, self._context.config
        with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
            file = Path(scratch, "orders.json")
            file.write_text(json.dumps(orders), encoding="utf-8")
            options = f"--aqe-orders={file}", "--maxfail=0", *self._same_conditions(scratch)
            args = processes.with_options(config.invocation_params.args, *options)
            done = processes.run_pytest(
                args, config.invocation_params.dir, context.environment, context.is_run_as_module
            )
            if done.returncode not in (0, 1, 5) or not file.exists():
                raise OSError(f"pytest exited with code {done.returncode}")
            delivery, reports = json.loads(file.read_bytes())
        return Delivery.from_json(delivery), self._replay(list(map(self._revive, reports)), wanted)

    def _same_conditions(self, scratch: str) -> list[str]:
        option = self._context.config.option
        args = in_one_process(self._context.config)
        if isinstance(seed := getattr(option, "randomly_seed", None), int):
            args.append(f"--randomly-seed={seed}")
        if getattr(option, "xmlpath", None):
            args.append(f"--junitxml={scratch}/junit.xml")
        return args

    def _revive(self, data: dict[str, Any]) -> pytest.TestReport:
        config = self._context.config
        for key in ("longrepr", "location"):
            if isinstance(data.get(key), list):
                data[key] = tuple(data[key])
        revive = config.hook.pytest_report_from_serializable
        return cast(pytest.TestReport, revive(config=config, data=data))

    def _replay(self, reports: list[pytest.TestReport], wanted: set[str]) -> dict[str, Result]:
        results, theirs = self._results, Results(self._context)
        by_test: dict[str, list[pytest.TestReport]] = {}
        for report in reports:
            by_test.setdefault(results.test_id(report), []).append(report)
            theirs.note(report)
        for nodeid, own in by_test.items():
            earlier = None if nodeid in results.held else results.results.get(nodeid)
            has_failed = theirs.results[nodeid].outcome in FAILING
            if earlier:  # pytest has counted it, so only a change for the worse is news
                is_news = has_failed and earlier.outcome not in FAILING
            else:
                is_news = has_failed or nodeid in wanted
            if is_news and not self._session.shouldfail:
                results.held.pop(nodeid, None)
                if results.results.pop(nodeid, None) is None:
                    self._session.testscollected += 1  # for the progress figure
                self.publish(own)
            else:
                self.extra_seconds += theirs.results[nodeid].seconds
            if earlier and earlier.outcome in FAILING:
                theirs.results[nodeid] = earlier  # it was reported as failed, so it stays owed
        return theirs.results

    def publish(self, reports: list[pytest.TestReport]) -> None:
        hook, first = self._context.config.hook, reports[0]
        hook.pytest_runtest_logstart(nodeid=first.nodeid, location=first.location)
        for report in reports:
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=first.nodeid, location=first.location)
