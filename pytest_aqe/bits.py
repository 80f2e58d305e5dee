"""Sets of small numbers, such as line numbers, held as the bits of one integer."""

from collections import defaultdict
from collections.abc import Iterable


def span(first: int, last: int) -> int:
    return (2 << last) - (1 << first)


def pack(numbers: Iterable[int]) -> int:
    mask = 0
    for number in numbers:
        mask |= 1 << number
    return mask


def unpack(mask: int) -> list[int]:
    return [number for number, bit in enumerate(bin(mask)[:1:-1]) if bit == "1"]


def ranges(numbers: Iterable[int], among: int) -> list[tuple[int, int]]:
    """The first and last of each run of the numbers that no other member of `among` breaks."""
    found: list[tuple[int, int]] = []
    for number in numbers:
        if found and not among & span(found[-1][1], number) & ~pack((found[-1][1], number)):
            found[-1] = found[-1][0], number
        else:
            found.append((number, number))
    return found


class Mover:
    """Renumbers sets by (old, new) pairs, with one shift for all that move equally far."""

    def __init__(self, pairs: Iterable[tuple[int, int]]) -> None:
        self._by_distance: dict[int, int] = defaultdict(int)
        for old, new in pairs:
            self._by_distance[new - old] |= 1 << old

    def __call__(self, mask: int) -> int:
        moved = 0
        for distance, sources in self._by_distance.items():
            if part := mask & sources:
                moved |= part << distance if distance >= 0 else part >> -distance
        return moved
