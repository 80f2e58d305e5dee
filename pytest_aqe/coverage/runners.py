"""For many questions on which tests run which lines, an index of the fresh evidence."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from pytest_aqe.errors import AqeError
from pytest_aqe.store.ledger import Ledger


class Runners:
    """A test is known by its place in `tests`, and a set of them is held as bits."""

    def __init__(self, ledger: Ledger) -> None:
        if not (snapshots := ledger.snapshot_ids()):
            raise AqeError("no test has left evidence: run `pytest --aqe`")
        self.ledger, self.number = ledger, snapshots[0]
        self.snapshot = ledger.snapshot(self.number)
        evidence = ledger.evidence_at(self.number, False)
        self.tests = sorted(evidence)
        self.inputs = [evidence[each][0] for each in self.tests]
        self._users: dict[int, list[int]] = defaultdict(list)
        for place, inputs in enumerate(self.inputs):
            for number in inputs:
                self._users[number].append(place)
        self._sets: dict[int, int] = {}

    def using(self, inputs: Iterable[int]) -> int:
        found = 0
        for number in inputs:
            if number not in self._sets:
                own = bytearray(len(self.tests) // 8 + 1)
                for place in self._users.get(number, ()):
                    own[place >> 3] |= 1 << (place & 7)
                self._sets[number] = int.from_bytes(own, "little")
            found |= self._sets[number]
        return found

    def running(self, path: str, lines: int) -> int:
        return self.using(
            self.ledger.versions.get(path, self.snapshot.sources.get(path, "")).hit_by(lines)
        )

    @cached_property
    def _outside_tests(self) -> set[int]:
        paths = self.ledger.evidence_at(self.number, True).values()
        modules = (each.inputs for each in self.snapshot.modules.values())
        return set(self.snapshot.session).union(*modules, *(inputs for inputs, _ in paths))

    def lines_outside_tests(self, path: str) -> int:
        """Those that run at import, during collection or in a hook."""
        slices = self.ledger.versions.get(path, self.snapshot.sources.get(path, "")).slices
        found = 0
        for number, each in slices.items():
            if each.is_body or number in self._outside_tests:
                found |= each.lines | each.unsure
        return found
