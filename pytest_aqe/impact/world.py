"""The project and its surroundings as they are now."""

import os
import stat
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from pytest_aqe import fingerprints
from pytest_aqe.evidence import UNKNOWN, Kind
from pytest_aqe.fingerprints import ABSENT
from pytest_aqe.impact.packages import Packages
from pytest_aqe.places import CACHES, walk
from pytest_aqe.source.outline import Outline
from pytest_aqe.store.cache import Cache

# A file could change again within one tick of its file system's clock, and keep its times.
_SETTLED_NS = 3_000_000_000
_CLOCK_LAG_NS = 10_000_000
_MODULE_SUFFIXES = (".py", ".so", ".pyd")
_NOT_DATA_FOLDERS = CACHES | {
    "node_modules",
    "build",
    "dist",
    "htmlcov",
    "site-packages",
    "visual-baselines",
}
_NOT_DATA = (
    ".py", ".pyc", ".pyi", ".md", ".rst", ".log", ".lock", ".lcov", "coverage.xml", "coverage.json",
    "pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "pytest.toml", "Makefile", "Dockerfile",
    "MANIFEST.in",
)  # fmt: skip
_NOT_DATA_STARTS = (".", "LICENSE", "LICENCE", "README", "CHANGE", "AUTHORS", "requirements")
_MAX_DATA_FILES = 50_000


class World:
    """With `since`, whatever changed after that time has the fingerprint UNKNOWN."""

    def __init__(
        self,
        root: Path,
        cache: Cache,
        environment: Mapping[str, str],
        settings: dict[str, str],
        packages: Packages,
        since: int | None = None,
    ) -> None:
        self.root, self.cache, self.environment = root, cache, environment
        self.settings, self.packages = settings, packages
        self._since = since
        self._digests: dict[str, str] = {}
        self._values: dict[tuple[str, str], str] = {}
        self._folders: dict[str, list[str]] = {}
        self._by_status: dict[str, list[str]] = cache.get("files", "") or {}

    def again(self, since: int) -> "World":
        return World(self.root, self.cache, self.environment, self.settings, self.packages, since)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def digest(self, name: str) -> str:
        if (digest := self._digests.get(name)) is None:
            digest = self._digests[name] = self._hash(name)
        return digest

    def _hash(self, name: str) -> str:
        try:
            status = fingerprints.status(self.path(name))
            if not stat.S_ISREG(status.st_mode):
                return "folder" if stat.S_ISDIR(status.st_mode) else "special"
            changed = max(status.st_ctime_ns, status.st_mtime_ns if os.name == "nt" else 0)
            if self._since is not None and changed >= self._since - _CLOCK_LAG_NS:
                return UNKNOWN
            # A program can set a file's mtime back, but not its ctime. Windows has no such time.
            signature = f"{status.st_size}-{status.st_mtime_ns}-{changed}-{status.st_ino}"
            if (known := self._by_status.get(name)) and known[0] == signature:
                return known[1]
            digest = fingerprints.of_file(self.path(name))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return ABSENT
        except OSError:
            return "unreadable"
        if changed < time.time_ns() - _SETTLED_NS and os.name != "nt":
            self._by_status[name] = [signature, digest]
            self.cache.put("files", "", self._by_status)
        return digest

    def trust(self, name: str, before: str) -> None:
        """The tests themselves touched the file. That is no change if they left it as it was."""
        if self.digest(name) == UNKNOWN and fingerprints.of_content(self.path(name)) == before:
            self._digests[name] = before

    def forget_other_files(self) -> None:
        """Call it when all files of interest have been looked at."""
        if len(self._by_status) > 2 * len(self._digests) + 1000:
            kept = {name: each for name, each in self._by_status.items() if name in self._digests}
            self.cache.put("files", "", kept)

    def outline(self, name: str) -> Outline | None:
        """None if the file is gone, is not Python or does not compile."""
        digest = self.digest(name)
        if (outline := self.cache.outline(digest)) is None and name.endswith(".py"):
            from pytest_aqe.source.parse import outline_of

            try:
                source = Path(self.path(name)).read_bytes()
            except OSError:
                return None
            if fingerprints.of_bytes(source) == digest and (outline := outline_of(source)):
                self.cache.put_outline(digest, outline)
        return outline

    def value(self, kind: str, key: str) -> str:
        if (kind, key) not in self._values:
            self._values[kind, key] = self._look_at(kind, key)
        return self._values[kind, key]

    def _look_at(self, kind: str, key: str) -> str:
        if kind == Kind.FILE:
            return self.digest(key)
        if kind == Kind.EXISTS:
            return fingerprints.of_existence(self.path(key))
        if kind == Kind.FOLDER:
            return fingerprints.of_folder(self.path(key))
        if kind == Kind.ENV:
            return fingerprints.of_variable(key, self.environment)
        digests = [(name, self.digest(name)) for name in self._matching(key)]
        if any(digest == UNKNOWN for _, digest in digests):
            return UNKNOWN
        return fingerprints.of_text(repr(digests))

    def _matching(self, pattern: str) -> list[str]:
        from glob import glob

        found = {
            name.replace(os.sep, "/")
            for each in (pattern, pattern.rstrip("/") + "/**")  # a folder stands for its files
            for name in glob(each, root_dir=self.root, recursive=True, include_hidden=True)
        }
        files = (name for name in found if os.path.isfile(self.path(name)))
        return sorted(name for name in files if CACHES.isdisjoint(name.split("/")))

    def importable(self, folder: str) -> list[str]:
        """The names that an import could find in the folder."""
        if folder not in self._folders:
            try:
                entries = os.listdir(self.path(folder))
            except OSError:
                entries = []
            names = {
                e.partition(".")[0] for e in entries if "." not in e or e.endswith(_MODULE_SUFFIXES)
            }
            self._folders[folder] = sorted(filter(str.isidentifier, names - CACHES))
        return self._folders[folder]

    @cached_property
    def data_files(self) -> dict[str, str]:
        """The files that native code might read: all but code, documents and build products."""
        found: dict[str, str] = {}
        for folder, folders, files in walk(self.root):
            if "state.db" in files:
                folders.clear()
                continue
            folders[:] = (
                name
                for name in folders
                if name not in _NOT_DATA_FOLDERS and name[0] != "." and not name.endswith("-info")
            )
            prefix = folder[len(str(self.root)) + 1 :].replace(os.sep, "/")
            for name in files:
                if not (name.endswith(_NOT_DATA) or name.startswith(_NOT_DATA_STARTS)):
                    name = f"{prefix}/{name}" if prefix else name
                    found[name] = self.digest(name)
            if len(found) > _MAX_DATA_FILES:
                return {"too many data files to watch": str(time.time_ns())}
        return found
