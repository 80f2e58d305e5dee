"""The process behind a Runner."""

import inspect
import json
import linecache
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any, get_args

from pytest_aqe import found_secrets
from pytest_aqe.agents.runner import end_tree
from pytest_aqe.errors import AqeError, described
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project


def _with_paths(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """JSON has made texts of them."""
    kinds = {
        name: get_args(p.annotation)[:1]
        for name, p in inspect.signature(function).parameters.items()
    }
    paths = {name for name, own in kinds.items() if own and Path in (own[0], *get_args(own[0]))}
    return arguments | {
        name: [*map(Path, value)] if isinstance(value, list) else Path(value)
        for name, value in arguments.items()
        if name in paths and value
    }


def main() -> None:
    asked, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        for line in asked:
            inbox.put(json.loads(line))
        end_tree(os.getpid())  # whoever asked is gone, perhaps by kill -9

    def send(kind: str, value: Any) -> None:
        answers.write(json.dumps((kind, value), default=str).encode() + b"\n")
        answers.flush()

    def ask(prompt: str) -> str:
        send("ask", prompt)
        if (answer := inbox.get()) is None:
            raise AqeError("the client's model gave no answer")
        return str(answer)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        name, arguments, (root, state, start), hosts, may_ask = inbox.get()
        project = Project(
            Path(root), Path(state), Path(start), lambda text: send("progress", text), hosts
        )
        linecache.clearcache()
        found_secrets.recall(project.root, project.state)
        try:
            function = resolve_name(name)
            result = function(
                replace(project, ask=ask if may_ask else None), **_with_paths(function, arguments)
            )
            send("done", (result.shell_code(), result.data(), Masker()(result.text())))
        except Exception as error:
            said = Masker(os.environ).message(described(error))
            send("done", (getattr(error, "exit_code", AqeError.exit_code), {"error": said}, said))


if __name__ == "__main__":
    main()
