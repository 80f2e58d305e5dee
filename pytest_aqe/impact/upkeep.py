"""Brings up to date what is stored of the state that each test and fixture leaves."""

from collections import defaultdict
from functools import cached_property

from pytest_aqe.evidence import Effect, Kind, Sharer, Writes
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.sharing import SOMEONE

Place = tuple[str, str]


def facts_of(writes: Writes) -> dict[Place, str]:
    return {
        (cell, place): value for cell, each in writes.items() for place, value in each.facts.items()
    }


class Upkeep:
    def __init__(
        self, commit: Commit, before: dict[str, Sharer], passed: set[str], gone: list[str]
    ) -> None:
        self._commit, self._before, self._passed = commit, before, passed
        self.moved: list[tuple[str, str]] = []
        """Each fixture that has another first user, and the earlier of the old and the new."""
        self.sharers = self._updated(gone)
        """Those whose writes differ from the stored ones."""

    def _updated(self, gone: list[str]) -> dict[str, Sharer]:
        lost = set(gone)
        updated = {name: Sharer("", {}) for name, each in self._before.items() if each.at in lost}
        for recording in self._commit.recordings:
            actual: dict[Place, str] = {}
            for name, (at, writes) in recording.sharers.items():
                actual.update(facts_of(writes))
                before = self._before.get(name)
                if before and at not in self._passed:
                    writes = before.writes | writes  # its old evidence stays, so these do too
                elif before:
                    writes = self._resets(before.writes, actual) | writes
                if writes or before:
                    updated[name] = Sharer(at, writes)
        for name, (at, writes) in self._before.items():
            if at and at != name and at not in lost and not name.startswith(SOMEONE):
                if name in updated or at in self._passed:
                    first = self._first_user(name, at)
                    writes = updated[name].writes if name in updated else writes
                    updated[name] = Sharer(first, writes if first else {})
                    if first != at:
                        self.moved.append(
                            (name, min(at, first or at, key=self._commit.layout.position))
                        )
        return updated

    def _first_user(self, fixture: str, former: str) -> str:
        """The test for which a full run sets it up. In a part of the suite, that may be another."""
        number = self._commit.ledger.inputs.get((Kind.STATE, fixture), 0)
        users = [*self._fixture_users.get(number, ())]
        if former not in self._passed or former in users:
            users.append(former)
        else:
            users += self._commit.users.get(number, ())
        return min(users, key=self._commit.layout.position, default="")

    @cached_property
    def _fixture_users(self) -> dict[int, list[str]]:
        """Among the tests that ran."""
        inputs, users = self._commit.ledger.inputs, defaultdict(list)
        fixtures = {inputs.get((Kind.STATE, name), 0) for name in self._before}
        for recording in self._commit.recordings:
            for nodeid, test in recording.tests.items():
                for number in fixtures.intersection(test.inputs):
                    users[number].append(nodeid)
        return users

    def _resets(self, former: Writes, actual: dict[Place, str]) -> Writes:
        """A test that puts busy state back is not seen to when it finds the state in order."""
        return {
            cell: write
            for cell, write in former.items()
            if write.effect == Effect.SET and cell in self._commit.plan.sharing.busy
            if facts_of({cell: write}).items() <= actual.items()
        }
