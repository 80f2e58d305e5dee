"""The little that we read of coverage.py's settings ourselves, as importing it takes 70 ms."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

# Beside these it reads its table in pyproject.toml.
FILES = (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini")


def wants_branches(root: Path, tools: Mapping[str, Any], named: Iterable[str | None]) -> bool:
    """True if any settings file asks for them. Recording them in vain only costs time."""
    run = tools.get("coverage", {}).get("run", {})
    if isinstance(run, dict) and run.get("branch"):
        return True
    for name in filter(None, (*named, *FILES)):
        try:
            lines = (root / name).read_text(encoding="utf-8", errors="replace").lower().splitlines()
        except OSError:
            continue
        for key, _, value in (line.replace(":", "=").partition("=") for line in lines):
            if key.strip().endswith("branch") and value.strip().startswith(
                ("t", "y", "1", "on", "$")
            ):
                return True
    return False
