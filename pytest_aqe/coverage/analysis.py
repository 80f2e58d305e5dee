"""Asks coverage.py which files count and what could run in each. It takes 70 ms to import."""

import filecmp
import os
from bisect import bisect
from contextlib import suppress
from pathlib import Path
from typing import Any

from coverage import Coverage
from coverage.exceptions import NoSource, NotPython
from coverage.files import GlobMatcher, PathAliases, find_python_files, prep_patterns
from coverage.python import PythonFileReporter

from pytest_aqe import bits
from pytest_aqe.coverage.shapes import Shape
from pytest_aqe.places import Places

_TEST_FOLDERS = frozenset(("test", "tests", "testing"))
_TOOLING = frozenset(("setup.py", "noxfile.py", "manage.py", "locustfile.py"))
_SOURCE_FOLDERS = ("src", ".", "lib")


class Analysis:
    """Make it with the rootdir as the working directory, from which coverage.py counts paths."""

    def __init__(self, places: Places, roots: list[str], coverage: Coverage | None = None) -> None:
        self._places, self._root = places, places.root
        self.coverage = coverage or Coverage(data_file=None)
        self.branches = bool(self._option("run:branch"))
        ways = {*self._option("run:patch"), *self._option("run:concurrency")}
        self.follows_children = not ways.isdisjoint(("subprocess", "fork", "multiprocessing"))
        self._include = [self._matcher(f"{part}:include") for part in ("run", "report")]
        self._omit = [self._matcher(f"{part}:omit") for part in ("run", "report")]
        named = [*self._option("run:source"), *self._option("run:source_dirs")]
        search = [str(self._root / each) for each in roots]
        search += sorted({os.path.dirname(each.rstrip(os.sep)) for each in places.local_packages})
        self._sources = [
            found
            for each in (*named, *self._option("run:source_pkgs"))
            for found in (
                [os.path.abspath(each)]
                if each in named and os.path.isdir(each)
                else _package(each, search)
            )
        ]
        self._is_set = bool(named or self._option("run:source_pkgs"))
        if self._is_set:
            self._include[0] = None  # as coverage.py does
        self._defaults = [each for each in search if Path(each).is_relative_to(self._root)]
        self._defaults += (each for each in places.local_packages if self._checked_out(each))
        self._aliases = PathAliases(relative=False)
        for home, *patterns in dict(self._option("paths")).values():
            for pattern in patterns:
                self._aliases.add(pattern, home)
        includes = (*self._option("run:include"), *self._option("report:include"))
        self._named_tests = GlobMatcher(prep_patterns(each for each in includes if "test" in each))

    def _option(self, name: str) -> Any:
        return self.coverage.get_option(name) or []

    def _matcher(self, name: str) -> GlobMatcher | None:
        patterns = self._option(name)
        return GlobMatcher(prep_patterns(patterns)) if patterns else None

    def discover(self, only_if_set: bool = False) -> list[str]:
        """The files that count even if nothing imports them."""
        namespaces = bool(self._option("report:include_namespace_packages"))
        found: list[str] = []
        for source in self._sources if self._is_set or only_if_set else self._defaults:
            if not self._is_set and self._is_test_folder(source):
                continue
            files = [source] if os.path.isfile(source) else find_python_files(source, namespaces)
            found += filter(None, map(self._places.python_source, files))
        return [name for name in dict.fromkeys(found) if self._is_set or name not in _TOOLING]

    def _is_test_folder(self, folder: str) -> bool:
        return not _TEST_FOLDERS.isdisjoint(Path(os.path.relpath(folder, self._root)).parts)

    def _sources_of(self, path: str) -> list[str]:
        return [each for each in self._sources if Path(path).is_relative_to(each)]

    def _checked_out(self, path: str) -> Path | None:
        """The project's own file or folder, for one that was installed from it."""
        for package in self._places.local_packages:
            if Path(path).is_relative_to(package):
                inside = Path(path).relative_to(Path(package).parent)
                found = (self._root / folder / inside for folder in _SOURCE_FOLDERS)
                return next((each for each in found if each.exists()), None)
        return None

    def home(self, name: str) -> str:
        """The name under which a file is reported: another, if it is a copy of that one."""
        path = os.path.abspath(self._root / name)
        mapped = os.path.abspath(self._aliases.map(path))
        other = Path(mapped) if mapped != path else self._checked_out(path)
        with suppress(OSError):
            if other and filecmp.cmp(path, other, shallow=False):
                return self._places.name(str(other)) or name
        return name

    def is_measured(self, name: str) -> bool:
        paths = {os.path.abspath(self._root / each) for each in (name, self.home(name))}
        is_omitted = any(each.match(path) for each in self._omit if each for path in paths)
        return name.endswith(".py") and not is_omitted and any(map(self._is_included, paths))

    def _is_included(self, path: str) -> bool:
        if not (self._sources_of(path) if self._is_set else Path(path).is_relative_to(self._root)):
            return False
        return all(each.match(path) for each in self._include if each)

    def shape(self, name: str) -> Shape | None:
        """None for a file that the settings leave out."""
        if not self.is_measured(name):
            return None
        path = os.path.abspath(self._root / name)
        reporter = PythonFileReporter(path, self.coverage)
        try:
            statements = reporter.lines()
        except (NoSource, NotPython):
            return None
        is_named = self._named_tests.match(path) or any(
            map(self._is_test_folder, self._sources_of(path))
        )
        source = reporter.source().split("\n")
        last_lines = {
            first: line
            for line in range(1, len(source) + 1)
            for first in reporter.translate_lines([line])
            if first != line and first in statements
        }
        shape = Shape(f"{bits.pack(statements):x}", [*last_lines.items()], [], [], is_named)
        return _with_branches(shape, reporter, source) if self.branches else shape


def _with_branches(shape: Shape, reporter: PythonFileReporter, source: list[str]) -> Shape:
    exits, excluded = reporter.exit_counts(), reporter.excluded_lines()
    waived = reporter.no_branch_lines()
    arcs = {arc for arc in reporter.arcs() if exits.get(arc[0], 0) > 1 and arc[1] not in excluded}
    # Leaving a `with` block passes its first line again, which coverage.py hides.
    blocks = [
        n for n, text in enumerate(source, 1) if text.lstrip().startswith(("with", "async with"))
    ]
    detours = [
        (start, block, end)
        for start in {start for start, _ in arcs}
        for block in blocks[max(bisect(blocks, start) - 20, 0) : bisect(blocks, start)]
        for _, end in reporter.translate_arcs([(start, block)])
        if end != block
    ]
    branches = [(start, end, start in waived) for start, end in sorted(arcs)]
    return shape._replace(branches=branches, detours=detours)


def _package(name: str, search: list[str]) -> list[str]:
    """Where a package or module lies, found without importing it."""
    stems = [os.path.join(folder, *name.split(".")) for folder in search]
    return [each for stem in stems for each in (stem, stem + ".py") if os.path.exists(each)]
