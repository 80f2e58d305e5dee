"""Finds the definitions whose annotations name a global, in a project where those are read.

Outlines leave such names out, as most projects have annotations only for a type checker.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pytest_aqe.impact.graph import Graph
from pytest_aqe.impact.world import World
from pytest_aqe.source.outline import Outline

_READ_BY_CALLS = (
    "get_type_hints", ".get_type_hints", "get_annotations", ".get_annotations", ".__annotations__",
    ".annotation", ".return_annotation",
)  # fmt: skip
_READ_BY_PACKAGES = (
    "beartype", "cattrs", "dacite", "dishka", "fastapi", "injector", "litestar", "msgspec",
    "pydantic", "strawberry", "typeguard", "typer",
)  # fmt: skip
_WORD = re.compile(r"\w+")
_QUOTED_ANNOTATION = re.compile(r"\s*\w+\s*:[^=]*['\"]")


class Annotations:
    def __init__(self, graph: Graph, world: World) -> None:
        self._graph, self._world = graph, world
        self._by_word: dict[str, dict[str, list[int]]] = {}

    @cached_property
    def _are_read(self) -> bool:
        graph = self._graph
        if not graph.imports_of.keys().isdisjoint(_READ_BY_PACKAGES):
            return True
        return any(any(graph.using(token)) for token in _READ_BY_CALLS)

    def naming(self, path: str, name: str) -> Iterator[tuple[str, str, bool]]:
        """The file and name of each such function or class, and whether it is a method."""
        if not self._are_read:
            return
        # Those that take the name itself have a global of their own for it.
        importers = (each for each, found in self._graph.importers(path) if found.name != name)
        for file in {path, *importers}:
            if (outline := self._world.outline(file)) is None:
                continue
            for index in self._words(file, outline).get(name, ()):
                unit, owner = outline.units[index], outline.owner(index)
                is_method = unit.kind == "def" and owner >= 0 and unit.binds[0] != "__init__"
                holder = unit if is_method or owner < 0 else outline.units[owner]
                if holder.binds and (file, holder.binds[0]) != (path, name):
                    yield file, holder.binds[0], is_method

    def _words(self, path: str, outline: Outline) -> dict[str, list[int]]:
        if path not in self._by_word:
            found = self._by_word[path] = defaultdict(list)
            source = Path(self._world.path(path)).read_bytes().splitlines()
            for index, unit in enumerate(outline.units):
                if unit.function < 0 and unit.kind in ("def", "assign"):
                    text = b" ".join(source[unit.first - 1 : unit.last]).decode(errors="replace")
                    if unit.kind == "def" or _QUOTED_ANNOTATION.match(text):
                        for word in {*_WORD.findall(text)} - {*unit.binds}:
                            found[word].append(index)
        return self._by_word[path]
