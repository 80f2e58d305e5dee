"""Runs a failed test again at once, keeping the wide fixtures that it shares with others."""

import sys
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import call_and_report, runtestprotocol

from pytest_aqe.plugin.failures import FailureReader
from pytest_aqe.plugin.results import RETRIED
from pytest_aqe.plugin.stopping import Stopping


class Retrying:
    def __init__(self, retries: int, budget: int, stopping: Stopping, read: FailureReader) -> None:
        self._retries, self._budget, self._stopping = retries, budget, stopping
        self._failures: list[pytest.TestReport] = []
        """Of the present test's earlier attempts."""
        self._read, self._may_retry = read, False
        self._timeout: Any = None

    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if _is_rerun_by_another(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._failures = []
        for attempt in range(self._retries + 1):
            if attempt == self._retries or self._budget <= 0 or self._stopping.ended:
                runtestprotocol(item, nextitem=nextitem)
                break
            if self._attempt(item, nextitem):
                break
            self._budget -= 1
            self._reset(item)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self._failures = []
        return True

    def _attempt(self, item: Any, nextitem: pytest.Item | None) -> bool:
        """As pytest's own, but what it tears down depends on whether another attempt follows."""
        before, self._may_retry = len(self._failures), True
        if hasattr(item, "_request") and not item._request:
            item._initrequest()
        try:
            reports = [call_and_report(item, "setup", log=False)]
            if reports[0].passed:
                reports.append(call_and_report(item, "call", log=False))
            if len(self._failures) > before or any(each.failed for each in reports):
                _forget_failed_set_up(item)
                nextitem = _nearest_sound_parent(item)
            reports.append(call_and_report(item, "teardown", log=False, nextitem=nextitem))
            has_failed = len(self._failures) > before or any(each.failed for each in reports)
            for report in reports:
                if report.failed or not has_failed:
                    item.ihook.pytest_runtest_logreport(report=report)
        finally:
            self._may_retry = False
            if hasattr(item, "_request"):
                item._request, item.funcargs = False, None
        return not has_failed

    def _reset(self, item: Any) -> None:
        item._report_sections.clear()
        if subtests := sys.modules.get("_pytest.subtests"):  # or its count would fail the next
            item.config.stash.get(subtests.failed_subtests_key, {}).clear()
        if getattr(item, "cls", None):  # so `self` is a new one
            vars(item).pop("_instance", None)
            item._obj = None
        if self._timeout and self._timeout[0] is item:
            hooks, settings = item.config.hook, self._timeout[1]
            hooks.pytest_timeout_cancel_timer(item=item)
            hooks.pytest_timeout_set_timer(item=item, settings=settings)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        """pytest-timeout sets one timer around all attempts, and each needs its own."""
        self._timeout = None if settings.func_only else (item, settings)

    # Outermost, so that nobody counts a failure that is tried again. Subtests are logged at once.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if report.failed and self._may_retry:
            self._failures.append(report)
            report.outcome = report.when = RETRIED
        elif report.failed and self._failures:
            later = (*self._failures[1:], report)
            report.sections[:0] = (
                (f"failure {n}", each.longreprtext) for n, each in enumerate(later, 2)
            )
            # pytest shows the first failure. We have had that, and take this one from here.
            vars(report)["aqe_attempt"] = tuple(self._read(report))
            report.longrepr = self._failures[0].longrepr
        elif (
            report.passed
            and self._failures
            and report.when == "call"
            and not hasattr(report, "context")
        ):
            vars(report)["aqe_flaky"] = True
        elif report.when == "teardown" and self._failures:  # for pytest's own JUnit file
            report.user_properties.append(("failed_attempts", len(self._failures)))
        return (yield)


def _is_rerun_by_another(item: pytest.Item) -> bool:
    config = item.config
    if not hasattr(config.option, "reruns"):
        return False
    asked = config.option.reruns or getattr(config.option, "force_reruns", 0)
    return bool(item.get_closest_marker("flaky") or asked or config.getini("reruns"))


def _forget_failed_set_up(item: Any) -> None:
    """A wide fixture keeps its error for every later test. End it, so that it is set up anew."""
    for definitions in getattr(getattr(item, "_request", None), "_arg2fixturedefs", {}).values():
        for each in definitions:
            if each.scope != "function" and each.cached_result and each.cached_result[2]:
                item.addfinalizer(lambda each=each: each.finish(item._request))


def _nearest_sound_parent(item: pytest.Item) -> Any:
    """What stands in for the next test, so that only this one's own fixtures are torn down."""
    stack = item.session._setupstate.stack
    return next((node.parent for node, (_, error) in stack.items() if error), item.parent)
