"""What follows when an import statement is added or removed."""

import os
import sys
from collections.abc import Callable

from pytest_aqe.evidence import Cause, Kind
from pytest_aqe.impact.spread import Spread
from pytest_aqe.impact.world import World
from pytest_aqe.source.diff import Diff
from pytest_aqe.source.outline import Import, Outline

_SPEAKS = frozenset(("warn", ".warn", ".warning", "print"))


class Loading:
    def __init__(
        self, spread: Spread, world: World, whole_module: Callable[[str, Outline, Cause, str], None]
    ) -> None:
        self._spread, self._graph, self._world = spread, spread.graph, world
        self._whole_module = whole_module

    def statement(
        self, path: str, outline: Outline, index: int, cause: Cause, how: str, diff: Diff | None
    ) -> None:
        other = diff and (diff.old if outline is diff.new else diff.new)
        for found in outline.imports:
            if found.unit != index or (other and _is_only_moved(found, outline, other)):
                continue
            if found.module == "__future__":
                self._spread.module(path, cause)
            elif found.name == "*":
                self._star(path, found, cause)
            else:
                self._spread.name(
                    path, found.alias, cause, "added" if how == "added" else "changed"
                )
            for name in self._graph.loaded_names(path, found):
                if how == "removed":
                    self._no_longer_loads(path, name, found, cause)
                else:
                    self._now_loads(path, name, cause)

    def first_importers(self, path: str, outline: Outline, index: int, cause: Cause) -> None:
        """Only the first import of a module warns or prints, and a new one may now come sooner."""
        graph = self._graph
        found = (each for each in outline.imports if each.unit == index)
        for name in {name for each in found for name in graph.loaded_names(path, each)}:
            for source in graph.paths.get(name, ()):
                theirs = graph.outline(source)
                units = theirs.units if theirs and not theirs.tokens.isdisjoint(_SPEAKS) else ()
                if any(u.function < 0 and not _SPEAKS.isdisjoint(u.tokens) for u in units):
                    self._spread.marks.input((Kind.USES, source), cause, at_import=False)

    def _star(self, path: str, found: Import, cause: Cause) -> None:
        module = self._graph.absolute(path, found.module)
        source = next(iter(self._graph.paths.get(module, ())), None) or self._locate(module)
        outline = self._world.outline(source) if source else None
        if outline is None or any(each.name == "*" for each in outline.imports):
            self._spread.module(path, cause)
            return
        for name in (*outline.definitions, *(each.alias for each in outline.imports)):
            if not name.startswith("_") or "__all__" in outline.definitions:
                self._spread.name(path, name, cause)

    def _now_loads(self, path: str, name: str, cause: Cause) -> None:
        """A module that the suite loads anyway changes nothing by being imported once more."""
        if name in self._graph.paths or not self._spread.is_new("loads", name):
            return
        if (source := self._locate(name)) is not None:
            self._spread.new_modules[source] = path
            if outline := self._world.outline(source):
                self._whole_module(source, outline, cause, "added")
            else:
                self._spread.module(path, cause)
        elif self._is_third_party(name) and not self._stays_imported(name):
            self._spread.module(path, cause)

    def _no_longer_loads(self, path: str, name: str, found: Import, cause: Cause) -> None:
        if self._stays_imported(name):
            return
        if self._is_third_party(name):
            self._spread.module(path, cause)
        for source in self._graph.paths.get(name, ()):
            if outline := self._graph.outline(source):
                self._whole_module(source, outline, cause, "removed")
        parent, _, short = name.rpartition(".")
        if parent and not found.name:
            self._spread.readers(self._graph.using(f"{parent.rpartition('.')[2]}.{short}"), cause)

    def _is_third_party(self, name: str) -> bool:
        known = name in sys.stdlib_module_names or name in self._graph.paths
        return "." not in name and not known and name != "pytest"

    def _stays_imported(self, name: str) -> bool:
        """Whether some file imports the module both before and after the change."""
        graph = self._graph
        for importer in {each for each, found in graph.imports_of.get(name, ()) if found.at_import}:
            now = self._world.outline(importer)
            for found in now.imports if now else ():
                if found.at_import and name in graph.loaded_names(importer, found):
                    return True
        return False

    def _locate(self, module: str) -> str | None:
        """The file of a project module that no evidence knows."""
        parent, _, short = module.rpartition(".")
        packages = (os.path.dirname(each) for each in self._graph.paths.get(parent, ()))
        stems = [f"{folder}/{short}" for folder in packages]
        stems += (
            f"{root}/{module.replace('.', '/')}" for root in self._spread.marks.snapshot.roots
        )
        for stem in stems:
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if os.path.isfile(self._world.path(name)):
                    return name.removeprefix("./")
        return None


def _is_only_moved(found: Import, outline: Outline, other: Outline) -> bool:
    """Whether both versions bind the name just once, to the same thing, on the same condition."""

    def bindings(version: Outline) -> list[object]:
        found_in = [
            each for each in version.imports if each.at_import and each.alias == found.alias
        ]
        parents = (version.units[each.unit].parent for each in found_in)
        return [
            (
                each[:2],
                parent >= 0 and (version.units[parent].digest, version.units[each.unit].slot),
            )
            for each, parent in zip(found_in, parents, strict=True)
        ]

    is_single = found.alias != "*" and found.alias not in outline.definitions
    return is_single and bindings(outline) == bindings(other)
