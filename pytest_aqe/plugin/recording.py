"""Tells the recorder what pytest is at work on, in a process that collects and runs tests."""

import time
from collections import defaultdict
from collections.abc import Generator
from itertools import chain
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

import pytest

from pytest_aqe.evidence import SERVICE, Effect, Input, Kind, Sharer, Write, Writes, path_of
from pytest_aqe.impact.sharing import SOMEONE
from pytest_aqe.impact.suspects import Circumstances
from pytest_aqe.places import CACHES
from pytest_aqe.plugin import items as reading
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.plugin.selection import RANK, SIGNATURE, Selection
from pytest_aqe.plugin.stopping import Stopping
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.record.recording import Packer, PathRecord, Recording, TestRecord
from pytest_aqe.record.state import Mentions
from pytest_aqe.record.trace import Trace

_WORTH_A_SWEEP = 0.02


class _Fixture:
    """One life of a fixture that is wider than a test."""

    def __init__(self, key: str, at: str, is_session: bool) -> None:
        self.key, self.at, self.is_session = key, at, is_session
        self.setup, self.teardown = Trace(), Trace()
        self.uses: list[_Fixture] = []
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


class _Test:
    __slots__ = ("correction", "fixtures", "inputs", "item", "raised_through", "trace")

    def __init__(self, item: pytest.Item) -> None:
        self.item, self.trace = item, Trace(is_test=True)
        self.fixtures: list[_Fixture] = []
        self.inputs: list[int] = []
        self.raised_through: tuple[str, ...] = ()
        self.correction = 0.0


