"""Formats a new file as the project does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from pytest_aqe import settings


def formatted(root: Path, name: str, text: str) -> str:
    """As it is, if the project names no formatter that is installed."""
    tools, commands = settings.read_tool_tables(root), list[tuple[str, ...]]()
    if "black" in tools:
        commands.append(("black", "--quiet"))
    elif "ruff" in tools or (root / "ruff.toml").exists() or (root / ".ruff.toml").exists():
        commands += (
            ("ruff", "check", "--quiet", "--select=I", "--fix-only", "--no-cache"),
            ("ruff", "format", "--no-cache"),
        )
    for program, *options in commands:
        if found := shutil.which(program, path=os.path.dirname(sys.executable)) or shutil.which(
            program
        ):
            command = [found, *options, f"--stdin-filename={name}", "-"]
            done = subprocess.run(
                command, input=text.encode(), cwd=root, capture_output=True, check=False
            )
            text = done.stdout.decode() if done.stdout and not done.returncode else text
    return text
