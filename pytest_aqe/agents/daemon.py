"""Runs the workers on their timers, and protocols on their triggers, one thing at a time."""

import logging
import os
import signal
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from typing import Any

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.blocking import BlockingScheduler
from filelock import FileLock, Timeout

from pytest_aqe.agents import protocol, workers
from pytest_aqe.agents.coordinator import Coordinator
from pytest_aqe.agents.runner import Outcome, Runner
from pytest_aqe.errors import AqeError
from pytest_aqe.hooks import Worker
from pytest_aqe.operations import events
from pytest_aqe.operations.base import Project
from pytest_aqe.operations.last_run import read_report, run_stamp
from pytest_aqe.store import database, work

LOG, _PID, _WATCH_SECONDS = "daemon.log", "daemon.pid", 1


def _lock(project: Project) -> FileLock:
    """The system lets go of it when its process dies, however that happens."""
    database.make_folder(project.state)
    return FileLock(project.state / "daemon.lock")


def pid(project: Project) -> int | None:
    """Of the daemon, if it is running."""
    try:
        with _lock(project).acquire(blocking=False):
            (project.state / _PID).unlink(missing_ok=True)
    except Timeout:
        with suppress(OSError, ValueError):
            return int((project.state / _PID).read_bytes())
    return None


def call(project: Project, function: str, arguments: Mapping[str, Any], seconds: float) -> Outcome:
    """In a new process, so that the daemon holds nothing between turns."""
    with closing(Runner(project)) as runner:
        return runner.call(function, arguments, seconds)


class Daemon:
    def __init__(self, project: Project) -> None:
        self._project, self._workers = project, workers.chosen(project)
        self._protocols = {n: protocol.read(f) for n, f in protocol.files(project.root).items()}
        self._stamp = run_stamp(project)
        self._seen = max((each.id for each in events.read(project.state, 0)), default=0)

    def turn(self, worker: Worker) -> None:
        workers.turn(self._project, worker, lambda *asked: call(self._project, *asked))

    def once(self) -> None:
        for each in self._workers:
            self.turn(each)

    def watch(self) -> None:
        """pytest itself emits nothing, so that a run pays nothing for the daemon."""
        if (stamp := run_stamp(self._project)) and stamp != self._stamp:
            self._stamp = stamp
            with suppress(AqeError):
                run = read_report(self._project)["run"]
                name = "run-failed" if run["exit_code"] else "run-passed"
                events.emit(self._project, name, ran=run["ran"], failed=run["failed"])
        new = events.read(self._project.state, self._seen)
        self._seen = new[-1].id if new else self._seen
        # What a trigger has caused starts nothing, or a protocol could start itself for ever.
        names = {each.name for each in new if "trigger" not in each.data}
        for name, own in self._protocols.items():
            if causes := names.intersection(own.triggers.events):
                self.trigger(name, min(causes))

    def trigger(self, name: str, by: str) -> None:
        own = self._protocols[name]
        Coordinator(self._project, name, own, {}, by).run(jobs=1)
        if any(each.run == "test" for each in own.steps.values()):
            self._stamp = run_stamp(self._project)

    def _scheduler(self) -> Any:
        scheduler = BlockingScheduler(
            executors={"default": ThreadPoolExecutor(1)},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
        )
        with work.connect(self._project.state) as db:
            ran = dict(db.execute("SELECT name, ran FROM workers"))
        for each in self._workers:  # a restart must not put a weekly one off for ever
            due = datetime.fromtimestamp(
                max(ran.get(each.name, 0) + 60 * each.minutes, time.time()), UTC
            )
            scheduler.add_job(
                self.turn, "interval", [each], minutes=each.minutes, next_run_time=due
            )
        for name, own in self._protocols.items():
            if own.triggers.schedule:
                scheduler.add_job(self.trigger, own.triggers.cron(), [name, "schedule"])
        scheduler.add_job(self.watch, "interval", seconds=_WATCH_SECONDS)
        return scheduler

    def serve(self) -> None:
        try:
            # Not at once, since a look at the status holds it for a moment.
            lock = _lock(self._project).acquire(timeout=1)
        except Timeout as error:
            raise AqeError("this project's daemon is already running") from error
        with lock:
            log = RotatingFileHandler(self._project.state / LOG, maxBytes=200_000, backupCount=1)
            logging.basicConfig(
                handlers=[log], level=logging.ERROR, format="%(asctime)s %(message)s"
            )
            scheduler = self._scheduler()
            (self._project.state / _PID).write_text(str(os.getpid()), encoding="ascii")
            # Nothing is half written that SQLite would not undo, and a runner ends with its input.
            for each in (signal.SIGTERM, signal.SIGINT):
                signal.signal(each, lambda *_: os._exit(0))
            scheduler.start()
