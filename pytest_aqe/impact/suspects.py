"""Tells when a failure may come from our skipping or reordering rather than from the change."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from pytest_aqe.evidence import (
    ALL_EARLIER,
    FAILING,
    MANY,
    RECHECKS,
    SERVICE,
    UNKNOWN,
    Effect,
    Input,
)
from pytest_aqe.impact.layout import Position
from pytest_aqe.impact.plan import Plan
from pytest_aqe.impact.sharing import IMPORT, Writer

# Up to here, running all that comes before a failure costs little more than starting pytest.
_FEW_TESTS, _FEW_SECONDS = 30, 1.0


class Circumstances(NamedTuple):
    """Of a failure, as the process that ran the test saw them."""

    inputs: list[Input]
    """What it had read by then."""
    moved: list[tuple[str, bool]]
    """The state among that which tests changed ahead of their turn, and whether they only added to
    it, as they would to a cache."""
    left: dict[str, dict[str, str]]
    """The values that this process's tests have left in that state."""
    raised_through: list[str]
    """The names in the functions that the error passed through."""
    imported: list[str]
    """The modules that have changed shared state as they were loaded."""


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

    def _other_fillers(self, inputs: set[Input], seen: Circumstances) -> Iterator[str]:
        """Those who put into a cache what this process has not, though it has tried to."""
        for at, cell, write in self._plan.fills:
            if not inputs.isdisjoint(write.readers):
                here = seen.left.get(cell, {})
                if (
                    any(name in seen.raised_through for _, name in write.readers)
                    or any(
                        place in here and (value == UNKNOWN or value != here[place])
                        for place, value in write.facts.items()
                    )
                    or (here and MANY in (*here, *write.facts))
                ):
                    yield at

    def _in_full_run_state(self, setters: list[Writer], seen: Circumstances) -> set[str]:
        """The state that holds just what these would have left in it, though not all have run."""
        plan, expected = self._plan, defaultdict[str, dict[str, str]](dict)
        for each in sorted(setters, key=lambda each: plan.layout.position(each.at)):
            expected[each.cell] |= plan.sharing.sharers[each.name].writes[each.cell].facts
        return {
            cell
            for cell, facts in expected.items()
            if facts == seen.left.get(cell) and not (UNKNOWN in facts.values() or MANY in facts)
        }

    def confirm_with(
        self, nodeid: str, seen: Circumstances, ran: Container[str]
    ) -> list[str] | None:
        """The tests to run it again with, in pytest's order, or None if the failure stands."""
        plan, moved, inputs = self._plan, seen.moved, {(kind, key) for kind, key in seen.inputs}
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
        writers = plan.sharing.writers_seen_by(nodeid, inputs)
        earlier = [each for each in writers if each.at and plan.layout.position(each.at) < position]
        setters = [each for each in earlier if each.effect == Effect.SET]
        in_order = self._in_full_run_state(setters, seen)
        others = {
            each.at for each in earlier if each.effect != Effect.SET or each.cell not in in_order
        }
        if setters:
            # In a full run, it may find in a cache what was worked out before that state was set.
            others.update(self._other_fillers(inputs, seen))
        skipped = {
            each
            for each in others
            if each and each not in ran and plan.is_wanted(each)
            if plan.layout.position(each) < position
        }
        imports = {
            writer.name
            for writer in plan.sharing.prerequisites(nodeid, inputs - plan.inputs_of(nodeid))
            if not writer.at and writer.name.removeprefix(IMPORT) not in seen.imported
        }
        caches = {cell for _, cell, _ in plan.fills} if moved else set()
        is_disturbed = any(not (is_added and cell in caches) for cell, is_added in moved)
        return sorted(skipped | imports) if skipped or imports or is_disturbed else None
