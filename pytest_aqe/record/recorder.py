"""Credits all that the watchers see to the piece of work that is under way."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pytest_aqe.evidence import SUBCLASSES, Kind, Write
from pytest_aqe.places import Places
from pytest_aqe.record import audit
from pytest_aqe.record.callers import Callers
from pytest_aqe.record.children import OutsideWatch
from pytest_aqe.record.databases import DatabaseWatch
from pytest_aqe.record.imports import ImportWatch
from pytest_aqe.record.inputs import InputWatch
from pytest_aqe.record.mentions import CodeIndex, Codes
from pytest_aqe.record.patches import Patches
from pytest_aqe.record.state import Changes, Mentions, StateWatch
from pytest_aqe.record.templates import TemplateWatch
from pytest_aqe.record.trace import Trace
from pytest_aqe.record.tracer import ArcTables, Masks, start_tracer

DISPLACED = (Kind.UNSEEN, "code that ran while another tracer had taken over")
_WORK = "pytest_aqe.work"
_DEFAULTS = ("__defaults__", "__kwdefaults__")


class Loaded(NamedTuple):
    name: str
    trace: Trace
    body: Trace | None
    """The lines outside functions. None where the import was not traced."""


class Recorder:
    """Work nests: an import within a fixture within a test. The innermost gets the credit."""

    def __init__(self, places: Places, branches: bool, child_folder: str) -> None:
        self.places = places
        self.arcs = ArcTables()
        self.session = Trace()
        self.modules: dict[str, Loaded] = {}
        self.state = StateWatch()
        self.state.note_shared([SUBCLASSES[1]])
        self.fault = ""
        """Set if something of ours went wrong, after which nothing recorded can be trusted."""
        self._stack = [self.session]
        self._imports: set[Trace] = set()
        self._unswept: list[Trace] = []
        self._is_swept = False
        self.unattributed: list[tuple[Trace, str, Write]] = []
        """Changes made by this test or one of the next few, through no name that we know."""
        self._codes = CodeIndex(self.state.watched)
        self.state.is_common = self._codes.is_common
        self._branches = branches
        self._flushing = self._is_at_work = self.is_running = False
        self._loads_plugins = True
        self._patches = Patches()
        self._callers = Callers(places)
        shared = places, self._callers, self.current, self._patches
        self.inputs, self.imports = InputWatch(*shared), ImportWatch(*shared)
        self._databases = DatabaseWatch(*shared, self._is_import)
        self.outside = OutsideWatch(child_folder, self.inputs.note_read, *shared[1:])

    def start(self, loaders: list[type] | None) -> None:
        """With `loaders`, each import is recorded as work of its own. Raises CannotTrace."""
        self._tracer = start_tracer(
            self.places.python_source, self.arcs if self._branches else None
        )
        self._patches.on_undo(self._tracer.stop)
        self.is_running = True
        self.inputs.start()
        self.imports.start()
        self.outside.start()
        self._patches.listen({"exec": self._on_exec, "object.__getattr__": self._on_inspection})
        self._patches.listen({_WORK: self._on_work})
        self._watches_state = loaders is not None
        if loaders is not None:
            templates = TemplateWatch(self, self._patches)
            templates.start()
            self._databases.start()
            self.imports.wrap_loaders(loaders, self._importing, templates.on_import)
            self._adopt_untraced(self.session)

    def plugins_are_loaded(self) -> None:
        self._loads_plugins = False
        self._adopt_untraced(self.session)

    def current(self) -> Trace:
        return self._stack[-1]

    def enter(self, trace: Trace) -> None:
        self.flush()
        self._stack.append(trace)

    def leave(self, trace: Trace, *more: Mentions) -> None:
        self.flush(*more)
        if trace in self._stack:  # by search, as threads can import at the same time
            self._stack.remove(trace)
        self._guarded(self._settle, trace)

    def restart_after_fork(self) -> None:
        """What ran before the fork is the parent's to record."""
        self._stack = [Trace()]
        self.imports.in_child = True

    def flush(self, *more: Mentions) -> None:
        if self.is_running and not self._flushing:
            self._flushing = True
            self._guarded(self._flush, more)
            self._flushing = False

    def _guarded(self, work: Any, argument: object) -> None:
        was_at_work, self._is_at_work = self._is_at_work, True
        try:
            if self._tracer.sees_our_code and self.is_running:
                # Python runs audit hooks untraced, which halves the cost of this work.
                sys.audit(_WORK, self, work, argument)
            else:
                work(argument)
        except RecursionError:
            self.current().inputs.add((Kind.UNSEEN, "code that ran at the recursion limit"))
        except Exception as error:
            if os.environ.get("PYTEST_AQE_DEBUG"):
                raise
            self.fault = f"{type(error).__name__}: {error}"
        finally:
            self._is_at_work = was_at_work

    def _on_work(self, args: tuple[Any, ...]) -> None:
        if args[0] is self:
            args[1](args[2])

    def _flush(self, more: tuple[Mentions, ...]) -> None:
        trace = self.current()
        lines, arcs = self._tracer.drain()
        trace.add_lines(lines, arcs)
        if self._tracer.was_displaced():
            trace.inputs.add(DISPLACED)
        self.outside.credit(trace)
        if self._is_swept and trace.is_test:
            return  # what changes now is the work of the session's end
        self.state.check_process(trace.changes)
        if trace is not self.session:
            self._databases.check(trace)
        if (more := (*more, *trace.changes.mentions)) or lines:
            mentions = self._codes.mentions(lines, *more)
            generation = self.state.watched.generation
            self.state.check(mentions, trace.changes)
            if generation != self.state.watched.generation:
                mentions = self._codes.mentions(lines, *more)
            shared = self.state.changed_names.intersection(mentions.all)
            trace.inputs.update((Kind.STATE, name) for name in shared)
            if trace.changes:
                trace.changes.mentions = (mentions,)

    def _settle(self, trace: Trace) -> None:
        if trace.changes:
            for cell, write in trace.changes.writes(self.state.heap).items():
                earlier = trace.writes.get(cell, write)
                trace.writes[cell] = write._replace(
                    facts=earlier.facts | write.facts, holds=sorted({*earlier.holds, *write.holds})
                )
            trace.changes.clear()
        self.inputs.settle(trace)
        if trace.is_test:
            self._unswept.append(trace)
            self._sweep(False)

    def last_sweep(self, under_way: Trace | None = None) -> None:
        """No test follows, so none can see what changes from here on."""
        if under_way:
            self._unswept.append(under_way)
        self._guarded(self._sweep, True)
        self._is_swept = True

    def sweep_before_rig(self) -> None:
        if self._unswept:
            self._guarded(self._sweep, True)

    def sweep_after_rig(self) -> None:
        """What a plugin's session fixture changes under no name of the project's is part of the
        rig. Left alone, it would be put down to whichever test happened to come first."""
        self._guarded(self.state.look_again, Changes())

    def _sweep(self, at_any_cost: bool) -> None:
        changes = Changes()
        if not self._is_swept and self.state.sweep(changes, at_any_cost):
            writes = changes.writes(self.state.heap)
            if len(self._unswept) == 1:
                self._unswept[0].writes = writes | self._unswept[0].writes
            elif self._unswept:
                self.unattributed += [(self._unswept[0], *each) for each in writes.items()]
            self._unswept = []

    def lines_that_mention(self, names: set[str]) -> dict[str, Masks]:
        """By file and by name."""
        return self._codes.lines_with(names) if names else {}

    def watch_fixture(self, key: str, value: object) -> None:
        self._guarded(partial(self.state.watch_fixture, key), value)

    def _on_inspection(self, args: tuple[Any, ...]) -> None:
        """Reading a function's default values raises an audit event, whoever does it."""
        function, attribute = args
        if attribute in _DEFAULTS and not self._is_at_work and type(function) is FunctionType:
            code = function.__code__
            path = self.places.python_source(code.co_filename)
            if path and not self._callers.find().is_rig:
                self.current().inputs.add((Kind.DEFAULTS, f"{path}:{code.co_name}"))

    def _on_exec(self, args: tuple[Any, ...]) -> None:
        code = args[0]
        if type(code) is CodeType and code.co_name == "<module>":
            path = self.places.python_source(code.co_filename)
            if path is None:
                return
            is_import = path in self.modules and self.modules[path].trace in self._stack
            if is_import or (self._watches_state and path not in self._codes.modules):
                self._codes.modules[path] = Codes(path, code)
            if is_import:
                one_liners = self._codes.modules[path].one_liners()
                self._tracer.watch_calls([each for _, each in one_liners])
            else:
                self.current().inputs.add((Kind.SCRIPT, path))

    @contextmanager
    def _importing(self, module: ModuleType, path: str) -> Iterator[None]:
        __tracebackhide__ = True
        importer = self.current()
        # The books that a plugin from elsewhere keeps of the run are no state of the tests'.
        is_rig = self._loads_plugins and importer is self.session and not self.places.is_own(path)
        if is_rig or path in self.modules:  # loaded again, so what it runs is the importer's work
            yield
            return
        if self._callers.is_library(self._callers.find()):
            # It keeps what it finds there, and hands that to tests that never name the module.
            self.session.inputs.add((Kind.IMPORT, module.__name__))
        trace, body = Trace(), Trace()
        self.modules[path] = Loaded(module.__name__, trace, body)
        self._imports.add(trace)
        self.enter(trace)
        failed = True
        try:
            yield
            failed = False
        finally:
            codes = self._codes.modules.get(path)
            self.leave(trace, *([codes.mentions_at_import()] if codes else ()))
            if codes:
                self._split(trace, body, codes)
            if failed or not codes:
                # Each importer tries again, so each must answer for all that ran.
                del self.modules[path]
                self._codes.modules.pop(path, None)
                for part in (trace, body):
                    importer.add_lines(part.lines, part.arcs)
                importer.inputs |= trace.inputs | {(Kind.FILE, path)}
            else:
                importer.inputs.add((Kind.USES, path))
                self._guarded(partial(self.state.watch_module, module), path)
                self._guarded(partial(self._credit_variables, trace), module)

    def _credit_variables(self, trace: Trace, module: ModuleType) -> None:
        """A module that reads a variable which a test has set keeps that for all later tests."""
        if read := {"$" + name for kind, name in trace.inputs if kind == Kind.ENV}:
            for each in self._stack[1:]:
                if any(map(each.changes.has, read)) and not self._is_import(each):
                    self.state.note_globals(module, each.changes)

    def _is_import(self, trace: Trace) -> bool:
        return trace in self._imports

    def _split(self, trace: Trace, body: Trace, codes: Codes) -> None:
        """Move the module's own statements out of its trace, leaving the functions it called."""
        path, one_liners = codes.path, codes.one_liners()
        called = {audit.address(c) for c in self._tracer.called([c for _, c in one_liners])}
        lines = trace.lines.pop(path, 0)
        body.lines[path], body.arcs[path] = lines & codes.body, trace.arcs.pop(path, 0)
        lines &= ~codes.body
        for line, code in one_liners:
            if audit.address(code) in called:
                lines |= line
        if lines:
            trace.lines[path] = lines

    def _adopt_untraced(self, user: Trace) -> None:
        """Note the project's modules that were loaded in a way that we did not see."""
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType):
                file = object.__getattribute__(module, "__dict__").get("__file__")
                path = self.places.source(file) if type(file) is str else None
                if path is not None and path not in self.modules and name != "__main__":
                    self.modules[path] = Loaded(name, Trace(), None)
                    user.inputs.add((Kind.USES, path))

    def stop(self) -> None:
        if self._flushing:  # what that flush has taken from the tracer is not in any trace yet
            self.fault = "a signal or another thread stopped the recorder at work"
        self.flush()
        self.is_running = False
        self._patches.undo()

    def finish(self) -> None:
        self.stop()
        self._guarded(self._settle, self.current())
        self._adopt_untraced(Trace())
        # Let go of the user's objects, which pytest's last collections would otherwise walk.
        self.state.close()
        self._codes.modules.clear()
