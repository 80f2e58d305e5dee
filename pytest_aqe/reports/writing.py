"""Writes the reports of a run, through the hooks."""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_aqe import hooks
from pytest_aqe.evidence import FAILING
from pytest_aqe.masking import Masker
from pytest_aqe.reports import failures, sarif
from pytest_aqe.reports.files import write_whole

REPORT_VERSION = 1


def tally(tests: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    """The counts in a report's `run`."""
    statuses, doubts = (Counter(each.get(key) for each in tests) for key in ("status", "doubt"))
    failed = [each for each in tests if each.get("outcome") in FAILING]
    return {
        "tests": len(tests),
        **{status: statuses[status] for status in ("ran", "fresh", "owed", "deferred")},
        "failed": len(failed),
        "failed_again": sum(each["reason"]["kind"] == "failed" for each in failed),
        "unexplained": doubts["unexplained"],
        "misses": doubts["miss"],
        "flaky": sum(each.get("outcome") == "flaky" for each in tests),
    }


def clear(folder: Path) -> None:
    """The last run's results must not pass for those of a run that breaks off."""
    for name in ("report.json", "results.sarif", "gate.json", "findings.json"):
        (folder / name).unlink(missing_ok=True)


def write_reports(
    report: Mapping[str, Any], root: Path, folder: Path, mask: Masker, third_party: bool
) -> None:
    clear(folder)
    plugins = hooks.manager([failures, sarif, sys.modules[__name__]], third_party)
    findings = [
        each.masked(mask.message)
        for found in plugins.hook.aqe_findings(report=report)
        for each in found
    ]
    plugins.hook.aqe_write_report(report=report, findings=findings, root=root, folder=folder)


def hide_found_secrets(folder: Path) -> None:
    """The last run may have quoted a secret that an audit has only now found."""
    mask, path = Masker().message, folder / "report.json"
    hidden = []

    def hide(table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(said := table.get("message"), str) and mask(said) != said:
            hidden.append(table)
            table["message"] = mask(said)
        return table

    with suppress(OSError, ValueError):
        report = json.loads(path.read_bytes(), object_hook=hide)
        if hidden:
            aqe_write_report(report, folder)
            (folder / "results.sarif").unlink(missing_ok=True)


@hooks.hookimpl
def aqe_write_report(report: Mapping[str, Any], folder: Path) -> None:
    write_whole(folder / "report.json", json.dumps(report, separators=(",", ":")))
