"""What could run in a file, as coverage.py counts it, and how much of that some slices cover."""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_aqe import bits
from pytest_aqe.evidence import Arc


class Shape(NamedTuple):
    statements: str
    """Their first lines, as bits in hexadecimal."""
    long_statements: list[tuple[int, int]]
    """The first and last line of each that has several."""
    branches: list[tuple[int, int, bool]]
    """From which line to which, and whether the settings waive it. Negative lines are exits."""
    detours: list[tuple[int, int, int]]
    """An arc from the first line to the second stands for one to the third."""
    is_named: bool
    """If it is a test file, the settings ask for it all the same."""

    @property
    def continued(self) -> int:
        """The lines that go on with the statement above them."""
        return sum(bits.span(first + 1, last) for first, last in self.long_statements)

    def covered(self, lines: int) -> int:
        for first, last in self.long_statements if lines else ():
            if lines & bits.span(first, last):
                lines |= 1 << first
        return lines & int(self.statements, 16)

    def taken(self, arcs: Iterable[Arc]) -> list[Arc]:
        """The branches among the arcs."""
        first_of = {
            n: first for first, last in self.long_statements for n in range(first, last + 1)
        }
        detours = {(start, via): end for start, via, end in self.detours}
        seen = set()
        for start, end in arcs:
            start = first_of.get(start, start)
            end = first_of.get(end, end) if end > 0 else -first_of.get(-end, -end)
            seen.add((start, detours.get((start, end), end)))
        return [
            (start, end) for start, end, waived in self.branches if waived or (start, end) in seen
        ]
