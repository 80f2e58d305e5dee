"""Runs tests in a copy of the project, so that no experiment touches the user's files."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytest_aqe import processes
from pytest_aqe.errors import AqeError
from pytest_aqe.places import CACHES, walk

_LEFT_OUT = CACHES | {".git", "node_modules", ".tox", ".nox"}
_MOST_FILES, _MOST_BYTES = 100_000, 2_000_000_000


class OutOfTime(Exception):
    pass


class Conditions(NamedTuple):
    hash_seed: int = 0
    random_seed: int = 0
    zone: str = ""
    """Empty for the machine's own."""

    def variables(self) -> dict[str, str]:
        return {"PYTHONHASHSEED": str(self.hash_seed)} | ({"TZ": self.zone} if self.zone else {})


class Observation(NamedTuple):
    outcome: str
    """Is passed, failed, skipped, or absent where there is no such test."""
    failure: Mapping[str, Any] = {}
    escaped: Sequence[str] = ()
    """The project's modules that were loaded from the user's own files, and not the copy."""

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


def _files(top: Path) -> dict[str, tuple[int, int]]:
    found: dict[str, tuple[int, int]] = {}
    for folder, folders, files in walk(top):
        folders[:] = (each for each in folders if each not in _LEFT_OUT)
        links = (each for each in folders if os.path.islink(os.path.join(folder, each)))
        found[os.path.relpath(folder, top) + os.sep] = 0, 0
        for name in {*files, *links} - _LEFT_OUT:
            status = os.lstat(path := os.path.join(folder, name))
            found[os.path.relpath(path, top)] = status.st_size, status.st_mtime_ns
        if len(found) > _MOST_FILES:
            raise AqeError(f"{top} has over {_MOST_FILES:,} files, too many to copy")
    return found


class Copy:
    """Of the project as it is, or with some files as they were."""

    def __init__(
        self, top: Path, root: Path, target: Path, others: Mapping[str, bytes | None]
    ) -> None:
        self.top, self._target, self._others = top, target, others
        self.root = target / root.relative_to(top)
        self._wanted = _files(top)
        if sum(size for size, _ in self._wanted.values()) > _MOST_BYTES:
            raise AqeError(f"{top} holds over {_MOST_BYTES // 10**9} GB, too much to copy")
        self._made: dict[str, tuple[int, int]] = {}

    def refresh(self) -> None:
        """Make it, or undo what the last experiment did to it."""
        now = _files(self._target)
        if now and now == self._made:
            return
        for name in sorted(now.keys() - self._made.keys(), reverse=True):
            path = self._target / name
            shutil.rmtree(path) if name.endswith(os.sep) else path.unlink()
        for name in self._wanted:
            source, path = self.top / name, self._target / name
            if name.endswith(os.sep):
                path.mkdir(parents=True, exist_ok=True)
            elif name not in now or now[name] != self._made.get(name):
                path.unlink(missing_ok=True)
                if (
                    source.is_symlink()
                ):  # one that led back into the project must lead into the copy
                    end = source.resolve()
                    inside = end.is_relative_to(self.top.resolve())
                    path.symlink_to(
                        self._target / end.relative_to(self.top.resolve()) if inside else end
                    )
                elif source.is_file():
                    shutil.copy2(source, path)
        for name, content in self._others.items():
            (path := self.root / name).unlink(missing_ok=True)
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        self._made = _files(self._target)


class Laboratory:
    def __init__(
        self,
        scratch: Path,
        args: Sequence[str],
        roots: Sequence[str],
        seconds: float,
        say: Callable[[str], None],
    ) -> None:
        """`roots`: the project's folders that hold packages, to be imported from the copy."""
        self._scratch, self._args, self._roots, self._say = scratch, args, roots, say
        self._deadline = time.monotonic() + seconds
        self.runs = 0

    def run(
        self, copy: Copy, order: Sequence[str], conditions: Conditions, about: str
    ) -> Observation:
        """Raises OutOfTime."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise OutOfTime
        self.runs += 1
        self._say(f"run {self.runs}: {about}")
        copy.refresh()
        file, temp = self._scratch / "probe.json", self._scratch / f"temp-{self.runs}"
        temp.mkdir()
        asked = {"order": list(order), "seed": conditions.random_seed, "original": str(copy.top)}
        file.write_text(json.dumps(asked), encoding="utf-8")
        paths = (*(str(copy.root / each) for each in self._roots), os.environ.get("PYTHONPATH"))
        environment = {**os.environ, **conditions.variables(), "TMPDIR": str(temp)}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if not environment.get(
            "PYTHONDONTWRITEBYTECODE"
        ):  # nor may bytecode land in the user's files
            environment["PYTHONPYCACHEPREFIX"] = str(self._scratch / "bytecode")
        try:
            done = processes.run_pytest(
                self._command(file, temp, conditions), copy.root, environment, timeout=left
            )
        except subprocess.TimeoutExpired as error:
            raise OutOfTime from error
        finally:
            shutil.rmtree(temp, ignore_errors=True)
        if "outcome" in (answer := json.loads(file.read_bytes())):
            return Observation(**answer)
        said = done.stdout.strip().rpartition("\n")[2]
        return Observation(
            "failed",
            {"message": f"pytest exited with {done.returncode}: {said}", "signature": "exit"},
        )

    def _command(self, file: Path, temp: Path, conditions: Conditions) -> list[str]:
        """The last run's own arguments, but for those that would write elsewhere or stop early."""
        more = [f"--aqe-probe={file}", "--maxfail=0", "--continue-on-collection-errors"]
        more += f"--junitxml={temp}/junit.xml", f"--basetemp={temp}/base", "--tb=short"
        if conditions.random_seed and any(
            each.startswith("--randomly-seed") for each in self._args
        ):
            more.append(f"--randomly-seed={conditions.random_seed}")
        return processes.with_options(self._args, *more)
