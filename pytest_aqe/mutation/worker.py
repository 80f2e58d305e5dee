"""A process that forks for each trial. It reads its set-up and then the trials, as lines of JSON.

A warm one has collected the tests, so a fork only swaps a function's code and runs them. A cold one
has imported nothing of the project's, for mutants that run at import.
"""

import gc
import json
import mmap
import os
import select
import shutil
import signal
import struct
import sys
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from time import monotonic
from typing import Any, NoReturn

import pytest

from pytest_aqe import confinement
from pytest_aqe.evidence import path_of
from pytest_aqe.masking import Masker
from pytest_aqe.mutation import planting
from pytest_aqe.mutation.planting import FEW

_OUTCOMES = ("crashed", "passed", "failed", "absent", "unfit")
# The outcome, the test that is running, and when its time is up.
_BOARD = struct.Struct("iid")
_MEMORY, _TO_COLLECT, _TOO_LATE = 4 << 30, 600, 77
_exit, _write, _pid, _timer = os._exit, os.write, os.getpid, signal.setitimer  # tests patch these


class Server:
    def __init__(self) -> None:
        self._asked, self._answers = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.setup = json.loads(self._asked.readline())
        self.folder = self.setup["folder"]
        self._board, self._test = mmap.mmap(-1, _BOARD.size), -1
        self._fork = 0
        self._kept = frozenset(self.setup["kept"])

    def seal(self) -> None:
        if self.setup["sealed_in"]:
            confinement.seal(self.setup["sealed_in"], lambda: not self._fork)

    def serve(self) -> Any:
        """Returns only in a fork, with its trial."""
        gc.freeze()  # or a fork's collections would copy all of the memory
        while line := self._asked.readline():
            self._board[:] = _BOARD.pack(0, -1, monotonic() + _TO_COLLECT)
            os.makedirs(temp := f"{self.folder}/temp", exist_ok=True)
            ended, self._ending = os.pipe()
            if not (child := os.fork()):
                os.setpgid(0, 0)
                os.environ["PYTEST_DEBUG_TEMPROOT"] = temp
                self._fork = os.getpid()
                self._confine()
                return json.loads(line)
            _write(self._answers, json.dumps(self._watch(child, ended, temp)).encode() + b"\n")
        return _exit(0)

    def _watch(self, child: int, ended: int, temp: str) -> dict[str, Any]:
        os.close(self._ending)
        is_late = self._wait(child, ended)
        os.close(ended)
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(child, signal.SIGKILL)
        _, status, usage = os.wait4(child, 0)
        outcome, test, _ = _BOARD.unpack(self._board)
        is_planted = self._tidy(temp)
        has_hung = is_late or os.waitstatus_to_exitcode(status) == -signal.SIGPROF
        return {
            "outcome": "hung" if has_hung and not outcome else _OUTCOMES[outcome],
            "test": test,
            "seconds": usage.ru_utime + usage.ru_stime,
            "is_planted": is_planted,
            "notes": self._notes(),
        }

    def _notes(self) -> Any:
        with suppress(OSError, ValueError):
            found = (file := Path(self.folder, "notes")).read_bytes()
            file.unlink()
            return json.loads(found)
        return None

    def _wait(self, child: int, ended: int) -> bool:
        """Whether its time ran out. It is also given up when whoever asked for it is gone."""
        while not select.select([ended, self._asked.fileno()], [], [], 0.2)[0]:
            if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                break
            if monotonic() > _BOARD.unpack(self._board)[2]:
                return True
        return False

    def _confine(self) -> None:
        root, made = self.setup["root"] + os.sep, f"{self.folder}/made"
        exists, log = os.path.lexists, os.open(made, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

        def judge(event: str, path: str) -> None:
            if not (path + os.sep).startswith(root):
                return
            if path in self._kept and event not in ("os.mkdir", "os.utime"):
                raise PermissionError(f"aqe: a mutant may not change {path}")
            if not exists(path) and "__pycache__" not in path:
                _write(log, os.fsencode(path) + b"\0")

        confinement.guard_writes(judge)
        confinement.divert_writes(self._kept.__contains__, f"{self.folder}/temp")
        confinement.limit_memory(_MEMORY)

    def _tidy(self, temp: str) -> bool:
        """Removes what the fork has left. Returns whether the mutant was loaded."""
        shutil.rmtree(temp, ignore_errors=True)
        with suppress(OSError):
            for path in reversed(Path(self.folder, "made").read_bytes().split(b"\0")[:-1]):
                with suppress(OSError):
                    os.rmdir(path) if os.path.isdir(path) else os.unlink(path)
        with suppress(FileNotFoundError):
            os.unlink(f"{self.folder}/mutant{planting.PLANTED}")
            return True
        return False

    def begin(self, test: int, seconds: float) -> None:
        """Processor time, so that a busy machine makes no hang. The clock is for what waits."""
        self._test = test
        self._board[:] = _BOARD.pack(0, test, monotonic() + 5 + 2 * seconds)
        _timer(signal.ITIMER_PROF, seconds)

    def end(self, outcome: str) -> NoReturn:
        if _pid() == self._fork:  # and not the worker, or a fork of a test's own
            self._board[:] = _BOARD.pack(_OUTCOMES.index(outcome), self._test, 0)
            with suppress(OSError):
                _write(self._ending, b".")
        _exit(0)


class Runner:
    """The pytest plugin."""

    def __init__(self, server: Server) -> None:
        self._server, self._ids = server, server.setup["tests"]
        self._items: dict[str, list[pytest.Item]] = defaultdict(list)
        self._trial: Any = None
        self._names: set[str] | None = None
        self._want(server.setup["collect"] or ())

    def _want(self, tests: Iterable[int]) -> None:
        root = Path(self._server.setup["rootdir"])
        self._files = {root / each for each in {path_of(self._ids[test]) for test in tests}}

    def take_cold_trial(self) -> None:
        self._trial = trial = self._server.serve()
        self._want(trial["collect"])
        if len(trial["collect"]) <= FEW:
            ids = (self._ids[each].partition("[")[0] for each in trial["collect"])
            self._names = {name for each in ids for name in each.split("::")}
        if trial["mutant"]:
            _plant(self._server, trial["mutant"])
        self._server.begin(-1, trial["to_collect"])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self) -> Generator[None]:
        """The last moment before the project is imported, unless it is a plugin itself."""
        setup = self._server.setup
        if setup["collect"] is None and not self._trial:
            files = (
                getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()]
            )
            if {os.path.realpath(each) for each in files if each}.intersection(setup["paths"]):
                _exit(_TOO_LATE)
            self.take_cold_trial()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        self._server.seal()  # no sooner, as plugins open sockets and start programs in setting up
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str) -> list[pytest.Item] | None:
        return None if self._names is None or name in self._names else []

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if collection_path not in self._files and collection_path.is_file() else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        mask, known = Masker(os.environ), set(self._ids)
        for item in items:
            nodeid = mask.test_id(item.nodeid)
            # The id of a case can be another in each run.
            self._items[nodeid if nodeid in known else nodeid.partition("[")[0] + "["].append(item)
        self._places = {item: place for place, item in enumerate(items)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if self._trial:
            self._server.end("failed") if session.testsfailed else self._run(self._trial)
        live = planting.live_functions(set(self._server.setup["paths"]))
        trial = self._server.serve()
        if mutant := trial["mutant"]:
            source = _plant(self._server, mutant)
            if not all(planting.swap(live, p, source, mutant["home"]) for p in mutant["paths"]):
                self._server.end("unfit")
        self._run(trial)

    def _run(self, trial: Any) -> NoReturn:
        """The first few go in the given order, and the rest in pytest's, which shares fixtures."""
        self._trial = trial
        server, chosen = self._server, dict[pytest.Item, int]()
        for test in trial["tests"]:
            nodeid = self._ids[test]
            if not (
                own := self._items.get(nodeid) or self._items.get(nodeid.partition("[")[0] + "[")
            ):
                server.begin(test, 1)
                server.end("absent")
            chosen |= dict.fromkeys(own, test)
        items, lead = list(chosen), trial["lead"]
        items[lead:] = sorted(items[lead:], key=self._places.__getitem__)
        for item, following in zip(items, [*items[1:], None], strict=False):
            server.begin(chosen[item], trial["slack"] + 5 * server.setup["seconds"][chosen[item]])
            # Mostly nobody reads the traceback, which takes longer than the test.
            if not trial.get("explains"):
                vars(item).update(
                    dict.fromkeys(("repr_failure", "_repr_failure_py"), lambda *_, **__: "")
                )
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        server.end("passed")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """A trial can name a context manager to watch the test. What that yields is sent back."""
        if not (watch := self._trial.get("watch")):
            return (yield)
        notes = None
        try:
            with resolve_name(watch[0])(*watch[1:]) as notes:
                return (yield)
        finally:
            Path(self._server.folder, "notes").write_text(json.dumps(notes, default=list))

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_call")
    def pytest_fail_if_refused(self) -> Generator[None]:
        confinement.refusals.clear()
        yield
        if confinement.refusals and self._trial.get("is_strict"):
            pytest.fail(confinement.refusals[0], pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.skipped and self._trial.get("is_strict"):
            self._server.end("absent")
        if report.failed:
            if self._trial.get("explains"):
                Path(self._server.folder, "notes").write_text(json.dumps(report.longreprtext))
            self._server.end("failed")


def _plant(server: Server, mutant: Any) -> str:
    Path(file := f"{server.folder}/mutant").write_text(
        json.dumps((mutant["paths"], mutant["source"]))
    )
    planting.at_import(file)
    return str(mutant["source"])


def main(server: Server, runner: Runner) -> None:
    sys.argv[:] = ["pytest", *server.setup["shown_args"]]
    if server.setup["collect"] is None and (first := os.fork()):
        if os.waitstatus_to_exitcode(os.waitpid(first, 0)[1]) != _TOO_LATE:
            _exit(0)
        runner.take_cold_trial()
    try:
        pytest.main(server.setup["args"], [runner])
    finally:  # a fork gets here if its mutant broke pytest itself
        sys.stdout.flush()
        server.end("failed")


if __name__ == "__main__":
    main(own := Server(), Runner(own))
