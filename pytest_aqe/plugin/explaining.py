"""Finds the causes of a run's failures."""

from typing import Any

from pytest_aqe.impact.commit import Commit
from pytest_aqe.plugin.account import Account
from pytest_aqe.store import runs


def causes(report: dict[str, Any], account: Account, commits: list[Commit]) -> list[dict[str, Any]]:
    failed = [each for each in report["tests"] if "failure" in each and not each.get("quarantined")]
    if not failed:
        return []
    from pytest_aqe.diagnosis import causes
    from pytest_aqe.diagnosis.spectrum import Spectrum

    ids = {each["id"] for each in failed}
    inputs = {
        n: t.inputs for c in commits for r in c.recordings for n, t in r.tests.items() if n in ids
    }
    spectrum = Spectrum(account.plan, commits[-1], inputs) if inputs else None
    return causes.find(failed, spectrum, inputs, runs.failures_by_run(account.plan.ledger.db))
