"""Tells the bank what a run has shown."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pytest_aqe import bits
from pytest_aqe.bank.feeding import Bank, gap_text
from pytest_aqe.coverage.covering import tests_running
from pytest_aqe.evidence import PASSING, path_of
from pytest_aqe.impact.changes import Changes
from pytest_aqe.plugin.account import Account

_MOST_FED, _MOST_SYMBOLS = 20, 10


def _symbols(changes: Changes, inputs: set[int]) -> Iterator[str]:
    """The changed functions that those inputs ran, and all changes outside functions."""
    for path, diff in changes.diffs.items():
        for edit in diff.edits:
            outline, index = (diff.new, edit.new) if edit.new >= 0 else (diff.old, edit.old)
            unit, function = outline.units[index], outline.function_at(outline.units[index].first)
            version = changes.ledger.versions.get(path, changes.snapshot.sources[path])
            if unit.function < 0 or not inputs.isdisjoint(version.hit_by(edit.reach)):
                name = function.name if function else ", ".join(unit.binds)
                yield f"{path}::{name}" if name else path
    yield from (
        f"{key}" for kind, key in sorted(changes.differences) if kind in ("file", "installed")
    )


class Feeding:
    """Use it inside a write transaction."""

    def __init__(self, report: dict[str, Any], account: Account) -> None:
        self._report, self._account, self._plan = report, account, account.plan
        self._bank = Bank(self._plan.ledger.db, self._plan.request.now)
        self._commit = {
            "commit": report["tree"]["commit"],
            "is_committed": report["tree"]["is_clean"],
        }

    def _change(self, snapshot: int, inputs: Any) -> dict[str, Any] | None:
        changes = self._plan.changes.get(snapshot)
        symbols = (
            list(dict.fromkeys(_symbols(changes, set(inputs))))[:_MOST_SYMBOLS] if changes else []
        )
        paths = sorted(set(map(path_of, symbols)))
        return self._commit | {"paths": paths, "symbols": symbols} if symbols else None

    def failures(self) -> None:
        plan, results = self._plan, self._account.results.results
        for cause in self._report["causes"][:_MOST_FED]:
            earlier = plan.failure_evidence.get(cause["tests"][0])
            if known := self._bank.failed(
                cause, not earlier or earlier.detail != cause["signature"]
            ):
                cause["seen_before"] = known
        mended = {
            each.detail: each
            for nodeid, each in plan.failure_evidence.items()
            if nodeid in results
            and results[nodeid].outcome in PASSING
            and nodeid not in plan.failing_alike
        }
        still = {each["signature"] for each in self._report["causes"]}
        known_ones = (each for s, each in mended.items() if s not in still and self._bank.knows(s))
        for each in islice(known_ones, _MOST_FED):
            if fix := self._change(each.snapshot, each.inputs):
                self._bank.fixed(each.detail, fix)
        if self._report["causes"]:
            self._bank.prune()

    def flakes(self) -> None:
        plan, account = self._plan, self._account
        for nodeid, past in account.history.items():
            if past.flakes and nodeid in account.results.results:
                has_flaked, cause = nodeid in account.flaky, plan.owed.get(nodeid)
                if has_flaked and (signature := account.flaky[nodeid]):
                    self._bank.diagnosed(signature, nodeid, "flaky")
                edit = None
                if cause and cause.path == path_of(nodeid) and nodeid in plan.evidence:
                    edit = self._change(*plan.evidence[nodeid][0][1:3])
                self._bank.flaky_test_ran(nodeid, has_flaked, past.since_failure, edit)

    def coverage(self, gained: dict[str, int]) -> None:
        """`gained` has the lines of unchanged files that tests now run for the first time."""
        asked = {}
        for path, lines in islice(gained.items(), _MOST_FED):
            outline = self._plan.world.outline(path)
            for function in outline.functions if outline else ():
                if own := lines & bits.span(
                    function.header + 1, max(function.last, function.header + 1)
                ):
                    asked[f"{path}::{function.name}", gap_text(path, outline, own)] = [path], own
        asked = dict(islice(asked.items(), _MOST_FED))
        for (place, text), tests in tests_running(self._plan.ledger, asked).items():
            if tests:
                self._bank.gap_closed(
                    place, text, asked[place, text][1].bit_count(), tests, self._commit
                )
