"""Reads from a failed report what went wrong, and where."""

import linecache
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_aqe import signatures
from pytest_aqe.evidence import path_of
from pytest_aqe.masking import Masker
from pytest_aqe.places import Places

_MAX_MESSAGE = 4000


class Failure(NamedTuple):
    message: str
    path: str
    line: int
    """The last of the project's code that the traceback passes."""
    signature: str


class FailureReader:
    def __init__(self, places: Places, start: Path, environment: dict[str, str]) -> None:
        self._places, self._start, self._environment = places, start, environment

    def _mask(self) -> Callable[[str], str]:
        # The test or a conftest may have put more secrets into the environment.
        return Masker(self._environment, os.environ).message

    def __call__(self, report: pytest.TestReport | pytest.CollectReport) -> Failure:
        shown = report.longrepr
        crash = getattr(shown, "reprcrash", None)
        entries = getattr(getattr(shown, "reprtraceback", None), "reprentries", ())
        spots = [getattr(each, "reprfileloc", None) for each in entries]
        spots += [each for each, _ in getattr(shown, "reprlocation_lines", ())[:1]]
        location = getattr(report, "location", None) or (report.fspath, 0)
        path, line = path_of(report.nodeid), (location[1] or 0) + 1
        # Noted as it happened, since what the report holds depends on --tb.
        trail = [(str(file), int(number)) for file, number in getattr(report, "aqe_trail", ())]
        for file, number in trail or [(str(s.path), s.lineno) for s in (*spots, crash) if s]:
            name = self._places.source(str(self._start / file))
            if name and number and not name.startswith("/") and (self._start / file).is_file():
                path, line = name, number
        text = self._mask()(crash.message if crash else report.longreprtext[-_MAX_MESSAGE * 2 :])
        source = linecache.getlines(str(self._places.root / path))[:line]
        return Failure(text[:_MAX_MESSAGE], path, line, signatures.of_failure(text, source))


def note_trail(report: pytest.TestReport, call: pytest.CallInfo[None], places: Places) -> None:
    if report.failed and call.excinfo:
        frames = ((str(each.path), each.lineno + 1) for each in call.excinfo.traceback)
        own = [each for each in frames if not places.is_installed(each[0])]
        vars(report)["aqe_trail"] = own[-20:]
