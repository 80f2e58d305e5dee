"""The traces of all that a pytest process has done, and how they become one Recording."""

from collections import defaultdict
from itertools import chain
from pathlib import Path
from types import ModuleType

import pytest

from pytest_aqe.evidence import Effect, Input, Kind, Sharer, Write, Writes, path_of
from pytest_aqe.impact.sharing import SOMEONE
from pytest_aqe.plugin import items as reading
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.plugin.selection import RANK, SIGNATURE, Selection
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.record.recording import Packer, PathRecord, Recording, TestRecord
from pytest_aqe.record.trace import Trace


class FixtureWork:
    """One life of a fixture that is wider than a test."""

    def __init__(self, key: str, at: str, is_session: bool) -> None:
        self.key, self.at, self.is_session = key, at, is_session
        self.setup, self.teardown = Trace(), Trace()
        self.uses: list[FixtureWork] = []
        self.seconds = 0.0

    def writes(self) -> Writes:
        """What it undoes at its end is only seen by tests that happen to run in between."""
        found = {f"{cell} afterwards": each for cell, each in self.teardown.writes.items()}
        found |= self.setup.writes
        for cell, each in found.items():
            lasts = cell in self.setup.writes and (
                self.is_session or cell not in self.teardown.writes
            )
            if each.effect == Effect.SET and not lasts:
                found[cell] = each._replace(effect=Effect.WEAK, memos=[])
        return found


class TestWork:
    __slots__ = ("correction", "fixtures", "inputs", "item", "raised_through", "trace")

    def __init__(self, item: pytest.Item) -> None:
        self.item, self.trace = item, Trace(is_test=True)
        self.fixtures: list[FixtureWork] = []
        self.inputs: list[int] = []
        self.raised_through: tuple[str, ...] = ()
        self.correction = 0.0


