from itertools import groupby

from hypothesis import given, settings, strategies

from pytest_aqe.schedule.order import Slot, order

TESTS = strategies.lists(
    strategies.tuples(
        strategies.sampled_from("abc"),
        strategies.sampled_from("XY"),
        strategies.floats(0, 1),
        strategies.floats(0, 5),
        strategies.booleans(),
    ),
    max_size=20,
).map(sorted)


@settings(derandomize=True, database=None, deadline=None)
@given(TESTS)
def test_groups_stay_together_and_entangled_tests_keep_their_order(tests):
    slots = [Slot(str(n), n, each[:2], False) for n, each in enumerate(tests)]
    entangled = {str(n) for n, each in enumerate(tests) if each[4]}
    places = order(slots, {str(n): each[2:4] for n, each in enumerate(tests)}, entangled)

    assert sorted(places) == list(range(len(tests)))
    for depth in (1, 2):
        groups = [key for key, _ in groupby(places, lambda place, n=depth: tests[place][:n])]
        assert len(groups) == len(set(groups))
    tied = [place for place in places if str(place) in entangled]
    assert tied == sorted(tied)


def test_chance_over_time_decides():
    slots = [Slot(name, n, (name, name), False) for n, name in enumerate("abc")]
    assert order(slots, {"a": (0.5, 10), "b": (0.1, 0.1), "c": (0.5, 0.1)}, set()) == [2, 1, 0]


def test_a_fixtures_parameters_are_not_mixed():
    collected = [0, 2, 1, 3]  # pytest has grouped a and b by their parameter
    slots = [Slot(str(n), place, ("ab"[n % 2], ""), False) for n, place in enumerate(collected)]
    chances = {"0": (0.1, 1), "1": (0.2, 1), "2": (0.3, 1), "3": (0.4, 1)}
    assert order(slots, chances, set()) == [1, 0, 3, 2]
