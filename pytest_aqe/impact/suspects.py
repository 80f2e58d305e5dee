"""Tells when a failure may come from our skipping or reordering rather than from the change."""

from bisect import bisect_left
from collections.abc import Container
from functools import cached_property
from itertools import accumulate

from pytest_aqe.evidence import ALL_EARLIER, FAILING, RECHECKS, SERVICE, Effect, Input
from pytest_aqe.impact.layout import Position
from pytest_aqe.impact.plan import Plan

# Up to here, running all that comes before a failure costs little more than starting pytest.
_FEW_TESTS, _FEW_SECONDS = 30, 1.0


class Suspects:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _in_order(self) -> tuple[list[Position], list[float]]:
        """The positions of the tests that pytest would run, and the seconds spent before each."""
        plan = self._plan
        tests = sorted(
            (plan.layout.position(nodeid), past.seconds)
            for nodeid, past in plan.history.items()
            if plan.is_wanted(nodeid)
        )
        return [each for each, _ in tests], [0.0, *accumulate(each for _, each in tests)]

    @cached_property
    def _fillers(self) -> list[tuple[str, str, list[Input]]]:
        sharers = self._plan.ledger.sharers(with_fills=True).values()
        return [
            (at, cell, w.readers)
            for at, writes in sharers
            for cell, w in writes.items()
            if w.effect == Effect.FILL
        ]

    def confirm_with(
        self, nodeid: str, inputs: set[Input], moved: list[tuple[str, bool]], ran: Container[str]
    ) -> list[str] | None:
        """The tests to run it again with, in pytest's order, or None if the failure stands.

        `moved` has the state that it reads and that tests have changed ahead of their turn, and
        whether they only added to it, as they would to a cache.
        """
        plan = self._plan
        position = plan.layout.position(nodeid)
        past = plan.history.get(nodeid)
        positions, seconds = self._in_order
        count = bisect_left(positions, position)
        if count <= _FEW_TESTS and seconds[count] <= _FEW_SECONDS:
            return [ALL_EARLIER]
        if not (past and past.outcome in FAILING):
            cause = plan.owed.get(nodeid)
            is_unexplained = past is not None and (
                cause is None or cause.kind in ("needed", *RECHECKS)
            )
            if is_unexplained or SERVICE in inputs:
                return [ALL_EARLIER]
        writers = list(plan.sharing.writers_seen_by(nodeid, inputs))
        others = {each.at for each in writers}
        if any(each.at and each.effect == Effect.SET for each in writers):
            # In a full run, it may find in a cache what was worked out before that state was set.
            others.update(at for at, _, readers in self._fillers if not inputs.isdisjoint(readers))
        skipped = {
            each
            for each in others
            if each and each not in ran and plan.is_wanted(each)
            if plan.layout.position(each) < position
        }
        imports = {
            writer.name
            for writer in plan.sharing.prerequisites(nodeid, inputs - plan.inputs_of(nodeid))
            if not writer.at
        }
        caches = {cell for _, cell, _ in self._fillers} if moved else set()
        is_disturbed = any(not (is_added and cell in caches) for cell, is_added in moved)
        return sorted(skipped | imports) if skipped or imports or is_disturbed else None
