"""Writes the last run's results in other formats."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pytest_aqe import hooks
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.reports import formats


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
        str, "lcov, cobertura, coverage-json, coverage-html, coverage-data, or a plugin's."
    ],
    output: Annotated[Path | None, "Where to write it. Default: standard output, for text."] = None,
) -> Written:
    """Write the results of the last run in another format."""
    known = {
        each.name: each for found in hooks.manager([formats]).hook.aqe_formats() for each in found
    }
    if (chosen := known.get(format.lower())) is None:
        raise BadInput(f"there is no format {format!r}: choose from {', '.join(sorted(known))}")
    target = output or (chosen.usual_path and Path(chosen.usual_path))
    with last_run(project) as run, tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        path = project.start / target if target else Path(scratch, "report")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            chosen.write(run, path)
        except OSError as error:
            raise AqeError(f"cannot write {path}: {error.strerror}") from error
        if target:
            return Written(chosen.name, str(target), None)
        return Written(chosen.name, None, path.read_text(encoding="utf-8"))
