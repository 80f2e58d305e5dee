"""Which tests can notice a mutant, and in which order to try them."""

from collections.abc import Sequence
from functools import cache, cached_property
from math import sqrt

from pytest_aqe import bits, fingerprints
from pytest_aqe.bank import words
from pytest_aqe.coverage.runners import Runners
from pytest_aqe.evidence import SERVICE, Effect
from pytest_aqe.mutation.mutants import Mutant

_OVERHEAD, _RANKED = 0.002, 300


class Choosing:
    def __init__(self, runners: Runners) -> None:
        self._runners, ledger = runners, runners.ledger
        history, rows = ledger.history(), ledger.evidence(False)
        self.seconds = [history[each].seconds if each in history else 1.0 for each in runners.tests]
        self._stamps = [
            f"{each} {rows[each][0].row} {each in history and history[each].verified}"
            for each in runners.tests
        ]
        self._costs = [
            (s + _OVERHEAD) * sqrt(len(i))
            for s, i in zip(self.seconds, runners.inputs, strict=True)
        ]
        self._places = {nodeid: place for place, nodeid in enumerate(runners.tests)}
        self._sharers = ledger.sharers(with_fills=True)
        self._outside, self._words = cache(runners.lines_outside_tests), cache(words.of)
        self._ranked, self.stamp = cache(self._rank), cache(self._stamp)

    @property
    def shares_a_service(self) -> bool:
        return SERVICE in self._runners.ledger.inputs

    def _stamp(self, tests: int) -> str:
        """Changes when one of the tests runs again, or rests on other evidence."""
        return fingerprints.of_text("\0".join(self._stamps[each] for each in bits.unpack(tests)))

    def stamp_of(self, nodeid: str) -> str:
        return self.stamp(1 << self._places[nodeid]) if nodeid in self._places else ""

    @cached_property
    def _readers(self) -> dict[int, int]:
        """For a test, those that can see what it left behind, such as a result in a cache."""
        inputs, found = self._runners.ledger.inputs, dict[int, int]()
        for at, writes in self._sharers.values():
            seen = (r for w in writes.values() if w.effect != Effect.WEAK for r in w.readers)
            if (place := self._places.get(at)) is not None:
                found[place] = found.get(place, 0) | self._runners.using(
                    inputs[r] for r in seen if r in inputs
                )
        return found

    def tests(self, mutant: Mutant, names: Sequence[str]) -> tuple[list[int], int, bool]:
        """In order and as bits, and whether it runs at import. `names`: those of its file."""
        lines, covering, outside = bits.span(*mutant.statement), 0, 0
        for name in names:
            covering |= self._runners.running(name, lines)
            outside |= self._outside(name) & lines
        if at_import := bool(outside or (covering and not mutant.home)):
            for name in names if not covering else ():  # the nearest code is likeliest to use it
                near = bits.span(max(mutant.line - 20, 0), mutant.last + 80)
                covering |= self._runners.running(name, near) or self._runners.running(name, -1)
        order, everything = self._ranked(covering, mutant.function, at_import)
        return order, everything, at_import

    def _rank(self, covering: int, function: str, at_import: bool) -> tuple[list[int], int]:
        """Quick tests that run little else and are named after the function come first."""
        tests, own = self._runners.tests, self._words(function)
        order = sorted(bits.unpack(covering), key=self._costs.__getitem__)
        order[:_RANKED] = sorted(
            order[:_RANKED],
            key=lambda each: (
                self._costs[each] / 3 ** len(own & self._words(tests[each].partition("[")[0]))
            ),
        )
        # The cases of one test tend to miss the same faults.
        firsts = {tests[each].partition("[")[0]: each for each in reversed(order)}
        leading = set(firsts.values())
        order.sort(key=lambda each: each not in leading)
        everything = (1 << len(tests)) - 1 if at_import else covering
        for each in order:
            everything |= self._readers.get(each, 0)
        return order + bits.unpack(everything & ~covering), everything
