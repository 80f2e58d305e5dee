"""Likeliest failure first: the chance of failing, over the time that it takes to find out."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from pytest_aqe.learning.model import OVERHEAD

# The chance and the seconds that are assumed of a new test.
_UNKNOWN_TEST = (0.2, 0.01)


class Slot(NamedTuple):
    """A test in the order that pytest and its plugins chose."""

    nodeid: str
    collected: int
    """Its place before any plugin moved it."""
    groups: tuple[str, ...]
    """What it stays together with: its file, then its class."""
    is_last: bool
    """It must not move ahead of the tests before it."""


def order(
    slots: Sequence[Slot],
    known: Mapping[str, Sequence[float]],
    entangled: set[str],
    cost_power: float = 1.0,
) -> list[int]:
    """The places of the slots, in the order to run them. Entangled tests keep their own order."""

    def urgency(places: list[int]) -> float:
        # A group is worth its best start, since the tests in it are put in order too.
        chance = seconds = best = 0.0
        for place in places:
            own_chance, own_seconds = known.get(slots[place].nodeid, _UNKNOWN_TEST)
            chance += own_chance * (1 - chance)
            seconds += own_seconds
            best = max(best, chance / (seconds + OVERHEAD) ** cost_power)
        return best

    def arrange(places: list[int], depth: int) -> list[int]:
        if depth > 1 or len(places) < 2:
            return places
        blocks = [
            arrange([*block], depth + 1)
            for _, block in groupby(places, lambda place: slots[place].groups[depth])
        ]
        tied = [block for block in blocks if any(slots[p].nodeid in entangled for p in block)]
        firsts, in_turn = {block[0] for block in tied}, iter(tied)
        ranked = sorted(blocks, key=urgency, reverse=True)
        return [p for block in ranked for p in (next(in_turn) if block[0] in firsts else block)]

    return [place for stretch in _stretches(slots) for place in arrange(stretch, 0)]


def _stretches(slots: Sequence[Slot]) -> Iterable[list[int]]:
    """Where pytest went back, it had a reason, such as a fixture's next parameter."""
    stretch: list[int] = []
    for place, slot in enumerate(slots):
        before = slots[place - 1]
        if stretch and (slot.collected < before.collected or slot.is_last != before.is_last):
            yield stretch
            stretch = []
        stretch.append(place)
    yield stretch
