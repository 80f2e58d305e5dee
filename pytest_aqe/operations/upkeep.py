"""Small jobs that are mostly left to the daemon."""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass

from pytest_aqe import settings
from pytest_aqe.bank import patterns
from pytest_aqe.errors import AqeError
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.reports.terminal import count, printable
from pytest_aqe.store import database


@dataclass(frozen=True)
class Consolidated(Result):
    forgotten: int
    tiers: dict[str, int]

    def text(self) -> str:
        kept = ", ".join(f"{number:,} {tier}" for tier, number in self.tiers.items())
        return f"Forgot {count(self.forgotten, 'pattern')}. Kept: {kept or 'none'}."


def consolidate(project: Project) -> Consolidated:
    """Forget advice that keeps failing and memories that nothing has needed, and count the rest."""
    with project.store() as db, database.transaction(db):
        before = db.total_changes
        patterns.prune(db, time.time())
        tiers = Counter(each.tier for each in patterns.select(db))
        return Consolidated(db.total_changes - before, dict(tiers.items()))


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
