"""Likeliest failure first: the chance of failing, over the time that it takes to find out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from pytest_aqe.evidence import Cause, History

# How often a test that is owed for each kind of reason is expected to fail. Only ratios matter.
_CHANCE = {"failed": 0.9, "unfinished": 0.3, "new": 0.2, "edit": 0.2, "input": 0.1, "shared": 0.1}
_OTHERWISE = 0.03
_PYTEST_OVERHEAD = 0.0005
UNKNOWN_TEST = (_CHANCE["new"], 0.01)


class Slot(NamedTuple):
    """A test in the order that pytest and its plugins chose."""

    nodeid: str
    collected: int
    """Its place before any plugin moved it."""
    groups: tuple[str, ...]
    """What it stays together with: its file, then its class."""
    is_last: bool
    """It must not move ahead of the tests before it."""


def estimates(
    owed: Mapping[str, Cause], history: Mapping[str, History]
) -> dict[str, tuple[float, float]]:
    """The chance of failing and the seconds of each owed test."""
    # The fewer tests run an edit, the likelier each is to be about it.
    sharing = Counter(owed.values())
    found = {}
    for nodeid, cause in owed.items():
        chance = _CHANCE.get(cause.kind, _OTHERWISE)
        if cause.kind == "edit":
            chance += 0.5 / sharing[cause]
        if cause.path and _stem(cause.path) in nodeid:
            chance *= 2
        past = history[nodeid]
        found[nodeid] = 1 - (1 - min(chance, 0.95)) * (1 - past.failure_rate), past.seconds
    return found


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0].lstrip("_")


def order(
    slots: Sequence[Slot], known: Mapping[str, Sequence[float]], entangled: set[str]
) -> list[int]:
    """The places of the slots, in the order to run them. Entangled tests keep their own order."""

    def urgency(places: list[int]) -> float:
        # A group is worth its best start, since the tests in it are put in order too.
        chance = seconds = best = 0.0
        for place in places:
            own_chance, own_seconds = known.get(slots[place].nodeid, UNKNOWN_TEST)
            chance += own_chance * (1 - chance)
            seconds += own_seconds + _PYTEST_OVERHEAD
            best = max(best, chance / seconds)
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
