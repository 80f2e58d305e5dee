"""Starts Python processes of our own."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

# Set while a test runs, so that its Python children record too. Ours must not.
CHILD_VARIABLE = "PYTEST_AQE_CHILD"
_TRACING_VARIABLES = (CHILD_VARIABLE, "COVERAGE_PROCESS_START", "COVERAGE_PROCESS_CONFIG")


def pytest_command(args: Sequence[str], add_cwd_to_path: bool = True) -> list[str]:
    own = [each for each in subprocess._args_from_interpreter_flags() if each != "-P"]  # type: ignore[attr-defined]
    return [sys.executable, *own, *["-P"] * (not add_cwd_to_path), "-m", "pytest", *args]


def run_pytest(
    args: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    add_cwd_to_path: bool = True,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run pytest to its end, with both output streams in `stdout`."""
    return subprocess.run(
        pytest_command(args, add_cwd_to_path),
        cwd=cwd,
        env={name: value for name, value in environment.items() if name != CHILD_VARIABLE},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
        timeout=timeout,
    )


def untraced(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: v for name, v in environment.items() if name not in _TRACING_VARIABLES}


def with_options(args: Sequence[str], *options: str) -> list[str]:
    """A pytest command's arguments, with more that override them."""
    end = args.index("--") if "--" in args else len(args)
    return [*args[:end], *options, *args[end:]]


class Helper:
    """One of our modules, run beside us. It reads lines until an empty one, and then answers."""

    def __init__(self, module: str, cwd: Path, environment: Mapping[str, str]) -> None:
        # A file, because the answer must never fill a pipe while we are not reading.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", module],
            cwd=cwd,
            env=untraced(environment),
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.DEVNULL,
        )
        _enlarge(self._process.stdin)

    def send(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(line.encode() + b"\n")
        self._process.stdin.flush()

    def finish(self) -> bytes:
        with self._output, self._process:
            # A test's forked child may hold the pipe open, so closing it would not do.
            self.send("")
            self._process.wait()
            self._output.seek(0)
            return self._output.read()

    def kill(self) -> None:
        with suppress(OSError), self._output, self._process:
            self._process.kill()


def _enlarge(pipe: Any) -> None:
    """So that a long request does not make us wait until the helper reads it."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
