"""Tells the recorder what pytest is at work on, in a process that collects and runs tests."""

import time
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from traceback import walk_tb
from typing import Any

import pytest

from pytest_aqe.evidence import SERVICE, Effect, Kind
from pytest_aqe.impact.suspects import Circumstances
from pytest_aqe.places import CACHES
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.journal import FixtureWork, Journal, TestWork
from pytest_aqe.plugin.selection import RANK, Selection
from pytest_aqe.plugin.stopping import Stopping
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.record.state import Mentions

_WORTH_A_SWEEP = 0.02


class Recordist:
    def __init__(
        self,
        context: Context,
        recorder: Recorder,
        journal: Journal,
        selection: Selection,
        stopping: Stopping,
    ) -> None:
        self._context, self._recorder, self._selection = context, recorder, selection
        self._journal, self._stopping, self._clock = journal, stopping, time.perf_counter
        self._current: TestWork | None = None
        self._is_ending = False
        self._live: dict[str, list[FixtureWork]] = defaultdict(list)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if isinstance(collector, pytest.Session) or self._selection.is_skipped(collector):
            return (yield)
        path, is_folder = collector.path, isinstance(collector, pytest.Directory)
        if is_folder and self._is_cache(path):
            return (yield)
        trace, was_whole = self._journal.paths[path], path not in self._journal.broken
        if is_folder:
            self._recorder.inputs.note_folder(str(path), trace)
        self._journal.broken.add(path)
        began = self._clock()
        self._recorder.enter(trace)
        try:
            report = yield
        finally:
            self._recorder.leave(trace)
        self._journal.seconds[path] += self._clock() - began
        if was_whole and not report.failed:
            self._journal.broken.discard(path)
        if is_folder:
            found = dict.fromkeys(each.path for each in report.result)
            self._journal.folders[path] = [each for each in found if not self._is_cache(each)]
        return report

    def _is_cache(self, path: Path) -> bool:
        """pytest walks into these, and our own, where norecursedirs does not keep it out."""
        return path.is_relative_to(self._context.folder) or not CACHES.isdisjoint(path.parts)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self._stopping.defers(item):
            return (yield)
        test = self._current = TestWork(item)
        self._recorder.enter(test.trace)
        try:
            result = yield
        finally:
            self._recorder.leave(test.trace, _mentions(test.fixtures), _own_class(item))
            self._current = None
        test.inputs = self._journal.packer.pack(test.trace)
        if TEST_ID in item.stash:
            self._journal.work.append(test)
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
        which = f"{name}[{request.param_index}]" if hasattr(request, "param") else name
        key = (
            f"the fixture {which} of {self._context.test_id(request.node.nodeid) or 'the session'}"
        )
        fixture = FixtureWork(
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
        self._journal.work.append(fixture)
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

    def _live_fixtures(self, names: list[str]) -> list[FixtureWork]:
        return [fixture for name in names if name in self._live for fixture in self._live[name]]

    def _note_fixtures(self, test: TestWork) -> None:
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

    def _shared_by(self, test: TestWork) -> Circumstances | None:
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
        # Read now, as a scratch file counts as a test's write only once another has opened it.
        earlier = ((e, e.trace.writes) for e in self._journal.work if isinstance(e, TestWork))
        for other, writes in (*earlier, (test, own)):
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


def _mentions(fixtures: list[FixtureWork]) -> Mentions:
    return Mentions({each.key for each in fixtures}, set())
