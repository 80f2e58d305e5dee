"""Writes the last run's results in other formats."""

import sqlite3
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pytest_aqe import hooks
from pytest_aqe.coverage.suite import Files
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.findings import Finding
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.last_run import last_run, read_report
from pytest_aqe.reports import formats, saved
from pytest_aqe.store import measures, runs
from pytest_aqe.verdict import Verdict


class Results:
    """Reads each part when a format first asks for it."""

    def __init__(self, project: Project) -> None:
        self.root, self.state, self._project = project.root, project.state, project

    @cached_property
    def report(self) -> Mapping[str, Any]:
        return read_report(self._project)

    @cached_property
    def files(self) -> Files:
        with last_run(self._project, self.report) as run:
            return run.files

    @cached_property
    def _judged(self) -> tuple[Verdict, list[Finding]]:
        folder = self._project.state / "reports"
        if (folder / saved.VERDICT).exists():
            return saved.load_verdict(folder / saved.VERDICT), saved.load_findings(folder)
        from pytest_aqe.operations.gate import Judging

        return Judging(self._project, None, ()).judge(keep=False)

    @property
    def verdict(self) -> Verdict:
        return self._judged[0]

    @property
    def findings(self) -> list[Finding]:
        return self._judged[1]

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        with self._project.store() as db:
            found = runs.own_summaries(db)
        return [each for each in found if each["environment"] == self.report["environment"]]

    @cached_property
    def measures(self) -> dict[str, list[dict[str, Any]]]:
        with self._project.store() as db:
            return measures.by_check(db)

    @cached_property
    def formats(self) -> dict[str, hooks.Format]:
        offered = hooks.manager([formats]).hook.aqe_formats()
        return {each.name: each for found in offered for each in found}

    def write(self, name: str, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.formats[name].write(self, path)
        except (OSError, sqlite3.Error) as error:
            raise AqeError(f"cannot write {path}: {error}") from error


@dataclass(frozen=True)
class Written(Result):
    format: str
    path: str | None
    content: str | None
    """The report itself, where it was not written to a file."""

    def text(self) -> str:
        return f"Wrote {self.path}" if self.content is None else self.content


def report(
    project: Project,
    *,
    format: Annotated[
        str,
        "markdown, html, json, junit, sarif, codequality, lcov, cobertura, coverage-json,"
        " coverage-html, coverage-data, or a plugin's.",
    ],
    output: Annotated[Path | None, "Where to write it. Default: standard output, for text."] = None,
) -> Written:
    """Write the results of the last run in another format.

    The verdict is that of the last `aqe gate`. If there was none, the gate is asked with no base.
    """
    results, name = Results(project), format.lower()
    if name not in results.formats:
        raise BadInput(f"there is no format {format!r}: choose from {', '.join(results.formats)}")
    if target := output or results.formats[name].usual_path:
        results.write(name, project.start / target)
        return Written(name, str(target), None)
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        results.write(name, path := Path(scratch, "report"))
        return Written(name, None, path.read_text(encoding="utf-8"))
