"""Runs the steps of a protocol, each as soon as those that it depends on have ended."""

import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from threading import Lock
from typing import Any

from pytest_aqe.agents import parameters
from pytest_aqe.agents.protocol import Protocol, Step
from pytest_aqe.agents.runner import Outcome, Runner
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.operations import events
from pytest_aqe.operations.base import Project, Result, seconds_in
from pytest_aqe.operations.registry import BY_COMMAND
from pytest_aqe.phrases import duration, printable

_SHOWN_LINES = 12


class _Nothing(Exception):
    pass


@dataclass(frozen=True)
class Done:
    step: str
    title: str
    status: str
    """Is ok, bad, error or skipped."""
    summary: list[str]
    seconds: float = 0.0
    attempts: int = 0


@dataclass(frozen=True)
class Orchestrated(Result):
    protocol: str
    steps: list[Done]
    results: dict[str, dict[str, Any]]
    """Each step's own."""

    def is_bad(self) -> bool:
        return any(each.status == "bad" for each in self.steps)

    def shell_code(self) -> int:
        has_error = any(each.status == "error" for each in self.steps)
        return 1 if self.is_bad() else AqeError.exit_code * has_error

    def text(self) -> str:
        lines: list[str] = []
        for each in self.steps:
            took = f", {duration(each.seconds)}" if each.attempts else ""
            lines += (
                f"== {each.title or each.step} ({each.status}{took})",
                *(f"   {e}" for e in each.summary),
                "",
            )
        return "\n".join(map(printable, lines[:-1]))


class Coordinator:
    def __init__(
        self,
        project: Project,
        name: str,
        protocol: Protocol,
        given: Mapping[str, Any],
        by: str = "",
    ) -> None:
        """`by`: the trigger that started it."""
        if stray := given.keys() - protocol.parameters.keys():
            raise BadInput(
                f"{name} has no parameter {min(stray)}: it has"
                f" {', '.join(protocol.parameters) or 'none'}"
            )
        self._project, self._name, self._protocol = project, name, protocol
        self._about = {"protocol": name} | ({"trigger": by} if by else {})
        self._values = {**dict.fromkeys(protocol.steps), **protocol.parameters, **given}
        self._done: dict[str, Done] = {}
        self._runners: list[Runner] = []
        self._idle: list[Runner] = []
        self._pytest, self._is_over = Lock(), False

    def run(self, jobs: int) -> Orchestrated:
        sorter, running = self._protocol.sorter(), dict[Future[Done], str]()
        events.emit(self._project, "protocol-started", **self._about)
        pool = ThreadPoolExecutor(jobs)
        try:
            while sorter.is_active():
                running |= {pool.submit(self._step, name): name for name in sorter.get_ready()}
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self._done[name := running.pop(future)] = done = future.result()
                    self._project.progress(f"{name}: {done.status}")
                    events.emit(
                        self._project, "step-finished", **self._about, step=name, status=done.status
                    )
                    sorter.done(name)
        finally:
            self._is_over = True
            for each in self._runners:
                each.stop()
            pool.shutdown(cancel_futures=True)
            for each in self._runners:
                each.close()
        steps = self._protocol.steps
        results = {name: self._values[name] for name in steps if self._done[name].attempts}
        found = Orchestrated(self._name, [self._done[name] for name in steps], results)
        events.emit(self._project, "protocol-finished", **self._about, code=found.shell_code())
        return found

    def _objection(self, step: Step) -> str:
        statuses = {name: self._done[name].status for name in step.depends_on}
        wanted = {"finished": ("ok", "bad"), "ok": ("ok",)}.get(step.when)
        if step.when == "bad":
            return "" if "bad" in statuses.values() else "nothing before it was bad"
        return next((f"{n} was {s}" for n, s in statuses.items() if wanted and s not in wanted), "")

    def _resolved(self, value: Any) -> Any:
        """Raises _Nothing where a result has an empty list or no value on the way."""
        if isinstance(value, list):
            return [each for each in map(self._resolved, value) if each is not None]
        if not (isinstance(value, str) and value[:1] == "$"):
            return value
        found: Any = self._values
        for key in value[1:].split("."):
            try:
                found = found[int(key) if isinstance(found, list) else key]
            except (LookupError, TypeError, ValueError) as error:
                if found is None or isinstance(error, IndexError):
                    raise _Nothing from error
                raise BadInput(f"{value} leads nowhere, as there is no {key}") from error
        return found

    def _step(self, name: str) -> Done:
        step, start = self._protocol.steps[name], time.monotonic()
        if why := self._objection(step):
            return Done(name, step.title, "skipped", [why])
        try:
            given = {
                key: own for key, v in step.given.items() if (own := self._resolved(v)) is not None
            }
            given = parameters.checked(self._project, BY_COMMAND[step.run], given)
        except _Nothing:
            return Done(name, step.title, "skipped", ["there is nothing for it to work on"])
        except BadInput as error:
            return Done(name, step.title, "error", [str(error)])
        # Only what could not be done is tried again. Retrying a bad verdict would hide it.
        attempts, outcome = 1, self._attempt(step, given)
        while outcome.code == AqeError.exit_code and attempts <= step.retries and not self._is_over:
            attempts, outcome = attempts + 1, self._attempt(step, given)
        self._values[name], lines = (
            outcome.data,
            [each for each in outcome.text.splitlines() if each],
        )
        summary = lines[:_SHOWN_LINES] + ["..."] * (len(lines) > _SHOWN_LINES)
        return Done(
            name, step.title, outcome.status, summary, round(time.monotonic() - start, 3), attempts
        )

    def _attempt(self, step: Step, given: dict[str, Any]) -> Outcome:
        # Two runs at once would clear each other's reports.
        with self._pytest if step.run == "test" else nullcontext():
            runner = None
            with suppress(IndexError):
                runner = self._idle.pop()
            if not runner:
                self._runners.append(runner := Runner(self._project))
            outcome = runner.call(
                BY_COMMAND[step.run].location, given, seconds_in(timeout=str(step.timeout))
            )
        self._idle += [runner] * runner.is_alive
        return outcome
