"""Tells the project's files from those of Python, of installed packages and of scratch folders."""

import os
import re
import stat
import sys
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from pytest_aqe import git

# Caches that tools keep among the project's files. No verdict depends on them.
CACHES = frozenset(
    ("__pycache__", ".aqe", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache")
)
_SITES = frozenset(("site-packages", "dist-packages"))
_DEVICES = ("/proc/", "/sys/", "/dev/")
_STANDARD_ZIP = re.compile(r"python\d+t?\.zip$")
SCRATCH = "\0scratch"


def _prefix(folder: str | Path) -> str:
    return os.path.join(folder, "")


def is_environment(names: Container[str]) -> bool:
    """Whether a folder with these entries is a virtual environment."""
    return "pyvenv.cfg" in names or "conda-meta" in names


def walk(top: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """As os.walk, but around virtual environments."""
    for folder, folders, files in os.walk(top):
        if is_environment(files + folders):
            folders.clear()
        else:
            yield folder, folders, files


class Places:
    """Names paths as the store does: from the rootdir, unless they lie far outside it."""

    def __init__(self, root: Path, local_packages: Iterable[str] = ()) -> None:
        self.root = root
        self.local_packages = tuple(local_packages)
        """Folders in site-packages that hold a copy of the user's own code."""
        self.started = time.time_ns()
        self.started_seconds = self.started / 1e9
        self._stat = os.stat
        self._roots = (_prefix(root), _prefix(root.resolve()))
        temp = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
        self._temp = (_prefix(temp), _prefix(os.path.realpath(temp)))
        above = _prefix(root.parent)
        shared = above in self._temp or root.parent in (Path(root.anchor), Path.home())
        self._near = (_prefix(git.top_folder(root) or root), *(() if shared else (above,)))
        stdlib = os.path.dirname(os.__file__)
        self._python = (_prefix(stdlib), _prefix(os.path.realpath(stdlib)))
        self._installed: tuple[str, ...] = self._python
        self._ours = _prefix(os.path.dirname(__file__))
        self._scratch: tuple[str, ...] = ()
        self._ignored: tuple[str, ...] = _DEVICES
        self._sources: dict[str, str | None] = {}

    def add_scratch(self, folder: Path) -> None:
        self._scratch += (_prefix(folder),)

    def add_installed(self, folder: Path) -> None:
        self._installed += (_prefix(folder),)

    def ignore(self, folder: Path) -> None:
        self._ignored += (_prefix(folder),)

    def is_stdlib(self, path: str) -> bool:
        return path.startswith(("<frozen", *self._python)) and "-packages" not in path

    def is_installed(self, path: str) -> bool:
        if path.startswith(self.local_packages):
            return False
        return path.startswith(self._installed) or not _SITES.isdisjoint(path.split(os.sep))

    def is_own(self, name: str | None) -> bool:
        """Whether a source is in or beside the project, or installed from a folder."""
        return name is not None and (
            not os.path.isabs(name) or name.startswith(self.local_packages)
        )

    def source(self, filename: str) -> str | None:
        """The name of a module's file, if it is the project's."""
        try:
            return self._sources[filename]
        except KeyError:
            name = None
            if not filename.startswith(("<", self._ours)) and not self.is_installed(filename):
                name = (file := self._holder(os.path.abspath(filename))) and self.name(file)
            self._sources[filename] = name = None if name == SCRATCH else name
            return name

    def python_source(self, filename: str) -> str | None:
        # Template engines compile code under the names of files that are not Python.
        name = self.source(filename) if filename.endswith(".py") else None
        return name if name and name.endswith(".py") else None

    def _holder(self, path: str) -> str | None:
        """The file itself, or the zip archive that it lies in."""
        for each in (path, *map(str, Path(path).parents)):
            try:
                return each if stat.S_ISREG(self._stat(each).st_mode) else None
            except (OSError, ValueError):
                continue
        return None

    def name(self, path: str) -> str | None:
        """The name of an absolute path, SCRATCH, or None for one that no verdict depends on."""
        folder = path + os.sep
        if self.is_installed(folder) or folder.startswith(self._ignored):
            return None
        if folder.startswith(self._scratch):
            return SCRATCH
        if not CACHES.isdisjoint(path.split(os.sep)):
            return None
        for root in self._roots:
            if folder.startswith(root):
                return path[len(root) :].replace(os.sep, "/") or "."
        if folder.startswith(self._near):
            return os.path.relpath(path, self.root).replace(os.sep, "/")
        return SCRATCH if self._is_temporary(folder) else path

    def _is_temporary(self, folder: str) -> bool:
        for temp in self._temp:
            if folder.startswith(temp):
                top = folder[len(temp) :].partition(os.sep)[0]
                if not top or top.startswith("pytest-of-"):
                    return True
                try:
                    # The file system's clock can lag behind ours.
                    return self._stat(temp + top).st_ctime_ns >= self.started - 20_000_000
                except (OSError, ValueError):
                    return True
        return False

    def import_folders(self) -> list[str]:
        """The entries of sys.path that are the project's."""
        names = (self.name(os.path.abspath(entry)) for entry in sys.path if isinstance(entry, str))
        return [
            name for name in names if name and name != SCRATCH and not _STANDARD_ZIP.search(name)
        ]
