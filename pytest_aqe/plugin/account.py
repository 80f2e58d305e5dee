"""What became of every test that the command asks for, and why. It is written as report.json."""

import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_aqe import __version__
from pytest_aqe.evidence import Cause, History
from pytest_aqe.impact.plan import NEW, Plan, reads_changed_state
from pytest_aqe.learning.model import SKIPPABLE, Signs
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.results import Result, Results
from pytest_aqe.plugin.selection import Selected
from pytest_aqe.quarantine import PASSES_TO_RELEASE
from pytest_aqe.reports.writing import REPORT_VERSION, tally
from pytest_aqe.settings import TIERS
from pytest_aqe.store.runs import Row
from pytest_aqe.texts import with_texts

_MOST_FAILURES = 20
_NAMED = Cause("named", "it was named on the command line")
_EVERYTHING = Cause("everything", "every test was run")
_ATTACHED = Cause("edit", "its fixtures or marks changed")


class Account:
    def __init__(
        self, context: Context, plan: Plan, selected: Selected, results: Results, selects: bool
    ) -> None:
        self._context, self.plan, self.results = context, plan, results
        self._selected, self._selects = selected, selects
        uncollected = [
            nodeid for path in selected.skipped_paths for nodeid in plan.collecting.skipped[path]
        ]
        # Where the run ended before the second lot was collected, or another shard has the tests.
        late = [n for path in selected.postponed for n in plan.selected[path]]
        if late or plan.request.share:
            uncollected = [nodeid for nodeid in (*uncollected, *late) if nodeid in plan.fresh]
        to_run = [*selected.to_run, *(nodeid for nodeid in late if nodeid in plan.wanted)]
        self.fresh = {*uncollected, *selected.fresh}
        """The tests that had evidence for the present code when the run began."""
        self.skippable = self.fresh | plan.rechecked
        self.suite = dict.fromkeys((*to_run, *results.results, *selected.fresh, *uncollected))
        self._to_run = set(to_run)
        self.stopped = ""
        """Why tests were deferred."""
        self.is_partial, self.is_collected = selected.is_partial, selected.is_finished
        self.skipped_paths = selected.skipped_paths
        self.doubts: dict[str, str] = {}
        self.history: dict[str, History] = {}
        """Of the tests for which this run has changed it."""
        self.flaky: dict[str, str] = {}
        """Tests that passed on what they had failed on, each with that failure's signature."""
        self.gone: set[str] = set()
        self.dead_workers = 0
        self.pending: dict[str, list[str]] = {}
        self.confirmed: set[str] = set()
        """The tests that were run again in pytest's own order, after they failed in ours."""
        self.extra_seconds = 0.0

    def cause(self, nodeid: str) -> Cause | None:
        """None for a test that was left out because it is fresh."""
        plan = self.plan
        if nodeid in plan.owed:
            return plan.owed[nodeid]
        if nodeid in self.pending:
            return reads_changed_state(self.pending[nodeid])
        if nodeid not in self._to_run and nodeid not in self.results.results:
            return None
        if nodeid in self.fresh:
            return _NAMED if self._selects and nodeid in self._to_run else _EVERYTHING
        if nodeid not in plan.history:
            return NEW
        gave_up = self._selected.gave_up
        return Cause("everything", "every test was run, as {}", gave_up) if gave_up else _ATTACHED

    def _entry(self, nodeid: str) -> dict[str, Any]:
        cause, result = self.cause(nodeid), self.results.results.get(nodeid)
        past = self.history.get(nodeid) or self.plan.history.get(nodeid)
        seconds = round(result.seconds if result else past.seconds if past else 0.0, 4)
        entry: dict[str, Any] = {"id": nodeid, "status": "fresh", "seconds": seconds}
        if past and past.flakes:
            entry["flakes"] = past.flakes
        if cause is None:
            assert past
            entry["outcome"] = past.outcome
            return entry
        entry["status"] = "ran" if result else "deferred" if self.stopped else "owed"
        entry["reason"] = {"kind": cause.kind, "text": str(cause)}
        if cause.line:
            entry["reason"] |= {"path": cause.path, "line": cause.line}
        if self.doubts.get(nodeid, "flaky") != "flaky":
            entry["doubt"] = self.doubts[nodeid]
        return entry | self._result(nodeid, result) if result else entry

    def _result(self, nodeid: str, result: Result) -> dict[str, Any]:
        is_flaky = result.outcome == "passed" and (nodeid in self.flaky or result.attempts)
        found: dict[str, Any] = {"outcome": "flaky" if is_flaky else result.outcome}
        found["call_seconds"] = round(result.call, 4)
        if result.worker:
            found["worker"] = result.worker
        if result.findings:  # a retry gives the same ones again
            checks = map(json.loads, dict.fromkeys(result.findings))
            found["findings"] = with_texts(list(checks), self._context.mask)
        if result.attempts or len(result.failures) > 1:
            found["failures"] = [
                e._asdict() for e in (*result.attempts, *result.failures[:_MOST_FAILURES])
            ]
        if result.failures:
            found["failure"] = (*result.attempts, *result.failures)[0]._asdict()
            found["signatures"] = sorted({each.signature for each in result.failures})
            if self._context.quarantine.excuses(nodeid, found["signatures"]):
                found["quarantined"] = True
            if nodeid in self.plan.holding:
                found["is_suspect"] = True
        elif nodeid in self.confirmed:
            found["needs_order"] = True
        return found

    def _entries(self) -> list[dict[str, Any]]:
        entries, share = (
            map(self._entry, {**self.suite, **self.results.results}),
            self.plan.request.share,
        )
        if share is None:
            return list(entries)
        # Another shard answers for the tests that this one borrowed, unless they failed here.
        return [
            each if share.owns(each["id"]) else each | {"borrowed": True}
            for each in entries
            if "failure" in each or share.owns(each["id"])
        ]

    def rows(self, signs: Mapping[str, Signs]) -> list[Row]:
        """For the history of runs."""
        share = self.plan.request.share
        return [
            (
                n,
                each.outcome,
                round(each.seconds, 4),
                signs.get(n, SKIPPABLE if n in self.fresh else None),
            )
            for n, each in self.results.results.items()
            if share is None or share.owns(n)
        ]

    def _on_quarantine(self, tests: list[dict[str, Any]]) -> Iterator[str]:
        quarantine = self._context.quarantine
        for each in tests if quarantine.ids else ():
            if (nodeid := each["id"]) in quarantine.ids and nodeid in self.history:
                if why := "failure" in each and quarantine.objection(nodeid, each["signatures"]):
                    yield f"{nodeid} counts as failed, as {why}"
                elif (calm := self.history[nodeid].since_failure) >= PASSES_TO_RELEASE:
                    yield f"{nodeid} has passed {calm} times: `aqe quarantine release` it"

    def report(self, exit_code: int, seconds: float, **sections: Any) -> dict[str, Any]:
        context, tests = self._context, self._entries()
        saved = sum(each["seconds"] for each in tests if each["status"] == "fresh")
        run: dict[str, Any] = {
            "started": time.strftime(
                "%Y-%m-%dT%H:%M:%SZ", time.gmtime(context.places.started_seconds)
            ),
            "seconds": round(seconds, 3),
            "mode": "select" if self._selects else "all",
            "exit_code": exit_code,
            **tally(tests),
            "seconds_saved": round(max(saved - self.extra_seconds, 0.0), 3),
            "dead_workers": self.dead_workers,
        }
        if run["deferred"]:
            run["stopped"] = self.stopped
        if self._selects and self.plan.request.effort != TIERS[0]:
            run["effort"] = self.plan.effort._asdict()
        if not self._selects and self.plan.latest is not None and not context.cannot_record:
            skippable = [each for each in tests if each["id"] in self.skippable]
            run["would_skip"] = len(skippable)
            run["would_save"] = round(sum(each["seconds"] for each in skippable), 3)
        context.notices += self._on_quarantine(tests)
        return {
            "version": REPORT_VERSION,
            "aqe": __version__,
            "environment": context.environment_name,
            "run": run,
            "notices": list(dict.fromkeys(context.notices)),
            **sections,
            "collection_errors": [
                {"id": nodeid, "failure": failure._asdict()}
                for nodeid, failure in self.results.collection_errors.items()
            ],
            "tests": tests,
        }
