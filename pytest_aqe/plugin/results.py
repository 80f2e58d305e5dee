"""Gathers each test's verdict from all of its reports."""

from collections import defaultdict
from collections.abc import Callable, Generator
from copy import copy
from typing import Any

import pytest

from pytest_aqe.evidence import FAILING, UNFINISHED
from pytest_aqe.findings import PROPERTY
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.failures import Failure

_HELD: Any = "held"
RETRIED: Any = "retried"


class Result:
    __slots__ = (
        "attempts",
        "call",
        "failures",
        "findings",
        "is_finished",
        "seconds",
        "verdict",
        "worker",
    )

    def __init__(self) -> None:
        self.verdict, self.seconds, self.is_finished = "", 0.0, False
        self.call, self.worker = 0.0, ""
        self.findings: list[str] = []
        """What its fixtures found for the gate: for each use, a check and its findings as JSON."""
        self.attempts: list[Failure] = []
        """The failures after which it was tried again."""
        self.failures: list[Failure] = []
        """Those of its last attempt, which has several phases and may have subtests."""

    @property
    def signature(self) -> str:
        return next((each.signature for each in (*self.attempts, *self.failures)), "")

    @property
    def outcome(self) -> str:
        return self.verdict if self.verdict and (self.is_finished or self.failures) else UNFINISHED


class Results:
    """A failure that may be of our own making is held back from pytest until it is confirmed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.results: dict[str, Result] = defaultdict(Result)
        self.collection_errors: dict[str, Failure] = {}
        self.suspects: Callable[[str, pytest.TestReport], list[str] | None] | None = None
        """Gives the tests to confirm a failure with, or None if it stands."""
        self.held: dict[str, tuple[list[str], list[pytest.TestReport]]] = {}

    def test_id(self, report: pytest.TestReport) -> str:
        return getattr(report, "aqe_id", None) or self._context.test_id(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        nodeid = self.test_id(report)
        result = self.results[nodeid]
        is_excused = report.failed and nodeid not in self.held and self._is_excused(nodeid, report)
        is_first = nodeid not in self.held and not (result.failures or is_excused)
        if report.failed and self.suspects and is_first:
            with self._context.guard("a failure was not confirmed"):
                if (needs := self.suspects(nodeid, report)) is not None:
                    self.held[nodeid] = needs, []
        vars(report).pop("aqe_shared", None)
        seen = report
        if nodeid in self.held:
            self.held[nodeid][1].append(copy(report))
            report.outcome = report.when = _HELD
        elif is_excused:  # to pytest and its plugins, it is an expected failure
            seen, report.outcome = copy(report), "skipped"
            vars(report)["wasxfail"] = "quarantined"
        yield
        if nodeid not in self.held:
            self.note(seen)  # afterwards, since pytest may fail it for its subtests

    def _is_excused(self, nodeid: str, report: pytest.TestReport) -> bool:
        quarantine = self._context.quarantine
        return nodeid in quarantine.ids and quarantine.excuses(
            nodeid, [self._failure(report).signature]
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Any:
        if report.outcome == RETRIED:
            return "retried", "R", ("RETRIED", {"yellow": True})
        if report.passed and hasattr(report, "aqe_flaky"):
            return "flaky", "f", ("FLAKY", {"yellow": True})
        if getattr(report, "wasxfail", "") == "quarantined":
            return "quarantined", "q", ("QUARANTINED", {"yellow": True})
        return ("", "", "") if report.outcome == _HELD else None

    def note(self, report: pytest.TestReport) -> None:
        result = self.results[self.test_id(report)]
        result.seconds += report.duration
        result.worker = getattr(report, "worker_id", "")
        is_subtest = hasattr(report, "context")
        if report.when == "call" and not is_subtest:
            result.call = report.duration
        result.is_finished = report.when == "teardown"
        if report.user_properties:
            result.findings = [str(v) for name, v in report.user_properties if name == PROPERTY]
        if report.outcome in (RETRIED, "rerun"):  # the second is pytest-rerunfailures'
            result.attempts.append(self._failure(report))
        elif report.failed:
            if not result.failures:
                result.verdict = "error" if report.when in ("setup", "teardown") else "failed"
            result.failures.append(self._failure(report))
        elif result.verdict in FAILING:
            return
        elif report.skipped and not is_subtest:
            result.verdict = "xfailed" if hasattr(report, "wasxfail") else "skipped"
        elif report.passed and report.when == "call":
            result.verdict = "xpassed" if hasattr(report, "wasxfail") else "passed"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors[self._context.test_id(report.nodeid)] = self._failure(report)

    def _failure(self, report: pytest.TestReport | pytest.CollectReport) -> Failure:
        own = getattr(report, "aqe_attempt", None)
        return Failure(*own) if own else self._context.read_failure(report)
