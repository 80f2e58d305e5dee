"""All that differs between a snapshot and the present, and which evidence that spoils."""

import os
from collections import defaultdict
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from pytest_aqe.evidence import UNKNOWN, Cause, Evidence, Kind, Snapshot, path_of
from pytest_aqe.fingerprints import ABSENT
from pytest_aqe.impact.graph import Graph
from pytest_aqe.impact.marks import Marks, first_cause
from pytest_aqe.impact.spread import Spread
from pytest_aqe.impact.world import World
from pytest_aqe.settings import Settings, matches
from pytest_aqe.source.diff import Diff
from pytest_aqe.source.outline import string_token
from pytest_aqe.store.ledger import Ledger

if TYPE_CHECKING:
    from pytest_aqe.impact.statements import Statements

# Modules of the standard library, and one more, that let native code open files unseen.
NATIVE_GATES = frozenset(("ctypes", "cffi", "dbm", "shelve", "tkinter"))
_TEXTS = {
    Kind.FILE: "it read {}, which changed",
    Kind.EXISTS: "it looked for {}, which has come or gone",
    Kind.FOLDER: "it listed {}, where files have come or gone",
    Kind.GLOB: "its declared input {} changed",
    Kind.ENV: "it read the environment variable {}, which changed",
}


class Changes:
    def __init__(
        self,
        snapshot: Snapshot,
        world: World,
        ledger: Ledger,
        settings: Settings,
        test_files: set[str],
    ) -> None:
        self.snapshot, self._world, self.ledger = snapshot, world, ledger
        self._settings, self.test_files = settings, test_files
        self.marks = Marks(snapshot, ledger)
        self.graph = Graph(snapshot, world)
        self.diffs: dict[str, Diff] = {}
        self._inputs = {number: found for found, number in ledger.inputs.items()}

    @cached_property
    def differences(self) -> set[tuple[str, str]]:
        """Cheap to find, unlike their consequences."""
        snapshot, world = self.snapshot, self._world
        found = {
            ("source", p) for p, digest in snapshot.sources.items() if world.digest(p) != digest
        }
        for number, value in snapshot.values.items():
            if (each := self._inputs.get(number)) and not self._is_ignored(each[1]):
                if value == UNKNOWN or world.value(*each) != value:
                    found.add(each)
        found.update(
            ("setting", key) for key, _ in snapshot.settings.items() ^ world.settings.items()
        )
        installed = world.packages.installed.fingerprints
        found.update(
            ("installed", key) for key, _ in snapshot.distributions.items() ^ installed.items()
        )
        for folder, names in snapshot.importable.items():
            changed = set(world.importable(folder)).symmetric_difference(names)
            found.update(("module", f"{folder}/{name}") for name in changed)
        if snapshot.data:
            now = world.data_files
            # A file that changed during the last run is one of its outputs.
            files = {name for name, _ in snapshot.data.items() ^ now.items()} - {""}
            found.update(
                ("data", name)
                for name in files
                if snapshot.data.get(name) != UNKNOWN and not self._is_ignored(name)
            )
        return found

    def _is_ignored(self, name: str) -> bool:
        return matches(name, self._settings.ignore_inputs)

    @cached_property
    def _statements(self) -> "Statements":
        # Not needed, and so not imported, when nothing has changed.
        from pytest_aqe.impact.statements import Statements

        return Statements(self.marks, self.graph, self._world, self.test_files)

    @property
    def _spread(self) -> Spread:
        return self._statements.spread

    def analyse(self) -> None:
        marks, differences = self.marks, sorted(self.differences)
        for kind, key in differences:
            if kind == "setting":
                marks.everything = Cause("settings", "pytest's {} changed", key)
                return
        for kind, key in differences:
            if kind == "source":
                self._source(key)
            elif kind == "module":
                self._importable(key)
            elif kind == "data":
                self._data(key)
            elif kind == Kind.ENV and key == "*":
                marks.input(
                    (kind, key), Cause("input", "it read the whole environment, which changed")
                )
            elif kind == Kind.FILE and self._may_be_kept(key):
                marks.everything = Cause("input", "a library may keep {}, which changed", key)
            elif kind != "installed":
                marks.input((kind, key), Cause("input", _TEXTS[Kind(kind)], key))
        self._distributions([key for kind, key in differences if kind == "installed"])
        unseen = {
            number: Cause("unseen", "it depends on {}, which cannot be checked", key)
            for number, (kind, key) in self._inputs.items()
            if kind == Kind.UNSEEN and not self._is_ignored(key.rpartition(" ")[2])
        }
        marks.stale |= unseen
        marks.stale_at_import |= unseen
        at_import = (self.snapshot.session, *(m.inputs for m in self.snapshot.modules.values()))
        if differences or (unseen and not unseen.keys().isdisjoint(chain(*at_import))):
            self._spread.run()

    def _may_be_kept(self, name: str) -> bool:
        """A file that changed during the last run is one of its outputs."""
        inputs = self.ledger.inputs
        return (Kind.KEPT, name) in inputs and self.snapshot.values[
            inputs[Kind.FILE, name]
        ] != UNKNOWN

    def spoil(self, path: str) -> None:
        """For a module whose import must be seen to succeed, but which collection will not load."""
        self._spread.module(path, self.marks.touched[path])
        self._spread.run()

    def _source(self, path: str) -> None:
        old, new = self.graph.outline(path), self._world.outline(path)
        module = self.snapshot.modules.get(path)
        if old and new:
            diff = self.diffs[path] = Diff(old, new)
            if not (diff.edits or diff.is_reordered):
                return
            if module is None or module.traced:
                self._statements.edits(path, diff)
                return
        if self._world.digest(path) == ABSENT:
            text = "it uses {}, which is gone"
        elif self.snapshot.sources[path] == UNKNOWN:
            text = "it uses {}, which changed during the last run"
        elif old and new:
            text = "it uses {}, which changed and is imported before recording can begin"
        else:
            text = "it uses {}, which changed"
        self._spread.module(path, Cause("import", text, path))

    def _importable(self, entry: str) -> None:
        """A module came or went, so an import may now find another than it did."""
        folder, _, name = entry.rpartition("/")
        cause = Cause("import", "it imports {}, which has come or gone", entry.removeprefix("./"))
        inside = "" if folder == "." else folder + "/"
        if name == "__init__":
            for path in self.snapshot.sources:
                if path.startswith(inside):
                    self._spread.module(path, cause)
            return
        names = {name} if folder in self.snapshot.roots else set()
        for path in self.snapshot.sources:
            if (os.path.dirname(path) or ".") == folder:
                names.add(self.graph.absolute(path, "." + name))
        for each in names:
            self._spread.package(each, cause)

    def _distributions(self, folders: list[str]) -> None:
        packages = self._world.packages
        for folder in folders:
            cause = Cause("package", "the distribution {} came or went", folder.rpartition(".")[0])
            modules, reaches_pytest = packages.reach([folder], self.snapshot.package_users)
            if reaches_pytest:
                self.marks.everything = cause
            self.marks.input((Kind.DISTRIBUTION, "*"), cause)
            self.marks.input((Kind.DISTRIBUTION, folder), cause)
            for module in modules:
                self._spread.package(module, cause)

    @cached_property
    def _native_modules(self) -> set[str]:
        return self._world.packages.native_modules(self.snapshot.package_users) | NATIVE_GATES

    def _data(self, name: str) -> None:
        """Native code opens files with no audit event, so go by who could have."""
        cause = Cause("native", "it uses native code, which may read {} unseen", name)
        graph = self.graph
        is_read = self.ledger.inputs.get((Kind.FILE, name)) in self.snapshot.values
        if is_read:
            # Python reads it, so it has a known purpose. Native code counts where it is named.
            for path, outline, index in graph.using(string_token(os.path.basename(name))):
                if any(
                    each.module.partition(".")[0] in self._native_modules
                    for each in outline.imports
                ):
                    self._spread.readers([(path, outline, index)], cause)
        elif self._spread.is_new("native"):
            for module in self._native_modules:
                self._spread.package(module, cause)
            for path in self.snapshot.modules:
                if not path.endswith(".py"):
                    self._spread.module(path, cause)

    def judge_test(self, nodeid: str, evidence: Evidence) -> Cause | None:
        marks = self.marks
        cause = marks.everything or first_cause(marks.stale, evidence.inputs)
        for one, other, reason in marks.pairs:
            if not (cause or one.isdisjoint(evidence.inputs) or other.isdisjoint(evidence.inputs)):
                cause = reason
        if cause is None and (marks.globals or marks.methods):
            # A skipped test runs none of its lines, and decorators run before any test does.
            path = path_of(nodeid)
            if path in marks.globals or path in marks.methods:
                names = nodeid[len(path) + 2 :].partition("[")[0].split("::")
                cause = marks.globals.get(path, {}).get(names[0])
                if len(names) > 1:
                    cause = cause or marks.methods.get(path, {}).get(names[-1])
        return cause

    @cached_property
    def _touched_plugins(self) -> set[int | None]:
        touched = self.marks.touched.keys() & self.snapshot.plugins
        return {self.ledger.inputs.get((Kind.USES, path)) for path in touched}

    def holds_for_path(self, path: str, evidence: Evidence) -> bool:
        """Whether collecting it would give the same tests, with the same fixtures and marks."""
        marks = self.marks
        if marks.everything or path in marks.touched or path in marks.methods:
            return False
        plugins = self._touched_plugins
        if plugins and not plugins.isdisjoint(chain(evidence.inputs, self.snapshot.session)):
            return False
        # Hooks that run after the tests are not traced, so let a changed conftest have its say.
        conftest = self.diffs.get(f"{path}/conftest.py".removeprefix("./"))
        return not (conftest and conftest.edits) and not first_cause(marks.stale, evidence.inputs)

    def importers_at_import(self, path: str) -> set[str]:
        """The module, and all whose import surely imports it."""
        reached = {path}
        for each in (queue := [path]):
            found = {
                importer
                for importer, statement in self.graph.importers(each)
                if statement.is_certain and importer in self.snapshot.modules
            }
            found.update(self._first_importers.get(self.ledger.inputs.get((Kind.USES, each)), ()))
            queue += found - reached
            reached |= found
        return reached

    @cached_property
    def _first_importers(self) -> dict[int | None, list[str]]:
        found = defaultdict(list)
        for path, module in self.snapshot.modules.items():
            for number in module.inputs:
                found[number].append(path)
        return dict(found)  # type: ignore[arg-type]

    def to_load(self) -> list[str]:
        """Modules that passing evidence leans on, and whose import may now raise."""
        marks = self.marks
        if marks.everything:
            return []
        return [p for p in marks.touched if p not in marks.spoilt and p in self.snapshot.modules]
