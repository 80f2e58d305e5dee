"""Adds a finished run to the history."""

from collections.abc import Mapping
from typing import Any

from pytest_aqe.evidence import History
from pytest_aqe.store import baselines, runs
from pytest_aqe.store.ledger import Ledger
from pytest_aqe.store.prune import prune

_DAY = 86_400


def keep_run(
    ledger: Ledger,
    report: Mapping[str, Any],
    rows: list[runs.Row],
    history: Mapping[str, History],
    now: float,
    retention_days: int,
) -> None:
    """Call it inside a write transaction."""
    run, scope = report["run"], report["scope"]
    failed = [
        (test["id"], first["path"], first["signature"])
        for test in report["tests"]
        if (first := test.get("failure") or test.get("failures", [None])[0])
        if test["reason"]["kind"] != "failed"
    ]
    summary = run | {
        "commit": report["tree"]["commit"],
        "suite_seconds": round(sum(each["seconds"] for each in report["tests"]), 3),
        **{key: report["coverage"].get(key) for key in ("lines", "covered_lines")},
    }
    number = runs.add(ledger.db, ledger.environment, now, summary, rows, failed)
    is_short = (
        run["owed"] or run["deferred"] or report["collection_errors"] or "incomplete" in scope
    )
    if report["tree"]["is_clean"] and not (is_short or scope["is_narrowed"]):
        _keep_baseline(ledger, report, summary, history, now)
    runs.expire(ledger.db, now - retention_days * _DAY)
    ledger.cache.save()
    prune(ledger, number)


def _keep_baseline(
    ledger: Ledger,
    report: Mapping[str, Any],
    summary: dict[str, Any],
    history: Mapping[str, History],
    now: float,
) -> None:
    known = baselines.summary_of(ledger, summary["commit"], baselines.PYTEST)
    # A run of one folder must not replace a run of the suite.
    if known and (summary["tests"], summary["ran"]) <= (known["tests"], 0):
        return
    tests = {}
    for each in report["tests"]:
        past = history.get(each["id"], History())
        tests[each["id"]] = each["outcome"], round(past.call, 3), round(past.spread, 3), past.flakes
    baselines.save(ledger, summary["commit"], baselines.PYTEST, now, summary, {"outcomes": tests})
