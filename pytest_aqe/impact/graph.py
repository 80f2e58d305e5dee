"""Which of a snapshot's modules import which, and what the names in them stand for."""

import builtins
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pytest_aqe.evidence import Snapshot
from pytest_aqe.impact.world import World
from pytest_aqe.source.outline import Import, Outline, string_token


class Origin(NamedTuple):
    kind: str
    """stdlib, foreign, unknown, module, or the kind of the project's statement that binds it."""
    name: str
    """The full dotted name for stdlib and foreign, and else the global's name."""
    path: str = ""
    rest: str = ""
    """The attributes that follow the global."""


class Graph:
    def __init__(self, snapshot: Snapshot, world: World) -> None:
        self._snapshot, self._world = snapshot, world
        self._aliases: dict[str, set[str]] = {}
        self._names: dict[str, str] = {}

    def outline(self, path: str) -> Outline | None:
        """As it was when the evidence was recorded."""
        return self._world.cache.outline(self._snapshot.sources.get(path, ""))

    @cached_property
    def outlines(self) -> dict[str, Outline]:
        return {path: found for path in self._snapshot.sources if (found := self.outline(path))}

    def using(self, token: str) -> Iterator[tuple[str, Outline, int]]:
        for path, outline in self.outlines.items():
            for index in outline.using(token):
                yield path, outline, index

    def name(self, path: str) -> str:
        if path in self._snapshot.modules:
            return self._snapshot.modules[path].name
        return self._name_by_place(path)

    def _name_by_place(self, path: str) -> str:
        if path not in self._names:
            folder, _, file = path.rpartition("/")
            parts = [] if file == "__init__.py" else [file.partition(".")[0]]
            while folder and f"{folder}/__init__.py" in self._snapshot.sources:
                folder, _, package = folder.rpartition("/")
                parts.append(package)
            self._names[path] = ".".join(reversed(parts))
        return self._names[path]

    @cached_property
    def paths(self) -> dict[str, list[str]]:
        """By module name. pytest's import modes can give a file another name than imports do."""
        paths = defaultdict(list)
        for path in self._snapshot.sources:
            for name in {self.name(path), self._name_by_place(path)}:
                paths[name].append(path)
        return dict(paths)

    def absolute(self, path: str, module: str) -> str:
        if not module.startswith("."):
            return module
        name = module.lstrip(".")
        up = len(module) - len(name) - path.endswith("__init__.py")
        parts = self.name(path).split(".")
        return ".".join(filter(None, (*parts[: len(parts) - up], name)))

    def loaded_names(self, path: str, found: Import) -> list[str]:
        """The names of all modules that the import may load."""
        parts = self.absolute(path, found.module).split(".")
        parts += [found.name] if found.name not in ("", "*") else []
        return [".".join(parts[:size]) for size in range(1, len(parts) + 1)]

    @cached_property
    def imports_of(self) -> dict[str, list[tuple[str, Import]]]:
        """By the name of a module, in the project or not: the statements that load it."""
        imports = defaultdict(list)
        for path, outline in self.outlines.items():
            for found in outline.imports:
                for name in self.loaded_names(path, found):
                    imports[name].append((path, found))
        return dict(imports)

    def importers(self, path: str) -> list[tuple[str, Import]]:
        names = {self.name(path), self._name_by_place(path)}
        return [each for name in names for each in self.imports_of.get(name, ()) if each[0] != path]

    def takers(self, path: str, name: str) -> Iterator[tuple[str, Import]]:
        """The statements `from module import name` and `from module import *`."""
        for importer, found in self.importers(path):
            if found.name in (name, "*"):
                if path in self.paths.get(self.absolute(importer, found.module), ()):
                    yield importer, found

    def aliases(self, path: str) -> set[str]:
        """The identifiers that may stand for the module."""
        if path not in self._aliases:
            short = self.name(path).rpartition(".")[2]
            aliases = self._aliases[path] = {short}
            for alias in (queue := [short]):
                queue += (new := self._renames.get(alias, set()) - aliases)
                aliases |= new
        return self._aliases[path]

    @cached_property
    def _renames(self) -> dict[str, set[str]]:
        renames = defaultdict(set)
        for outline in self.outlines.values():
            for found in outline.imports:
                if found.name or not found.module.startswith(found.alias + "."):
                    renames[found.name or found.module.rpartition(".")[2]].add(found.alias)
        return renames

    def exports(self, path: str, name: str) -> bool:
        """Whether `import *` takes the name. `__all__` may be computed, so only its lack counts."""
        outline = self.outline(path)
        if not name.startswith("_") or outline is None:
            return True
        return "__all__" in outline.definitions and string_token(name) in outline.tokens

    def origin(self, path: str, outline: Outline, dotted: str) -> Origin:
        """What a dotted name at the top level of the file stands for."""
        root, _, rest = dotted.partition(".")
        found = self._find(path, outline, root, rest, set())
        if found is None and hasattr(builtins, root):
            return Origin("stdlib", dotted)
        return found or Origin("unknown", dotted)

    def _find(
        self, path: str, outline: Outline, name: str, rest: str, seen: set[tuple[str, str]]
    ) -> Origin | None:
        if (path, name) in seen:
            return None
        seen.add((path, name))
        if name in outline.definitions:
            return Origin(outline.definitions[name], name, path, rest)
        for found in reversed(outline.imports):
            if found.at_import and found.alias in (name, "*"):
                module = self.absolute(path, found.module)
                if found.name:
                    attributes = name if found.name == "*" else found.name
                else:  # `import a.b` binds a, and `import a.b as c` binds a.b
                    module, attributes = name if module.startswith(name + ".") else module, ""
                origin = self._within(module, ".".join(filter(None, (attributes, rest))), seen)
                if origin and (found.name != "*" or origin.path):
                    return origin
        return None

    def _within(self, module: str, dotted: str, seen: set[tuple[str, str]]) -> Origin | None:
        name, _, rest = dotted.partition(".")
        for path in self.paths.get(module, ()):
            if not name:
                return Origin("module", module, path)
            outline = self._world.outline(path)
            if outline and (found := self._find(path, outline, name, rest, seen)):
                return found
        if name and f"{module}.{name}" in self.paths:
            return self._within(f"{module}.{name}", rest, seen)
        top = module.partition(".")[0]
        if module in self.paths:
            return None
        kind = "stdlib" if top in sys.stdlib_module_names else "foreign"
        return Origin(kind, ".".join(filter(None, (module, dotted))))
