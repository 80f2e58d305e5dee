"""Runs trials, each of some tests with or without a mutant, on a warm or a cold worker."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pytest_aqe import processes
from pytest_aqe.errors import AqeError
from pytest_aqe.listing import project_files
from pytest_aqe.masking import Masker

_QUIET = ("--aqe-off", "--maxfail=0", "--continue-on-collection-errors", "--tb=short", "-qq")


class Suite(NamedTuple):
    root: Path
    args: Sequence[str]
    environment: Mapping[str, str]
    tests: list[str]
    """A test is known by its place here."""
    seconds: list[float]
    paths: list[str]
    """The real paths of the files that have mutants."""
    kept: list[str]
    """Those of the files and folders that no trial may change."""
    sealed_in: str = ""
    """If given, nothing outside this folder can be changed or reached."""
    shown_args: Sequence[str] = ()
    """What the tests find in sys.argv."""


def own_paths(root: Path) -> list[str]:
    files = [root.resolve() / each for each in project_files(root)]
    return [*map(str, {*files, *(folder for each in files for folder in each.parents)})]


class Answer(NamedTuple):
    outcome: str
    """Is passed, failed, hung, crashed, absent if a test was, or unfit if a swap was."""
    test: int
    """The last that began, or -1."""
    seconds: float
    is_planted: bool
    notes: Any


class Worker:
    """It starts with its first trial. `collect` has the tests of a warm one."""

    def __init__(self, suite: Suite, folder: Path, collect: list[int] | None) -> None:
        self._suite, self._folder, self._collect = suite, folder, collect
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        suite = self._suite
        self._folder.mkdir(parents=True)
        with (self._folder / "output").open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "pytest_aqe.mutation.worker"],
                cwd=suite.root,
                env=processes.untraced(suite.environment),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
            )
        setup = {
            "args": processes.with_options(suite.args, *_QUIET),
            "rootdir": str(suite.root),
            "root": os.path.realpath(suite.root),
            "folder": str(self._folder),
            "collect": self._collect,
        }
        self._send(
            setup
            | {
                key: getattr(suite, key)
                for key in ("tests", "seconds", "paths", "kept", "sealed_in", "shown_args")
            }
        )
        return self._process

    def _send(self, value: Any) -> None:
        assert self._process and self._process.stdin  # noqa: PT018
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(value).encode() + b"\n")
            self._process.stdin.flush()

    def ask(self, trial: Mapping[str, Any]) -> Answer:
        process = self._process or self._start()
        self._send(trial)
        assert process.stdout
        if not (line := process.stdout.readline()):
            raise AqeError(f"pytest did not get as far as the tests:\n{self.output()}")
        return Answer(**json.loads(line))

    def alone(self, test: int, seconds: float, **more: Any) -> Answer:
        return self.ask({"tests": [test], "lead": 1, "mutant": None, "slack": seconds} | more)

    def output(self) -> str:
        said = (self._folder / "output").read_bytes()[-1500:].decode(errors="replace")
        return Masker(os.environ).message(said.strip())

    def close(self) -> None:
        """With its input at an end, it stops its fork and tidies up."""
        if process := self._process:
            assert process.stdin and process.stdout  # noqa: PT018
            with suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(2)
            process.kill()
            process.wait()
            process.stdout.close()
