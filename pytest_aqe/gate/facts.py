"""All that the gate's rules judge."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from pytest_aqe.coverage.patch import PatchFile
from pytest_aqe.coverage.suite import Files
from pytest_aqe.evidence import FAILING, path_of
from pytest_aqe.findings import Finding, not_among, on_base
from pytest_aqe.risk.assessing import Risk
from pytest_aqe.verdict import FailedTest


class Past(NamedTuple):
    """A test on the base."""

    outcome: str
    call: float = 0.0
    spread: float = 0.0
    flakes: int = 0


@dataclass(frozen=True)
class Baseline:
    tests: dict[str, Past]
    coverage: float | None
    """In percent, over the same kinds of result as the change has."""
    findings: Mapping[str, Mapping[str, int]]
    """For each check, how often it gave each fingerprint."""


@dataclass
class Facts:
    report: Mapping[str, Any] | None = None
    """The content of report.json, if there is one."""
    problems: list[str] = field(default_factory=list)
    """Why the results cannot be taken for those of the whole suite on the present code."""
    notes: list[str] = field(default_factory=list)
    outcomes: dict[str, str] = field(default_factory=dict)
    """Of pytest's tests and other tools'. A test that is still owed is "unfinished"."""
    failed: list[FailedTest] = field(default_factory=list)
    coverage: Files | None = None
    why_no_coverage: str = "no coverage was given"
    changed: Mapping[str, str | None] | None = None
    """The files that differ from the base, each with its name there. None without a base."""
    patch: list[PatchFile] = field(default_factory=list)
    baseline: Baseline | None = None
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    """By the check that gave them."""
    seen_on_base: dict[str, Mapping[str, int]] = field(default_factory=dict)
    """The base's fingerprints, from the checks that have looked at it themselves."""
    beyond_base: dict[str, set[str]] = field(default_factory=dict)
    """For those checks, the fingerprints of which only the recorded baseline can tell."""
    measures: dict[str, dict[str, float]] = field(default_factory=dict)
    """The metrics of each check."""
    retuned: list[str] = field(default_factory=list)
    """The checks whose settings differ from the base's."""
    risk: tuple[Risk, str] | None = None
    """That of the change, and by which model."""
    trend: list[dict[str, Any]] = field(default_factory=list)
    """The summaries of runs on earlier commits, the oldest first."""

    def on_base(self, text: str, path: str) -> str:
        """The text, with the file's name as it was on the base."""
        return on_base(text, path, self.changed)

    def past(self, nodeid: str) -> Past | None:
        tests = self.baseline.tests if self.baseline else {}
        return tests.get(self.on_base(nodeid, path_of(nodeid)))

    @cached_property
    def failures(self) -> list[FailedTest]:
        """The new ones first."""
        if not self.baseline:
            return self.failed
        found = (
            replace(each, failed_on_base=bool(past and past.outcome in FAILING))
            for each in self.failed
            for past in [self.past(each.id)]
        )
        return sorted(found, key=lambda each: bool(each.failed_on_base))

    def known(self, check: str) -> Counter[str] | None:
        """How often the check gave each fingerprint on the base. None if that is not known."""
        recorded = self.baseline.findings.get(check) if self.baseline else None
        if check not in self.seen_on_base:
            return None if recorded is None else Counter(recorded)
        # What a change broke last time is no excuse for breaking it again.
        beyond = {key: n for key, n in (recorded or {}).items() if key in self.beyond_base[check]}
        return Counter(self.seen_on_base[check]) | Counter(beyond)

    @cached_property
    def _unknown(self) -> list[tuple[str, Finding]]:
        found = [
            (check, each)
            for check, findings in self.findings.items()
            for each in not_among(findings, self.known(check) or {}, self.changed)
        ]
        return sorted(found, key=lambda each: each[1].urgency)

    @cached_property
    def new_findings(self) -> list[tuple[str, Finding]]:
        """Each with its check, the worst first."""
        return [each for each in self._unknown if not each[1].suppressed]

    @cached_property
    def newly_suppressed(self) -> list[Finding]:
        return [each for _, each in self._unknown if each.suppressed]
