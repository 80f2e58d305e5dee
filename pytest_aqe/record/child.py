"""Records a Python process that a test started, for the recorder in the parent to pick up."""

import atexit
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from pytest_aqe import bits
from pytest_aqe.evidence import Kind
from pytest_aqe.places import SCRATCH, Places
from pytest_aqe.processes import CHILD_VARIABLE
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.record.tracer import CannotTrace

_following: list["ChildRecord"] = []


def instructions(recorder: Recorder, branches: bool) -> str:
    """The value of the variable that makes a child record itself."""
    places = recorder.places
    return json.dumps(
        [str(places.root), places.local_packages, places.started, branches, recorder.outside.folder]
    )


def follow() -> None:
    """Called as Python starts. If it fails, the parent finds no record and draws its conclusion."""
    command = " ".join(sys.orig_argv)
    if _following or "multiprocessing.resource_tracker" in command:
        return
    with suppress(CannotTrace, OSError, ValueError):
        root, local_packages, started, branches, folder = json.loads(os.environ[CHILD_VARIABLE])
        places = Places(Path(root), local_packages)
        places.started = started
        recorder = Recorder(places, branches, folder)
        record = ChildRecord(recorder)
        _following.append(record)
        # The fork server outlives the tests and runs none of their code. Its forks do.
        if "multiprocessing.forkserver" not in command:
            record.begin()
        recorder.start(None)
        follow_forks(recorder, fresh=False)


def follow_forks(recorder: Recorder, fresh: bool) -> None:
    """With `fresh`, a fork records only what it runs itself."""

    def in_child() -> None:
        if recorder.is_running:
            if fresh:
                recorder.restart_after_fork()
            with suppress(OSError):
                ChildRecord(recorder).begin()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


class ChildRecord:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._pid = recorder, os.getpid()
        self._is_writing = self._is_terminated = False

    def begin(self) -> None:
        folder = self._recorder.outside.folder
        name = f"{os.getppid()}-{self._pid}-{time.monotonic_ns()}"
        self._recorder.outside.begin_as_child(name)
        self._file = os.path.join(folder, name)
        os.close(os.open(self._file, os.O_CREAT | os.O_WRONLY))
        atexit.register(self._end)
        exit_now = os._exit

        def _exit(status: int) -> NoReturn:
            self._end()
            exit_now(status)

        os._exit = _exit
        # A pool ends its workers with this signal.
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with suppress(ValueError):  # not the main thread
                signal.signal(signal.SIGTERM, self._on_terminate)

    def _on_terminate(self, _number: int, _frame: object) -> None:
        self._is_terminated = True
        self._end()

    def _end(self) -> None:
        if self._is_writing:  # a signal has interrupted us, and is obeyed once we are done
            return
        self._is_writing = True
        try:
            if os.getpid() == self._pid and self._recorder.is_running:
                self._write()
        finally:
            self._is_writing = False
            if self._is_terminated:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                os.kill(os.getpid(), signal.SIGTERM)

    def _write(self) -> None:
        recorder = self._recorder
        trace = recorder.current()
        recorder.stop()
        recorder.outside.merge(trace, trace, recorder.arcs)
        if recorder.fault:
            return
        script = recorder.places.name(os.path.abspath(sys.argv[0])) if sys.argv else None
        if script not in (None, SCRATCH, *trace.lines) and os.path.isfile(sys.argv[0]):
            trace.inputs.add((Kind.FILE, str(script)))
        tables = {path: list(recorder.arcs.tables[path]) for path in trace.arcs}
        record = {
            "lines": {path: f"{mask:x}" for path, mask in trace.lines.items()},
            "arcs": {
                p: [tables[p][n] for n in bits.unpack(mask)] for p, mask in trace.arcs.items()
            },
            "inputs": list(trace.inputs),
        }
        with suppress(OSError), open(self._file, "r+", encoding="utf-8") as file:
            file.write(json.dumps(record))
