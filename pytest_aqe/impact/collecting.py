"""Which files must be collected for a plan's tests, and which can be passed over."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pytest_aqe.evidence import Effect, Kind, is_within, path_of
from pytest_aqe.fingerprints import ABSENT
from pytest_aqe.impact.changes import Changes

if TYPE_CHECKING:
    from pytest_aqe.impact.plan import Plan


class Collecting:
    def __init__(self, plan: "Plan") -> None:
        self._plan, self._request = plan, plan.request
        self.skipped: dict[str, list[str]] = {}
        """The paths not to collect, each with the fresh tests that it would give."""
        self.must_load: set[str] = set()
        """The modules that have changed, and whose import must be seen to succeed."""
        self._needed: dict[str, Changes] = {}
        self._loaders: dict[str, list[str] | None] = {}

    @property
    def _latest(self) -> Changes:
        return self._plan.changes[self._plan.latest or 0]

    @property
    def may_skip(self) -> bool:
        return not self._plan.collect_all and "." not in self._request.must_collect

    def loaders(self, module: str, changes: Changes) -> list[str] | None:
        """The test files whose collection imports it. None if pytest does so as it starts."""
        if module not in self._loaders:
            plan, reached = self._plan, changes.importers_at_import(module)
            numbers = {plan.ledger.inputs.get((Kind.USES, path)) for path in reached}
            self._loaders[module] = None
            if numbers.isdisjoint(changes.snapshot.session):
                self._loaders[module] = [
                    path
                    for path in sorted(plan.layout.files)
                    if not numbers.isdisjoint(plan.path_evidence[path][0].inputs)
                    and self._request.covers(path)
                    and plan.world.digest(path) != ABSENT
                ]
        return self._loaders[module]

    def can_load(self, module: str) -> bool:
        return self._plan.latest is not None and bool(self.loaders(module, self._latest))

    def files_for(self, tests: Iterable[str]) -> set[str]:
        """The tests' own, and those whose imports have to come before any test."""
        files = {*map(path_of, tests), *self._request.must_collect, *self._namesakes()}
        self._add_loaders(files)
        return files

    def choose(self, modules: set[str]) -> None:
        """`modules` are those that the tests to run need to have been imported."""
        plan, request, listings = self._plan, self._request, self._plan.layout.listings
        if plan.latest is None or not self.may_skip:
            self.must_load = modules
            return
        collect = {*request.must_collect, *map(path_of, plan.wanted)}
        if request.only is None:
            collect.update(path for path in listings if path not in plan.selected)
            for path, tests in plan.selected.items():
                if any(plan.is_ours(each) for each in tests if each not in plan.holding):
                    collect.add(path)
            collect |= self._namesakes()
        self._load(collect, modules)
        plugins = self._latest.snapshot.plugins if any(map(request.covers, collect)) else ()
        for path in sorted(listings, key=lambda each: (each == ".", -each.count("/"))):
            if path in collect or not request.covers(path):
                continue
            if not listings[path].is_folder:
                self.skipped[path] = [*plan.selected.get(path, ())]
            # A conftest's hooks can act on tests anywhere, so load each if any test runs.
            elif path in plan.selected and not any(is_within(each, path) for each in plugins):
                members = listings[path].members
                if all(member in self.skipped for member in members):
                    self.skipped[path] = [each for m in members for each in self.skipped[m]]

    def _namesakes(self) -> set[str]:
        """Files whose module name a new or changed one may take, which pytest refuses."""
        files, differences = self._plan.layout.files, self._latest.differences
        names = {os.path.basename(key) + ".py" for kind, key in differences if kind == "module"}
        if "__init__.py" in names:
            names.update(map(os.path.basename, files - self._plan.holding_paths.keys()))
        return {path for path in files if os.path.basename(path) in names}

    def _load(self, collect: set[str], wanted: set[str]) -> None:
        """Add files until each module that must be imported will be."""
        latest, modules = self._latest, self._latest.snapshot.modules
        self._needed = {path: latest for path in wanted if path in modules}
        if any(map(self._request.covers, collect)):
            # What these set, such as sys.path, can matter to any test that runs.
            setters = (
                path
                for path, module in modules.items()
                if any(each.effect == Effect.WEAK for each in module.writes.values())
            )
            self._needed |= dict.fromkeys(setters, latest)
        if self._request.only is None:
            for changes in self._plan.changes.values():
                self._needed |= dict.fromkeys(changes.to_load(), changes)
                self.must_load.update(changes.to_load())
        self._add_loaders(collect)

    def _add_loaders(self, collect: set[str]) -> None:
        listings = self._plan.layout.listings
        for module, changes in sorted(self._needed.items(), key=lambda e: e[0] not in collect):
            files = self.loaders(module, changes)
            if files and collect.isdisjoint(files):
                collect.add(min(files, key=lambda path: len(listings[path].members)))
