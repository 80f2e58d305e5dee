"""Runs operations in another process, which stays warm and can be ended with its children."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from pytest_aqe.errors import AqeError
from pytest_aqe.operations.base import Project

TOKEN_VARIABLES = {"AQE_MCP_TOKEN": ["read", "run"], "AQE_MCP_READ_TOKEN": ["read"]}


class Outcome(NamedTuple):
    code: int
    """As the command would exit."""
    data: dict[str, Any]
    text: str

    @property
    def status(self) -> str:
        return "ok" if self.code == 0 else "bad" if self.code == 1 else "error"

    @classmethod
    def of_error(cls, message: str, code: int = AqeError.exit_code) -> "Outcome":
        return cls(code, {"error": message}, message)


def end_tree(pid: int) -> None:
    """The group has the orphans, and the tree has those that left the group."""
    with suppress(psutil.Error):
        for each in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                each.kill()
    with suppress(OSError):
        os.killpg(pid, 9) if hasattr(os, "killpg") else os.kill(pid, 9)


class Runner:
    def __init__(self, project: Project) -> None:
        self._project, self._why_ended = project, ""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pytest_aqe.agents.worker"],
            cwd=project.start,
            env={name: v for name, v in os.environ.items() if name not in TOKEN_VARIABLES},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    @property
    def is_alive(self) -> bool:
        return not self._why_ended and self._process.poll() is None

    def send(self, message: Any) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(message, default=str).encode() + b"\n")
            self._process.stdin.flush()

    def begin(self, function: str, arguments: Mapping[str, Any], may_ask: bool = False) -> None:
        project = self._project
        self.send(
            [
                function,
                arguments,
                [project.root, project.state, project.start],
                project.hosts,
                may_ask,
            ]
        )

    def receive(self) -> tuple[str, Any]:
        """Is ("progress", a text), ("ask", a prompt) or ("done", an Outcome)."""
        assert self._process.stdout
        with suppress(ValueError):
            kind, value = json.loads(self._process.stdout.readline())
            return kind, Outcome(*value) if kind == "done" else value
        self.stop("its process died")
        return "done", Outcome.of_error(self._why_ended)

    def call(self, function: str, arguments: Mapping[str, Any], seconds: float) -> Outcome:
        timer = threading.Timer(seconds, self.stop, [f"it took longer than {seconds:g}s"])
        timer.start()
        try:
            self.begin(function, arguments)
            while (message := self.receive())[0] != "done":
                self._project.progress(message[1])
            return Outcome(*message[1])
        finally:
            timer.cancel()

    def stop(self, why: str = "it was stopped") -> None:
        """Any thread may call it."""
        if not self._why_ended:
            self._why_ended = why
            end_tree(self._process.pid)

    def close(self) -> None:
        self.stop()
        with suppress(OSError), self._process:
            pass