class Journal:
    def __init__(
        self, context: Context, recorder: Recorder, invocation: Invocation, selection: Selection
    ) -> None:
        self._context, self._recorder = context, recorder
        self._invocation, self._selection = invocation, selection
        self.packer = Packer(recorder)
        self.paths: dict[Path, Trace] = defaultdict(Trace)
        """The collection of each file and folder."""
        self.seconds: dict[Path, float] = defaultdict(float)
        self.folders: dict[Path, list[Path]] = {}
        self.broken: set[Path] = set()
        self.work: list[FixtureWork | TestWork] = []

    def finish(self) -> Recording | None:
        """None if what was recorded cannot be trusted."""
        recorder, packer, context = self._recorder, self.packer, self._context
        recorder.last_sweep()
        mentioned = recorder.lines_that_mention(self._names_set())
        recorder.finish()
        context.stop_following_children()
        if recorder.fault:
            context.notices.append(f"nothing was recorded ({context.mask(recorder.fault)})")
            return None
        surroundings = {path: self._surroundings(path) for path in self.paths}
        inherited = {
            each: packer.pack_with_children(each.setup) + packer.pack_with_children(each.teardown)
            for each in self.work
            if isinstance(each, FixtureWork)
        }
        # Tests that ran before any had changed some state have not noted that they read it.
        late = packer.state_read_by(mentioned)
        tests, sharers = {}, {}
        for each in self.work:
            if isinstance(each, FixtureWork):
                sharers[each.key] = Sharer(each.at, each.writes())
            else:
                nodeid = each.item.stash[TEST_ID]
                inputs = {*each.inputs, *surroundings.get(each.item.path, ())}
                for fixture in each.fixtures:
                    inputs.update(inherited[fixture], *(inherited[used] for used in fixture.uses))
                inputs.update(*(late[number] for number in inputs & late.keys()))
                tests[nodeid] = self._test_record(each, inputs)
                writes = {k: v for k, v in each.trace.writes.items() if context.mask(k) == k}
                sharers[nodeid] = Sharer(nodeid, writes)
        ids = {
            each.trace: each.item.stash[TEST_ID] for each in self.work if isinstance(each, TestWork)
        }
        for trace, cell, write in recorder.unattributed:
            if trace in ids and write.effect == Effect.SET and not (write.memos or write.authors):
                weak = Write(Effect.WEAK, write.readers, {"": write.effect}, [])
                sharers.setdefault(SOMEONE + cell, Sharer(ids[trace], {cell: weak}))
        for held in (ids, self.work):
            held.clear()  # so that storing the run can reuse the memory
        modules, session = packer.modules(), packer.pack_with_children(recorder.session)
        plugins = (
            getattr(each, "__file__", None)
            for each in context.config.pluginmanager.get_plugins()
            if isinstance(each, ModuleType)
        )
        return Recording(
            packer.items(context.mask),
            {path: list(table) for path, table in recorder.arcs.tables.items()},
            tests,
            sharers,
            {each.key: inputs for each, inputs in inherited.items()},
            self._path_records(surroundings),
            modules,
            session,
            [name for file in plugins if file and (name := context.places.source(file))],
            [
                (*found, value)
                for found, value in recorder.inputs.first_seen.items()
                if context.mask(found[1]) == found[1]
            ],
            {package: sorted(users) for package, users in recorder.imports.package_users.items()},
            context.places.import_folders(),
            self._selection.selected.in_own_order,
            {each.key: each.seconds for each in inherited}
            | {context.name(p): each for p, each in self.seconds.items() if p not in self.folders},
        )

    def _names_set(self) -> set[str]:
        writes = (
            write
            for each in self.work
            for write in (
                each.setup if isinstance(each, FixtureWork) else each.trace
            ).writes.values()
        )
        readers = (each.readers for each in writes if each.effect == Effect.SET)
        return {name for kind, name in chain.from_iterable(readers) if kind == Kind.STATE}

    def _test_record(self, test: TestWork, inputs: set[int]) -> TestRecord:
        item, packer, context = test.item, self.packer, self._context
        if test.trace.children or test.trace.spawned:
            inputs.update(packer.pack_with_children(test.trace))
        declared, is_whole = reading.declared_inputs(item, item.stash[TEST_ID], context.settings)
        if is_whole:
            inputs.difference_update(packer.unseen(inputs))
        if type(item) is not pytest.Function:
            declared |= reading.untraced_inputs(item, context.name(item.path))
        inputs.update(packer.numbers(declared))
        return TestRecord(
            list(inputs),
            item.stash.get(SIGNATURE, ""),
            item.stash.get(RANK, 0),
            sorted(self._recorder.state.watched.names.intersection(test.raised_through)),
            test.correction,
            reading.phase(item),
        )

    def _surroundings(self, path: Path) -> list[int]:
        """What collecting the path ran, and the files that pytest loads on the way to it."""
        trace, context, root = self.paths[path], self._context, self._context.config.rootpath
        inputs: set[Input] = set()
        if path not in self.folders:
            name = context.places.source(str(path)) or context.name(path)
            inputs.add((Kind.USES if name in self._recorder.modules else Kind.FILE, name))
        for folder in (path, *path.parents)[path not in self.folders :]:
            for file in ("conftest.py", "__init__.py"):
                name = context.name(folder / file)
                inputs.add((Kind.EXISTS, name))
                if name in self._recorder.modules:
                    inputs.add((Kind.USES, name))
            if not folder.is_relative_to(root) or folder == root:
                break
        return self.packer.pack_with_children(trace) + self.packer.numbers(inputs)

    def _path_records(self, surroundings: dict[Path, list[int]]) -> dict[str, PathRecord]:
        """Only for what pytest collected whole."""
        context, invocation = self._context, self._invocation
        if invocation.follows_last_run or not self._selection.selected.is_finished:
            return {}
        members = defaultdict(list)
        for item in self._selection.collected:
            members[item.path].append(item.stash[TEST_ID])
        partial = {path_of(nodeid) for nodeid in invocation.named}
        deselected, records = self._selection.deselected, {}
        for path, inputs in surroundings.items():
            name, tests = context.name(path), members[path]
            if path in self.broken or name in partial:
                continue
            if path in self.folders:
                records[name] = PathRecord(
                    inputs, [*map(context.name, self.folders[path])], True, []
                )
            elif all(nodeid.startswith(name + "::") for nodeid in tests):
                records[name] = PathRecord(
                    inputs, tests, False, [n for n in tests if n in deselected]
                )
        return records
