"""The installed distributions: what each provides and needs."""

import csv
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import fingerprints
from pytest_aqe.store.cache import Cache

_REQUIRES = re.compile(r"^Requires-Dist: *([\w.-]+)(?!.*\bextra\b)", re.MULTILINE)
# Their compiled parts only speed up computing: they open no files.
_ONLY_COMPUTES = frozenset((
    "charset_normalizer", "coverage", "greenlet", "hypothesis", "markupsafe", "msgspec",
    "multidict", "orjson", "pydantic_core", "pyyaml", "regex", "rpds_py", "simplejson",
    "sqlalchemy", "tomli", "ujson", "wrapt", "yarl",
))  # fmt: skip


class Distribution(NamedTuple):
    modules: list[str]
    requires: list[str]
    is_native: bool
    is_plugin: bool


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _name(folder: str) -> str:
    return _normal(folder.rpartition(".")[0].partition("-")[0])


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _describe(folder: Path) -> Distribution:
    """importlib.metadata can tell the same, in ten times as long."""
    files = [row[0] for row in csv.reader(_read(folder / "RECORD").splitlines()) if row]
    modules = {file.partition("/")[0].partition(".")[0] for file in files}
    modules.update(_read(folder / "top_level.txt").split())
    name = _name(folder.name)
    return Distribution(
        sorted(filter(str.isidentifier, modules - {"__pycache__"})) or [name],
        [_normal(each) for each in _REQUIRES.findall(_read(folder / "METADATA"))],
        name not in _ONLY_COMPUTES and any(file.endswith((".so", ".pyd")) for file in files),
        name == "pytest" or "[pytest11]" in _read(folder / "entry_points.txt"),
    )


class Installed:
    """The metadata folders on the import path. Their names hold the versions."""

    def __init__(self, import_path: Iterable[str]) -> None:
        self.folders: dict[str, Path] = {}
        self.fingerprints: dict[str, str] = {}
        self.local_packages: list[str] = []
        """Where code that was installed from a folder of the user's now lies."""
        for entry in import_path:
            try:
                names = os.listdir(entry or ".")
            except (OSError, TypeError):
                continue
            for name in names:
                if name.endswith((".dist-info", ".egg-info")) and name not in self.folders:
                    self._add(name, os.path.join(entry, name))

    def has_plugins(self, group: str) -> bool:
        """Asking importlib.metadata for the entry points takes five times as long."""
        return any(
            f"[{group}]" in _read(each / "entry_points.txt") for each in self.folders.values()
        )

    def _add(self, name: str, path: str) -> None:
        self.folders[name], self.fingerprints[name] = Path(path), ""
        if not os.path.exists(origin := os.path.join(path, "direct_url.json")):
            return
        # It came from somewhere other than an index, so one version can have many contents.
        try:
            source = json.loads(_read(Path(origin)))
            is_local = source["url"].startswith("file:") and "vcs_info" not in source
            if source.get("dir_info", {}).get("editable"):
                return  # its code lies elsewhere
        except (ValueError, LookupError, TypeError, AttributeError):
            source, is_local = {}, False
        if is_local and _name(name) != "pytest_aqe":
            site = os.path.abspath(os.path.dirname(path))
            for module in _describe(Path(path)).modules:
                self.local_packages += (os.path.join(site, module + end) for end in (os.sep, "."))
        elif not is_local:
            self.fingerprints[name] = fingerprints.of_text(repr(source))


class Packages:
    def __init__(self, installed: Installed, cache: Cache) -> None:
        self.installed, self._cache = installed, cache

    def describe(self, name: str) -> Distribution:
        if (known := self._cache.get("distribution", name)) is None:
            known = _describe(self.installed.folders.get(name) or Path(os.devnull, name))
            self._cache.put("distribution", name, known)
        return Distribution(*known)

    def named(self, package: str, folders: Iterable[str]) -> list[str]:
        """Those of the metadata folders that are of the package."""
        return [each for each in folders if _name(each) == _normal(package)]

    @cached_property
    def _all(self) -> dict[str, Distribution]:
        return {name: self.describe(name) for name in self.installed.folders}

    def native_modules(self, seen_users: Mapping[str, list[str]]) -> set[str]:
        """The top-level modules through which compiled third-party code can run."""
        native = [name for name, each in self._all.items() if each.is_native]
        return self.reach(native, seen_users)[0]

    def reach(
        self, folders: Iterable[str], seen_users: Mapping[str, list[str]]
    ) -> tuple[set[str], bool]:
        """The top-level modules that are or use these, and whether pytest or a plugin is one."""
        users: dict[str, list[str]] = defaultdict(list)
        providers: dict[str, list[str]] = defaultdict(list)
        for name, each in self._all.items():
            for required in each.requires:
                users[required].append(name)
            for module in each.modules:
                providers[module].append(name)
        reached = set(folders)
        queue = list(reached)
        for name in queue:
            seen = (user for m in self.describe(name).modules for user in seen_users.get(m, ()))
            found = {*users[_name(name)], *(each for user in seen for each in providers[user])}
            # The user's own package is followed line by line, and so are we.
            found = {each for each in found - reached if not self._is_followed(each)}
            reached |= found
            queue += found
        described = list(map(self.describe, reached))
        modules = {module for each in described for module in each.modules}
        return modules, any(each.is_plugin for each in described)

    def _is_followed(self, name: str) -> bool:
        folder = self.installed.folders[name]
        return _name(name) == "pytest_aqe" or '"dir_info"' in _read(folder / "direct_url.json")
