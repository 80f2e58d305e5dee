"""Adds a finished run to the history."""

from typing import Any

from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context
from pytest_aqe.store import baselines, database, runs
from pytest_aqe.store.prune import prune

_DAY = 86_400


def keep_run(context: Context, account: Account, report: dict[str, Any], is_suite: bool) -> None:
    ledger, now = account.plan.ledger, context.places.started / 1e9
    ran = [(n, each.outcome, each.seconds) for n, each in account.results.results.items()]
    failed = [(t["id"], t["failure"]["path"]) for t in report["tests"] if "failure" in t]
    summary = report["run"] | {
        "commit": report["tree"]["commit"],
        "suite_seconds": round(sum(each["seconds"] for each in report["tests"]), 3),
        **{key: report["coverage"].get(key) for key in ("lines", "covered_lines")},
    }
    is_whole = account.is_collected and not (report["run"]["owed"] or report["collection_errors"])
    with database.transaction(ledger.db):
        number = runs.add(ledger.db, ledger.environment, now, summary, ran, failed)
        if is_suite and is_whole and report["tree"]["is_clean"]:
            _keep_baseline(account, report, summary, now)
        runs.expire(ledger.db, now - context.settings.retention_days * _DAY)
        ledger.cache.save()
        prune(ledger, number)


def _keep_baseline(
    account: Account, report: dict[str, Any], summary: dict[str, Any], now: float
) -> None:
    ledger, commit = account.plan.ledger, summary["commit"]
    known = baselines.summary_of(ledger, commit, baselines.PYTEST)
    # A run of one folder must not replace a run of the suite.
    if known and (summary["tests"], summary["ran"]) <= (known["tests"], 0):
        return
    tests = {}
    for each in report["tests"]:
        past = account.history.get(each["id"]) or account.plan.history.get(each["id"])
        timing = (round(past.call, 3), round(past.spread, 3)) if past else (0, 0)
        tests[each["id"]] = each["outcome"], *timing
    baselines.save(ledger, commit, baselines.PYTEST, now, summary, {"outcomes": tests})
