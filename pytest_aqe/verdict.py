"""The gate's decision, from which the terminal, the comment and the CI job are all written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pytest_aqe.findings import Level

Decision = Literal["deploy", "warn", "block"]
Status = Literal["met", "missed", "not measured", "does not apply"]


class Reading(NamedTuple):
    value: float | None
    """None if it could not be measured."""
    text: str
    """What was found, or why nothing was."""
    details: Sequence[str] = ()
    applies: bool = True


class GateRule(NamedTuple):
    name: str
    title: str
    measure: Callable[[Any], Reading]
    """It is given a `pytest_aqe.gate.facts.Facts`."""
    threshold: float = 0
    unit: str = ""
    is_minimum: bool = False
    blocks: bool = False
    """Whether it does so with no setting. Setting its threshold makes any rule block."""
    may_block: bool = True


@dataclass(frozen=True)
class Metric:
    title: str
    status: Status
    value: float | None
    threshold: float
    margin: float | None
    """How far the value is on the good side of the threshold."""
    unit: str
    is_minimum: bool
    blocks: bool
    text: str
    details: list[str]


@dataclass(frozen=True)
class FailedTest:
    id: str
    message: str
    path: str
    line: int
    failed_on_base: bool | None
    """None where nothing is known of the base."""
    reproduce: str
    """A shell command, to run at the top of the repository. Empty for another tool's test."""


@dataclass(frozen=True)
class RootCause:
    failures: int
    message: str
    path: str
    """Of the suspect line. Empty if no changed line is."""
    line: int
    remarks: list[str]


@dataclass(frozen=True)
class NewFinding:
    check: str
    rule: str
    level: Level
    message: str
    path: str
    line: int
    fingerprint: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Uncovered:
    path: str
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Counts:
    """The lists of a verdict are cut short, and these are not."""

    tests: int = 0
    ran: int = 0
    fresh: int = 0
    seconds_saved: float = 0.0
    failures: int = 0
    uncovered: int = 0
    findings: int = 0
    lines: int = 0
    covered_lines: int = 0


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    confidence: float
    """The share of the rules that were measured, times that of the tests that have a result."""
    blockers: list[str]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    weakest: str | None = None
    """The name of the metric that is furthest beyond its threshold, or else closest to it."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    failures: list[FailedTest] = field(default_factory=list)
    uncovered: list[Uncovered] = field(default_factory=list)
    """Changed lines that no test runs."""
    findings: list[NewFinding] = field(default_factory=list)
    counts: Counts = Counts()
    folder: str = "."
    """pytest's rootdir, from the top of the repository. All paths count from it."""
    causes: list[RootCause] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    """The tests that were flaky in this run."""
    commit: str | None = None
    base: str | None = None
    measures: dict[str, dict[str, float]] = field(default_factory=dict)
    """The metrics of each check."""
