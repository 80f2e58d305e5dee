"""The project's own rules on what may import what."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

from pytest_aqe import settings
from pytest_aqe.errors import AqeError
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import printable


@dataclass(frozen=True)
class Layers(Result):
    status: str
    """Is kept, broken, or no contracts."""
    output: list[str]

    def is_bad(self) -> bool:
        return self.status == "broken"

    def text(self) -> str:
        return "\n".join(map(printable, (f"Import contracts: {self.status}.", *self.output)))


def imports(project: Project) -> Layers:
    """Check the project's own import-linter contracts."""
    files = (project.root / each for each in (".importlinter", "setup.cfg"))
    in_ini = any(each.is_file() and b"[importlinter]" in each.read_bytes() for each in files)
    if not (in_ini or "importlinter" in settings.read_tool_tables(project.root)):
        return Layers("no contracts", [])
    beside = os.path.dirname(sys.executable)
    if not (program := shutil.which("lint-imports", path=beside) or shutil.which("lint-imports")):
        raise AqeError("lint-imports is not installed: pip install import-linter")
    done = subprocess.run(
        [program, "--no-cache"], cwd=project.root, capture_output=True, check=False
    )
    said = (done.stdout + done.stderr).decode(errors="replace")
    _, is_broken, details = said.partition("Broken contracts")
    if done.returncode and not is_broken:
        raise AqeError(f"lint-imports failed: {said.strip()[-400:]}")
    return Layers(
        "broken" if is_broken else "kept",
        [each for each in details.splitlines() if each.strip("- ")],
    )
