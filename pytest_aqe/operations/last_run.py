"""What the last `pytest --aqe` left behind."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from pytest_aqe.coverage.suite import Files, counting, stored_files
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.evidence import is_within
from pytest_aqe.gate.soundness import changed_since
from pytest_aqe.git.repository import Repository
from pytest_aqe.impact.packages import Installed, Packages
from pytest_aqe.impact.world import World
from pytest_aqe.operations.base import Project
from pytest_aqe.phrases import some
from pytest_aqe.reports.writing import REPORT_VERSION
from pytest_aqe.store import database
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.ledger import Ledger

_AGAIN = "run `pytest --aqe`"


def read_report(project: Project) -> dict[str, Any]:
    path = project.state / "reports" / "report.json"
    try:
        report = json.loads(path.read_bytes())
        if report["version"] != REPORT_VERSION:
            raise AqeError(f"{path} is from another release of pytest-aqe: {_AGAIN}")
        if len(report["tests"]) != report["run"]["tests"]:
            raise ValueError("it does not list as many tests as it counts")
    except FileNotFoundError as error:
        raise AqeError(f"{project.state} has no results of a finished run: {_AGAIN}") from error
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise AqeError(f"{path} is damaged or cut short ({error}): {_AGAIN}") from error
    return dict(report)


def run_stamp(project: Project) -> int:
    """Another after each run."""
    report = project.state / "reports" / "report.json"
    return report.stat().st_mtime_ns if report.exists() else 0


class LastRun:
    def __init__(self, project: Project, report: Mapping[str, Any], ledger: Ledger) -> None:
        self.project, self.report, self.ledger = project, report, ledger
        self.root = project.root
        packages = Packages(Installed(()), ledger.cache)
        self.world = World(project.root, ledger.cache, {}, {}, packages)

    @cached_property
    def all_files(self) -> Files:
        """The suite's coverage, with the files that the settings omit. Raises AqeError."""
        summary = self.report["coverage"]
        if summary["status"] != "whole":
            raise AqeError(f"the suite's coverage is not measured: {summary['reason']}")
        files = stored_files(self.ledger)
        covered = sum(int(each.covered, 16).bit_count() for each in files.values())
        if covered != summary["covered_lines"]:
            raise AqeError(f"the store does not hold the last run's coverage: {_AGAIN}")
        for name, file in counting(files).items():
            if self.world.digest(name) != file.digest:
                raise AqeError(f"{name} has changed since coverage was measured: {_AGAIN}")
        if summary["measured_lines"]:
            return files
        return {name: each._replace(measured="0") for name, each in files.items()}

    @cached_property
    def files(self) -> Files:
        return counting(self.all_files)

    def within(self, folders: Sequence[str]) -> list[str]:
        """The files that count towards coverage in these files and folders. With none, all."""
        for each in folders:
            if not any(is_within(name, each) for name in self.files):
                raise BadInput(f"no file in {each} counts towards coverage")
        return [n for n in self.files if any(is_within(n, each) for each in folders or ["."])]

    def check_current(self) -> None:
        """For work that runs tests by what the evidence says."""
        repository = Repository.around(self.root)
        if stale := changed_since(self.report["tree"], self.world, repository, False):
            raise AqeError(f"{some(stale)} changed after the last run: {_AGAIN}")

    def save_cache(self) -> None:
        with database.transaction(self.ledger.db):
            self.ledger.cache.save()


@contextmanager
def last_run(project: Project, report: Mapping[str, Any] | None = None) -> Iterator[LastRun]:
    report = report or read_report(project)
    with project.store() as db:
        yield LastRun(project, report, Ledger(db, report["environment"], Cache(db)))
