"""The extension points. Built-in checks and report formats use them as a third party's do.

A plugin is a module named under the `pytest_aqe` entry point group, whose functions are marked
with `hookimpl`. An implementation may take fewer arguments than its specification.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pluggy

from pytest_aqe.findings import Check, Finding

if TYPE_CHECKING:
    from pytest_aqe.verdict import GateRule, Verdict

hookspec = pluggy.HookspecMarker("pytest_aqe")
hookimpl = pluggy.HookimplMarker("pytest_aqe")


class Results(Protocol):
    """What a format is written from."""

    root: Path
    state: Path

    @property
    def report(self) -> Mapping[str, Any]:
        """The content of report.json."""

    @property
    def files(self) -> Any:
        """The coverage of each file, by its name. Raises AqeError if it is not measured."""

    @property
    def verdict(self) -> "Verdict": ...

    @property
    def findings(self) -> list[Finding]:
        """The failures, and all that the gate's checks found."""

    @property
    def runs(self) -> list[dict[str, Any]]:
        """A summary of each run in the history of this environment, the oldest first."""

    @property
    def measures(self) -> dict[str, list[dict[str, Any]]]:
        """For each check, the time and the metrics of each of its runs, the oldest first."""


class Format(NamedTuple):
    name: str
    write: Callable[[Results, Path], None]
    usual_path: str = ""
    """For what cannot go to standard output."""


@dataclass(frozen=True)
class Event:
    id: int
    time: float
    name: str
    data: Mapping[str, Any]


class Worker(NamedTuple):
    name: str
    minutes: float
    run: str
    """A command of aqe, or "module:function" for an operation of your own."""
    arguments: Mapping[str, Any] = {}
    inputs: tuple[str, ...] = ("run",)
    """It does nothing until one of these has changed: the last "run", or the "code"."""


class Specs:
    @hookspec
    def aqe_event(self, event: Event) -> None:
        """Is told of each event, once it is in the log."""

    @hookspec
    def aqe_workers(self) -> Iterable[Worker]:
        """Return workers for the daemon."""
        raise NotImplementedError

    @hookspec
    def aqe_formats(self) -> Iterable[Format]:
        """Return formats for `aqe report`."""
        raise NotImplementedError

    @hookspec
    def aqe_checks(self) -> Iterable[Check]:
        """Return checks, which the gate runs if its settings name them."""
        raise NotImplementedError

    @hookspec
    def aqe_gate_rules(self) -> "Iterable[GateRule]":
        """Return rules for the gate. The name of each is also its setting."""
        raise NotImplementedError

    @hookspec
    def aqe_findings(self, report: Mapping[str, Any]) -> Iterable[Finding]:
        """Return findings about a finished run, given the content of its report.json."""
        raise NotImplementedError

    @hookspec
    def aqe_write_report(
        self, report: Mapping[str, Any], findings: list[Finding], root: Path, folder: Path
    ) -> None:
        """Write a report on a finished run into `folder`. `root` is pytest's rootdir."""


def manager(built_in: Iterable[ModuleType], third_party: bool = True) -> pluggy.PluginManager:
    plugins = pluggy.PluginManager("pytest_aqe")
    plugins.add_hookspecs(Specs)
    for module in built_in:
        plugins.register(module)
    if third_party:
        plugins.load_setuptools_entrypoints("pytest_aqe")
    plugins.check_pending()
    return plugins
