"""Gathers each test's verdict from all of its reports."""

import os
from collections import defaultdict
from collections.abc import Callable, Generator
from copy import copy
from typing import Any, NamedTuple

import pytest

from pytest_aqe.evidence import FAILING, UNFINISHED
from pytest_aqe.masking import Masker
from pytest_aqe.plugin.context import Context

_HELD: Any = "held"
_MAX_MESSAGE = 4000


class Failure(NamedTuple):
    message: str
    path: str
    line: int


class Result:
    __slots__ = ("call", "failure", "is_finished", "seconds", "verdict")

    def __init__(self) -> None:
        self.verdict, self.seconds, self.is_finished = "", 0.0, False
        self.call = 0.0
        self.failure: Failure | None = None

    @property
    def outcome(self) -> str:
        return self.verdict if self.verdict and (self.is_finished or self.failure) else UNFINISHED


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
        if report.failed and self.suspects and nodeid not in self.held and not result.failure:
            with self._context.guard("a failure was not confirmed"):
                if (needs := self.suspects(nodeid, report)) is not None:
                    self.held[nodeid] = needs, []
        vars(report).pop("aqe_shared", None)
        if nodeid in self.held:
            self.held[nodeid][1].append(copy(report))
            report.outcome = report.when = _HELD
        yield
        if nodeid not in self.held:
            self.note(report)  # afterwards, since pytest may fail it for its subtests

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("", "", "") if report.outcome == _HELD else None

    def note(self, report: pytest.TestReport) -> None:
        result = self.results[self.test_id(report)]
        result.seconds += report.duration
        is_subtest = hasattr(report, "context")
        if report.when == "call" and not is_subtest:
            result.call = report.duration
        result.is_finished = report.when == "teardown"
        if result.verdict in FAILING:
            return
        if report.failed:
            result.verdict = "error" if report.when in ("setup", "teardown") else "failed"
            result.failure = self._failure(report)
        elif report.skipped and not is_subtest:
            result.verdict = "xfailed" if hasattr(report, "wasxfail") else "skipped"
        elif report.passed and report.when == "call":
            result.verdict = "xpassed" if hasattr(report, "wasxfail") else "passed"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors[self._context.test_id(report.nodeid)] = self._failure(report)

    def _failure(self, report: pytest.TestReport | pytest.CollectReport) -> Failure:
        """It is placed at the last line of the project's code that the traceback passes."""
        context, shown = self._context, report.longrepr
        crash = getattr(shown, "reprcrash", None)
        entries = getattr(getattr(shown, "reprtraceback", None), "reprentries", ())
        spots = [getattr(each, "reprfileloc", None) for each in entries]
        spots += [each for each, _ in getattr(shown, "reprlocation_lines", ())[:1]]
        location = getattr(report, "location", None) or (report.fspath, 0)
        path, line = report.nodeid.partition("::")[0], (location[1] or 0) + 1
        for spot in filter(None, (*spots, crash)):
            file = context.config.invocation_params.dir / str(spot.path)
            name = context.places.source(str(file))
            if name and spot.lineno and not name.startswith("/") and file.is_file():
                path, line = name, spot.lineno
        text = crash.message if crash else report.longreprtext[-_MAX_MESSAGE * 2 :]
        # The test or a conftest may have put more secrets into the environment.
        return Failure(
            Masker(context.environment, os.environ).message(text)[:_MAX_MESSAGE], path, line
        )
