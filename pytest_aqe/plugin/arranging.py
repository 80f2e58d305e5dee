"""Puts pytest's items into the order that the orders ask for."""

import pytest

from pytest_aqe.plugin import items as reading
from pytest_aqe.plugin.context import TEST_ID
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.schedule.order import Slot, order

COLLECTED = pytest.StashKey[int]()
"""An item's place before any plugin moved it."""
IS_CHOSEN = pytest.StashKey[bool]()


def arranged(items: list[pytest.Item], orders: Orders, with_django: bool) -> list[pytest.Item]:
    slots = {item: _slot(item, with_django) for item in items}
    entangled = set(orders.entangled)
    unknown = {each.nodeid for each in slots.values()} - orders.estimates.keys()
    # Nothing is known of what a new test shares.
    entangled.update(unknown if entangled else ())
    if orders.chosen is not None:
        chosen = unknown.union(orders.chosen)
        for item, slot in slots.items():
            item.stash[IS_CHOSEN] = slot.nodeid in chosen

    def in_order(part: list[pytest.Item]) -> list[pytest.Item]:
        places = order(
            [slots[each] for each in part], orders.estimates, entangled, orders.cost_power
        )
        return [part[place] for place in places]

    turns = {nodeid: turn for turn, nodeid in enumerate(orders.lead)}
    lead = [each for each in items if slots[each].nodeid in turns and not slots[each].is_last]
    rest = [each for each in items if each not in lead]
    ahead = {each for each in rest if each.stash.get(IS_CHOSEN, False) and not slots[each].is_last}
    return [
        *sorted(lead, key=lambda each: turns[slots[each].nodeid]),
        *in_order([each for each in rest if each in ahead]),
        *in_order([each for each in rest if each not in ahead]),
    ]


def _slot(item: pytest.Item, with_django: bool) -> Slot:
    nodeid = item.stash[TEST_ID]
    path, *names = nodeid.partition("[")[0].split("::")
    group = names[0] if len(names) > 1 else nodeid
    is_last = with_django and reading.flushes_database(item)
    return Slot(nodeid, item.stash.get(COLLECTED, -1), (path, group), is_last)
