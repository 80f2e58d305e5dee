"""In a pytest that `aqe investigate` starts: runs the given tests in order, and notes the last."""

import json
import os
import random
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_aqe.evidence import path_of
from pytest_aqe.masking import Masker
from pytest_aqe.places import Places
from pytest_aqe.plugin.failures import FailureReader, note_trail


class Probe:
    def __init__(self, config: pytest.Config) -> None:
        self._file, self._root = Path(config.option.aqe_probe), config.rootpath
        asked = json.loads(self._file.read_bytes())
        self._order: list[str] = asked["order"]
        """Tests, and files that are only to be collected. The last is the one in question."""
        self._seed, self._original = asked["seed"], asked["original"]
        self._files = {self._root / path_of(each) for each in self._order}
        self._places, self._mask = Places(self._root), Masker(os.environ)
        self._read = FailureReader(self._places, config.invocation_params.dir, dict(os.environ))
        self._answer: dict[str, Any] = {"outcome": "absent"}
        random.seed(self._seed)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if collection_path.is_file() and collection_path not in self._files else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        by_id = {self._mask.test_id(each.nodeid): each for each in items}
        yield
        items[:] = [by_id[each] for each in self._order if each in by_id]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        report = yield
        note_trail(report, call, self._places)
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and report.nodeid == path_of(self._order[-1]):
            self._answer = {"outcome": "failed", "failure": self._read(report)._asdict()}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_ours = self._mask.test_id(report.nodeid).startswith(self._order[-1])
        if is_ours and self._answer["outcome"] != "failed" and report.nodeid == self._running:
            if report.failed or str(report.outcome) == "rerun":
                self._answer = {"outcome": "failed", "failure": self._read(report)._asdict()}
            elif report.skipped or report.when == "call":
                self._answer = {"outcome": report.outcome}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._running = session.items[-1].nodeid if session.items else ""

    def pytest_sessionfinish(self) -> None:
        files = (
            str(getattr(each, "__dict__", {}).get("__file__"))
            for each in list(sys.modules.values())
        )
        escaped = [
            f for f in files if f.startswith(self._original + os.sep) and self._places.source(f)
        ]
        self._file.write_text(json.dumps(self._answer | {"escaped": escaped}), encoding="utf-8")
