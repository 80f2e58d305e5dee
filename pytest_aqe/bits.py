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