class Recordist:
    def __init__(
        self,
        context: Context,
        recorder: Recorder,
        invocation: Invocation,
        selection: Selection,
        stopping: Stopping,
    ) -> None:
        self._context, self._recorder, self._selection = context, recorder, selection
        self._invocation, self._clock = invocation, time.perf_counter
        self._packer, self._stopping = Packer(recorder), stopping
        self._seconds: dict[Path, float] = defaultdict(float)
        self._paths: dict[Path, Trace] = defaultdict(Trace)
        self._folders: dict[Path, list[Path]] = {}
        self._broken: set[Path] = set()
        self._tests: dict[str, _Test] = {}
        self._writers: list[_Test] = []
        self._current: _Test | None = None
        self._is_ending = False
        self._live: dict[str, list[_Fixture]] = defaultdict(list)
        self._work: list[_Fixture | _Test] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if isinstance(collector, pytest.Session) or self._selection.is_skipped(collector):
            return (yield)
        path, is_folder = collector.path, isinstance(collector, pytest.Directory)
        if is_folder and self._is_cache(path):
            return (yield)
        trace, was_whole = self._paths[path], path not in self._broken
        if is_folder:
            self._recorder.inputs.note_folder(str(path), trace)
        self._broken.add(path)
        began = self._clock()
        self._recorder.enter(trace)
        try:
            report = yield
        finally:
            self._recorder.leave(trace)
        self._seconds[path] += self._clock() - began
        if was_whole and not report.failed:
            self._broken.discard(path)
        if is_folder:
            found = dict.fromkeys(each.path for each in report.result)
            self._folders[path] = [each for each in found if not self._is_cache(each)]
        return report

    def _is_cache(self, path: Path) -> bool:
        """pytest walks into these, and our own, where norecursedirs does not keep it out."""
        return path.is_relative_to(self._context.folder) or not CACHES.isdisjoint(path.parts)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self._stopping.defers(item):
            return (yield)
        test = self._current = _Test(item)
        self._recorder.enter(test.trace)
        try:
            result = yield
        finally:
            self._recorder.leave(test.trace, _mentions(test.fixtures), _own_class(item))
            self._current = None
        test.inputs = self._packer.pack(test.trace)
        if TEST_ID in item.stash:
            self._tests[item.stash[TEST_ID]] = test
            self._work.append(test)
            self._writers += [test] * bool(test.trace.writes)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        self._is_ending = nextitem is None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, object, object]:
        if request.scope == "function" or self._current is None:
            return (yield)
        recorder, name = self._recorder, fixturedef.argname
        key = f"the fixture {name} of {self._context.test_id(request.node.nodeid) or 'the session'}"
        fixture = _Fixture(
            key, self._current.item.stash.get(TEST_ID, ""), request.scope == "session"
        )
        fixture.setup.inputs.add((Kind.STATE, key))

        began = self._clock()

        def spend() -> None:
            fixture.seconds += (seconds := self._clock() - began)
            if self._current:
                self._current.correction -= seconds

        def begin_teardown() -> None:
            nonlocal began
            if self._current:
                self._note_fixtures(self._current)
            recorder.flush(_mentions(self._current.fixtures if self._current else []))
            recorder.state.forget(key)
            if fixture.is_session and self._current and self._is_ending:
                # Else the last test gets the blame for all that the session's end changes.
                recorder.last_sweep(self._current.trace)
            began = self._clock()
            recorder.enter(fixture.teardown)

        def end_teardown() -> None:
            recorder.leave(fixture.teardown)
            spend()
            self._live[name].remove(fixture)

        # Finalizers run last in, first out, so these two bracket the fixture's own.
        fixturedef.addfinalizer(end_teardown)
        self._live[name].append(fixture)
        self._work.append(fixture)
        code = getattr(fixturedef.func, "__code__", None)
        is_rig = fixture.is_session and code and self._context.places.is_installed(code.co_filename)
        if is_rig:
            recorder.sweep_before_rig()
        began = self._clock()
        recorder.enter(fixture.setup)
        try:
            value = yield
        finally:
            recorder.leave(fixture.setup, _own_class(request.node))
            spend()
            if is_rig and fixture.seconds > _WORTH_A_SWEEP:
                recorder.sweep_after_rig()
            fixture.uses = self._live_fixtures(request.fixturenames)
            fixturedef.addfinalizer(begin_teardown)
        recorder.watch_fixture(key, value)
        return value

    def _live_fixtures(self, names: list[str]) -> list[_Fixture]:
        return [fixture for name in names if name in self._live for fixture in self._live[name]]

    def _note_fixtures(self, test: _Test) -> None:
        # The request also knows the fixtures that were asked for while the test ran.
        request = getattr(test.item, "_request", None)
        if self._live and request:
            found = self._live_fixtures(request.fixturenames)
            test.fixtures = list(dict.fromkeys((*test.fixtures, *found)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        began = self._clock()
        report = yield
        if (test := self._current) is not None:
            if report.skipped:  # the traceback of an expected failure can cost more than the test
                test.correction += self._clock() - began
            if report.when != "teardown":
                self._note_fixtures(test)
            if report.failed:
                test.raised_through += tuple(_names_on_the_way(call))
                vars(report)["aqe_shared"] = [*(self._shared_by(test) or ())]
        return report

    def _shared_by(self, test: _Test) -> Circumstances | None:
        """What a failure's doubters need to know. None where the run is as plain pytest's."""
        if not self._selection.selected.is_partial:
            return None
        self._recorder.flush()
        # Django rolls back or flushes after each test, so none finds another's rows there.
        inputs = test.trace.inputs.union(
            *(
                each.setup.inputs - {SERVICE}
                if " django_db_setup " in each.key
                else each.setup.inputs
                for each in test.fixtures
            )
        )
        rank, moved = test.item.stash.get(RANK, 0), []
        left: dict[str, dict[str, str]] = defaultdict(dict)
        own = test.trace.changes.writes(self._recorder.state.heap)
        for other, writes in (*((e, e.trace.writes) for e in self._writers), (test, own)):
            for cell, each in writes.items():
                if not inputs.isdisjoint(each.readers):
                    left[cell] |= each.facts
                    if each.effect == Effect.SET and other.item.stash.get(RANK, 0) > rank:
                        moved.append((cell, bool(each.memos)))
        imported = [path for path, each in self._recorder.modules.items() if each.trace.writes]
        return Circumstances(
            [(str(kind), key) for kind, key in inputs],
            moved,
            dict(left),
            [*test.raised_through],
            imported,
        )

    def finish(self) -> Recording | None:
        """None if what was recorded cannot be trusted."""
        recorder, packer, context = self._recorder, self._packer, self._context
        recorder.last_sweep()
        mentioned = recorder.lines_that_mention(self._names_set())
        recorder.finish()
        context.stop_following_children()
        if recorder.fault:
            context.notices.append(f"nothing was recorded ({context.mask(recorder.fault)})")
            return None
        surroundings = {path: self._surroundings(path) for path in self._paths}
        inherited = {
            each: packer.pack_with_children(each.setup) + packer.pack_with_children(each.teardown)
            for each in self._work
            if isinstance(each, _Fixture)
        }
        # Tests that ran before any had changed some state have not noted that they read it.
        late = packer.state_read_by(mentioned)
        tests, sharers = {}, {}
        for each in self._work:
            if isinstance(each, _Fixture):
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
        ids = {test.trace: nodeid for nodeid, test in self._tests.items()}
        for trace, cell, write in recorder.unattributed:
            if trace in ids and write.effect == Effect.SET and not (write.memos or write.authors):
                weak = Write(Effect.WEAK, write.readers, {"": write.effect}, [])
                sharers.setdefault(SOMEONE + cell, Sharer(ids[trace], {cell: weak}))
        for held in (ids, self._tests, self._work, self._writers):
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
            | {
                context.name(p): each for p, each in self._seconds.items() if p not in self._folders
            },
        )

    def _names_set(self) -> set[str]:
        writes = (
            write
            for each in self._work
            for write in (each.setup if isinstance(each, _Fixture) else each.trace).writes.values()
        )
        readers = (each.readers for each in writes if each.effect == Effect.SET)
        return {name for kind, name in chain.from_iterable(readers) if kind == Kind.STATE}

    def _test_record(self, test: _Test, inputs: set[int]) -> TestRecord:
        item, packer, context = test.item, self._packer, self._context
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
        trace, context, root = self._paths[path], self._context, self._context.config.rootpath
        inputs: set[Input] = set()
        if path not in self._folders:
            name = context.places.source(str(path)) or context.name(path)
            inputs.add((Kind.USES if name in self._recorder.modules else Kind.FILE, name))
        for folder in (path, *path.parents)[path not in self._folders :]:
            for file in ("conftest.py", "__init__.py"):
                name = context.name(folder / file)
                inputs.add((Kind.EXISTS, name))
                if name in self._recorder.modules:
                    inputs.add((Kind.USES, name))
            if not folder.is_relative_to(root) or folder == root:
                break
        return self._packer.pack_with_children(trace) + self._packer.numbers(inputs)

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
            if path in self._broken or name in partial:
                continue
            if path in self._folders:
                records[name] = PathRecord(
                    inputs, [*map(context.name, self._folders[path])], True, []
                )
            elif all(nodeid.startswith(name + "::") for nodeid in tests):
                records[name] = PathRecord(
                    inputs, tests, False, [n for n in tests if n in deselected]
                )
        return records


def _names_on_the_way(call: pytest.CallInfo[None]) -> set[str]:
    names: set[str] = set()
    error = call.excinfo.value if call.excinfo else None
    for _ in range(10):  # an error's causes can form a circle
        if error is not None:
            for frame, _ in walk_tb(error.__traceback__):
                names.update(frame.f_code.co_names, frame.f_code.co_qualname.split("."))
            error = error.__cause__ or error.__context__
    return names


def _own_class(node: object) -> Mentions:
    """Code gets at it through `request.cls` or `type(self)`, and so without naming it."""
    owner = getattr(node, "cls", None)
    return Mentions(set(), {owner.__name__} if owner else set())


def _mentions(fixtures: list[_Fixture]) -> Mentions:
    return Mentions({each.key for each in fixtures}, set())
