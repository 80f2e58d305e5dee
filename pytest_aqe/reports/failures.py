"""Failed tests as findings."""

from collections.abc import Mapping
from typing import Any

from pytest_aqe.findings import Finding, Rule
from pytest_aqe.hooks import hookimpl

_RERUN = "Run pytest with the test's id to see the whole traceback."
_RULES = {
    "failed": Rule("test-failed", "A test failed", _RERUN),
    "error": Rule("test-error", "A test's set-up or teardown failed", _RERUN),
    "collection": Rule(
        "collection-error",
        "A test file could not be collected",
        "Run pytest on the file to see why.",
    ),
    "unexplained": Rule(
        "unexplained-failure",
        "A test failed although nothing that it was seen to use had changed",
        "It is flaky, or it has an input that selection cannot see. The next run tells which.",
    ),
}


@hookimpl
def aqe_findings(report: Mapping[str, Any]) -> list[Finding]:
    failed = [(_RULES["collection"], each) for each in report["collection_errors"]]
    for test in report["tests"]:
        if "failure" in test:
            failed.append((_RULES.get(test.get("doubt")) or _RULES[test["outcome"]], test))
    return [_finding(rule, each["id"], **each["failure"]) for rule, each in failed]


def _finding(rule: Rule, nodeid: str, message: str, path: str, line: int) -> Finding:
    return Finding(rule, "error", f"{nodeid}: {message}", path, line, nodeid)
