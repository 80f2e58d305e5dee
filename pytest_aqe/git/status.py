"""Which commit is checked out, and what differs from it. git answers while the tests run."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pytest_aqe.git import top_folder, trusting

_WAIT = 2


class Checkout(NamedTuple):
    commit: str
    modified: list[str]
    untracked: list[str]
    """Files, and folders that hold nothing tracked."""


class StatusQuery:
    def __init__(self, root: Path, environment: Mapping[str, str]) -> None:
        self._root, self._top = root, top_folder(root)
        self._process: subprocess.Popen[bytes] | None = None
        if self._top:
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-z")
            try:
                self._process = subprocess.Popen(
                    [
                        "git",
                        "--no-optional-locks",
                        *trusting(self._top),
                        "status",
                        *options,
                        "-unormal",
                        "--",
                        ".",
                    ],
                    cwd=root,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=subprocess.DEVNULL,
                )
            except OSError:
                self._output.close()

    def answer(self) -> Checkout | None:
        """None without git, a repository or a first commit."""
        if not (self._process and self._top):
            return None
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_WAIT)
        self._output.seek(0)
        rows = os.fsdecode(self._output.read()).split("\0")
        commit = rows[0].removeprefix("# branch.oid ")
        if self._process.returncode != 0 or not commit.isalnum():
            return None

        def names(kinds: Mapping[str, int]) -> list[str]:
            paths = (row.split(" ", kinds[row[0]])[-1] for row in rows if row[:1] in kinds)
            return [Path(os.path.relpath(top / path, self._root)).as_posix() for path in paths]

        top = self._top
        return Checkout(commit, names({"1": 8, "u": 10}), names({"?": 1}))

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with self._output, process:
                process.kill()
