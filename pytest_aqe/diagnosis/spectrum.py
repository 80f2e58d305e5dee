"""Ranks suspect lines by which tests ran them, whether they changed, and where errors arose."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from math import sqrt
from typing import NamedTuple

from pytest_aqe import bits
from pytest_aqe.evidence import Kind, Slice
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.plan import Plan

Place = tuple[str, int]
# What a line's score is multiplied by, if it has not changed and if errors arose in its function.
_UNCHANGED, _IN_TRACEBACK = 0.1, 1.5
_MOST_FAILURES = 300


class Suspect(NamedTuple):
    path: str
    line: int
    function: str
    score: float
    changed: bool


class Spectrum:
    def __init__(self, plan: Plan, commit: Commit, failed: Mapping[str, Collection[int]]) -> None:
        """`failed` has the inputs of each failing test."""
        self._plan, self._commit, self._failed = plan, commit, failed
        wanted, self._slices = set[int]().union(*failed.values()), dict[int, tuple[str, Slice]]()
        for (path, digest), ids in commit.ledger.versions.slice_ids().items():
            if commit.sources.get(path) == digest and not wanted.isdisjoint(ids):
                slices = commit.ledger.versions.get(path, digest).slices.items()
                self._slices |= {n: (path, each) for n, each in slices if each.kind != Kind.BODY}

    @cached_property
    def changed(self) -> dict[Place, int]:
        """The statements in functions that differ from when the tests passed, with their lines."""
        plan, found = self._plan, {}
        snapshots = {plan.evidence[n][0].snapshot for n in self._failed if n in plan.evidence}
        for changes in filter(None, map(plan.changes.get, snapshots or [plan.latest or 0])):
            for path, diff in changes.diffs.items():
                starts = {each.first: each for each in reversed(diff.new.units)}
                for edit in diff.edits:
                    # For a statement that is gone, the one in its place.
                    unit = diff.new.units[edit.new] if edit.new >= 0 else starts.get(edit.line)
                    if unit and unit.function >= 0:
                        found[path, unit.first] = unit.lines
        return found

    def _lines(self, inputs: Iterable[int]) -> dict[str, int]:
        found: dict[str, int] = defaultdict(int)
        for number in self._slices.keys() & inputs:
            path, each = self._slices[number]
            found[path] |= each.lines
        return found

    def edits_of(self, nodeid: str) -> set[Place]:
        """The changed statements that a failing test ran, or depends on through an import."""
        lines, cause = self._lines(self._failed[nodeid]), self._plan.why_not_holding.get(nodeid)
        found = {place for place, own in self.changed.items() if lines.get(place[0], 0) & own}
        return found | (
            {(cause.path, cause.line)} if cause and cause.kind == "import" and cause.line else set()
        )

    @cached_property
    def _passes(self) -> dict[str, Counter[int]]:
        """For each file, how many passing tests ran each set of its lines."""
        users = Counter[int]()
        for inputs in self._commit.tests.values():
            users.update(self._slices.keys() & inputs)
        found: dict[str, Counter[int]] = defaultdict(Counter)
        for number, count in users.items():
            found[self._slices[number][0]][self._slices[number][1].lines] += count
        return found

    def _passing(self, place: Place) -> int:
        lines = self.changed.get(place, 1 << place[1])
        return sum(count for own, count in self._passes[place[0]].items() if own & lines)

    def ochiai(
        self, tests: list[str], places: Collection[Place] | None = None
    ) -> dict[Place, float]:
        """Of those places, or of every line that the failing tests ran."""
        tests, failing = tests[:_MOST_FAILURES], Counter[Place]()
        if places is None:
            sets = Counter(
                each for nodeid in tests for each in self._lines(self._failed[nodeid]).items()
            )
            for (path, lines), count in sets.items():
                failing.update(dict.fromkeys(((path, line) for line in bits.unpack(lines)), count))
        else:
            failing.update(
                place for nodeid in tests for place in self.edits_of(nodeid) if place in places
            )
        return {
            place: count / sqrt(len(tests) * (count + self._passing(place)))
            for place, count in failing.items()
        }

    def function_at(self, place: Place) -> str:
        outline = self._commit.world.outline(place[0])
        found = outline.function_at(place[1]) if outline else None
        return found.name if found else ""

    def suspects(self, tests: list[str], ends: Collection[Place], most: int) -> list[Suspect]:
        """`ends` has the places where their tracebacks end."""
        edits = set[Place]().union(*map(self.edits_of, tests[:_MOST_FAILURES]))
        scores = self.ochiai(tests, edits)
        if len(scores) < most:
            files = {*self._commit.layout.files, *self._commit.snapshot.plugins}
            rest = {p: _UNCHANGED * s for p, s in self.ochiai(tests).items() if p[0] not in files}
            scores = rest | scores
        raised_in = {(path, self.function_at((path, line))) for path, line in ends}
        found = []
        for place in sorted(scores, key=scores.__getitem__, reverse=True)[:200]:
            function = self.function_at(place)
            weight = _IN_TRACEBACK ** (((place[0], function) in raised_in) + (place in ends))
            found.append(
                Suspect(*place, function, round(scores[place] * weight, 4), place in edits)
            )
        return sorted(found, key=lambda each: (not each.changed, -each.score, each[:2]))[:most]
