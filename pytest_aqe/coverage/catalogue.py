"""Which files count towards coverage, and the shape of each. Unchanged files are not read again."""

import json
import os
from base64 import b64decode
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_aqe import fingerprints, processes
from pytest_aqe.coverage import config
from pytest_aqe.coverage.shapes import Shape
from pytest_aqe.errors import AqeError
from pytest_aqe.impact.world import World
from pytest_aqe.source.outline import Outline


class Catalogue:
    def __init__(self, world: World, environment: str, roots: list[str], table: object) -> None:
        self._world, self._cache, self._roots = world, world.cache, roots
        self._key = environment
        files = (*config.FILES, world.environment.get("COVERAGE_RCFILE", ""))
        versions = [
            name for name in world.packages.installed.folders if name.startswith("coverage-")
        ]
        settings = fingerprints.of_text(
            repr(([world.digest(each) for each in files if each], table, versions, roots))
        )
        stored = self._cache.get("catalogue", environment)
        if not stored or stored["settings"] != settings:
            stored = {"settings": settings, "folders": {}, "files": {}, "found": []}
        self.settings = settings
        self._stored: dict[str, Any] = stored
        self.files: dict[str, list[Any]] = stored["files"]
        """For each file: its digest, whether it counts, whether it does so even as a test, and the
        name under which it is reported."""
        self._analyst: processes.Helper | None = None

    @property
    def found(self) -> list[str]:
        """The files that count even if nothing imports them."""
        return self._stored["found"]  # type: ignore[no-any-return]

    @property
    def follows_children(self) -> bool:
        return bool(self._stored.get("follows_children"))

    def is_current(self) -> bool:
        world, folders = self._world, self._stored["folders"]
        return (
            bool(folders)
            and not self._changed()
            and all(world.importable(folder) == names for folder, names in folders.items())
        )

    def _changed(self) -> list[str]:
        digest = self._world.digest
        return [
            n for n, (own, *_, home) in self.files.items() if {digest(n), digest(home)} != {own}
        ]

    def shape(self, name: str) -> Shape:
        return Shape(*self._cache.get("shape", f"{self._key}\0{name}"))

    def begin(self) -> None:
        """Have the analyst look at all that is new or changed, while we do other things."""
        world = self._world
        self._analyst = processes.Helper(
            "pytest_aqe.coverage.analyst", world.root, world.environment
        )
        changed = self._changed()
        for name in changed:
            self.files[name][0] = ""
        request = {
            "local_packages": world.packages.installed.local_packages,
            "roots": self._roots,
            "files": {name: each[0] for name, each in self.files.items()},
        }
        self._analyst.send(json.dumps(request))
        self._analyst.send(json.dumps(dict.fromkeys(changed, False)))

    def prepare(self, names: Iterable[str]) -> None:
        """These files were loaded, so their outlines are needed too."""
        world, outlines = self._world, self._cache.outline_digests()
        names = {
            name: digest not in outlines
            for name in names
            if name.endswith(".py") and (digest := world.digest(name)) != fingerprints.ABSENT
            if self.files.get(name, [""])[0] != digest or digest not in outlines
        }
        if names:
            if not self._analyst:
                self.begin()
            assert self._analyst
            self._analyst.send(json.dumps(names))

    def finish(self) -> None:
        """Wait for the analyst. Raises AqeError if coverage.py could not do its part."""
        if not self._analyst:
            return
        analyst, self._analyst = self._analyst, None
        answer = json.loads(analyst.finish())
        for digest, (summary, units) in answer["outlines"].items():
            self._cache.put_outline(digest, Outline(summary, b64decode(units)))
        if answer["error"]:
            raise AqeError(f"coverage.py says: {answer['error']}")
        self._stored["follows_children"] = answer["follows_children"]
        self._take(answer["shapes"], answer["found"])

    def _take(self, shapes: Mapping[str, Any], found: list[str]) -> None:
        world = self._world
        for name, (digest, shape, home) in shapes.items():
            is_named = bool(shape and Shape(*shape).is_named)
            self.files[name] = [digest, shape is not None, is_named, home]
            if shape:
                self._cache.put("shape", f"{self._key}\0{name}", shape)
        for name in [name for name in self.files if world.digest(name) == fingerprints.ABSENT]:
            del self.files[name]
            self._cache.drop("shape", f"{self._key}\0{name}")
        folders = {".", *self._roots, *(os.path.dirname(name) or "." for name in found)}
        self._stored |= {
            "folders": {each: world.importable(each) for each in folders},
            "found": found,
        }
        self._cache.put("catalogue", self._key, self._stored)

    def close(self) -> None:
        if self._analyst:
            self._analyst.kill()
