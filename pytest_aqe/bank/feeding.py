"""What a run adds to the bank, and what the bank says of the run's failures."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_aqe import bits
from pytest_aqe.bank import patterns, words
from pytest_aqe.bank.patterns import Pattern
from pytest_aqe.source.outline import Outline

# A failure with no exact match takes one from its place that is this alike, among the latest few.
_ALIKE, _LOOKED_AT = 0.75, 2000
_CALM_RUNS = 10


def gap_text(path: str, outline: Outline | None, lines: int) -> str:
    """The names that some statements use, which stand for what they do."""
    units = [each for each in (outline.units if outline else ()) if each.lines & lines]
    function = outline.function_at(bits.unpack(lines)[0]) if outline and lines else None
    names = {
        token.lstrip(".*!") for unit in units for token in unit.tokens if token[0] not in "'?~"
    }
    return " ".join((function.name if function else path, *sorted(names)[:40]))


class Bank:
    def __init__(self, db: sqlite3.Connection, now: float) -> None:
        self._db, self._now = db, now
        self._met: dict[str, dict[str, Any] | None] = {}
        """What was said of each pattern in this run, where several causes may match it."""

    def _save(self, pattern: Pattern) -> None:
        patterns.save(self._db, pattern._replace(updated=self._now))

    def knows(self, signature: str) -> bool:
        return patterns.get(self._db, patterns.name("failure", signature)) is not None

    def match(self, signature: str) -> Pattern | None:
        if exact := patterns.get(self._db, patterns.name("failure", signature)):
            return exact
        # Some messages hold a value that looks like any other word.
        error, own = signature.partition(" ")[0], words.of(signature)
        place = signature.rpartition(" ")[2]
        where = "type = 'failure' AND substr(text, 1, ?) = ? ORDER BY row DESC LIMIT ?"
        scored = (
            (words.likeness(own, words.of(each.data["signature"])), each)
            for each in patterns.select(self._db, where, len(error), error, _LOOKED_AT)
            if each.data["signature"].endswith(place)
        )
        likeness, best = max(scored, key=lambda each: each[0], default=(0, None))
        return best if likeness >= _ALIKE else None

    def failed(self, cause: Mapping[str, Any], is_new: bool) -> dict[str, Any] | None:
        """Returns what is known of it, if it has been seen before and has come back."""
        signature, known = cause["signature"], self.match(cause["signature"])
        suspects = [f"{each['path']}::{each['function']}" for each in cause["suspects"][:1]]
        data = {"signature": signature, "test": cause["tests"][0], "suspects": suspects}
        if known is None:
            text = " ".join((signature, data["test"].partition("[")[0], *suspects))
            known, is_new = patterns.new("failure", signature, text, data), False
        if known.id not in self._met:
            self._save(known := known._replace(uses=known.uses + is_new))
            said = {"times": known.uses, "tier": known.tier} | _advice(known)
            self._met[known.id] = said if known.uses else None
        return self._met[known.id]

    def fixed(self, signature: str, fix: Mapping[str, Any]) -> None:
        """The advice has helped if the fix is where the last one was."""
        if known := self.match(signature):
            if earlier := known.data.get("fix"):
                known = known.tried(not {*earlier["symbols"]}.isdisjoint(fix["symbols"]))
            self._save(
                known._replace(data=known.data | {"fix": dict(fix), "diagnosis": "regression"})
            )

    def diagnosed(self, signature: str, nodeid: str, kind: str) -> None:
        blank = {"signature": signature, "test": nodeid, "suspects": []}
        known = self.match(signature) or patterns.new(
            "failure", signature, f"{signature} {nodeid}", blank
        )
        self._save(known._replace(data=known.data | {"diagnosis": kind}))

    def flaky_test_ran(
        self, nodeid: str, flaked: bool, calm_runs: int, edit: Mapping[str, Any] | None
    ) -> None:
        """An edit to a flaky test is on trial until it flakes again, or stays calm."""
        known = patterns.get(self._db, patterns.name("flaky-fix", nodeid))
        if known and "calm_from" in known.data:
            if flaked or calm_runs >= known.data["calm_from"] + _CALM_RUNS:
                data = {key: each for key, each in known.data.items() if key != "calm_from"}
                self._save(
                    known := known.tried(not flaked)._replace(data=data, uses=known.uses + 1)
                )
        if edit and not flaked:
            data = {"test": nodeid, "fix": dict(edit), "calm_from": calm_runs}
            blank = patterns.new("flaky-fix", nodeid, f"flaky {nodeid}", data)
            self._save((known or blank)._replace(data=data))

    def gap_closed(
        self, place: str, text: str, lines: int, tests: Sequence[str], commit: Mapping[str, Any]
    ) -> None:
        data = {"place": place, "lines": lines, "tests": list(tests[:5]), **commit}
        known = patterns.get(self._db, patterns.name("closed-gap", text))
        pattern = known or patterns.new("closed-gap", text, text, data)
        self._save(pattern.tried(True)._replace(data=data, uses=pattern.uses + 1))

    def prune(self) -> None:
        patterns.prune(self._db, self._now)


def _advice(pattern: Pattern) -> dict[str, Any]:
    return {key: pattern.data[key] for key in ("test", "diagnosis", "fix") if key in pattern.data}
