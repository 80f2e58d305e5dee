"""Failed tests as findings."""

from collections.abc import Mapping
from typing import Any

from pytest_aqe.evidence import path_of
from pytest_aqe.findings import Finding, Level, Rule
from pytest_aqe.hooks import hookimpl
from pytest_aqe.phrases import count
from pytest_aqe.reports.terminal import remarks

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
    "flaky": Rule(
        "flaky-test",
        "A test failed, and then passed on the same code",
        "`aqe investigate` with the test's id looks for the cause.",
    ),
    "quarantined": Rule("quarantined-failure", "A test in quarantine failed", _RERUN),
}


@hookimpl
def aqe_findings(report: Mapping[str, Any]) -> list[Finding]:
    found = [
        _finding("collection", "error", e["id"], e["failure"]) for e in report["collection_errors"]
    ]
    related = {
        nodeid: own
        for each in report["causes"]
        for own in [_related(each)]
        for nodeid in each["tests"]
    }
    for test in report["tests"]:
        if test.get("quarantined"):
            found.append(_finding("quarantined", "note", test["id"], test["failure"]))
        elif "failure" in test:
            kind = "unexplained" if test.get("doubt") == "unexplained" else test["outcome"]
            finding = _finding(kind, "error", test["id"], test["failure"])
            found.append(finding._replace(related=related.get(test["id"], ())))
        elif test.get("outcome") == "flaky":
            earlier = {
                "message": "it failed in the last run",
                "path": path_of(test["id"]),
                "line": 1,
            }
            found.append(
                _finding("flaky", "warning", test["id"], test.get("failures", [earlier])[0])
            )
    return found


def _related(cause: Mapping[str, Any]) -> tuple[tuple[str, int, str], ...]:
    said = "; ".join((f"A suspect for {count(len(cause['tests']), 'failure')}", *remarks(cause)))
    return tuple(
        (each["path"], each["line"], said) for each in cause["suspects"] if each["changed"]
    )


def _finding(kind: str, level: Level, nodeid: str, failure: Mapping[str, Any]) -> Finding:
    text = f"{nodeid}: {failure['message']}"
    return Finding(_RULES[kind], level, text, failure["path"], failure["line"], nodeid)
