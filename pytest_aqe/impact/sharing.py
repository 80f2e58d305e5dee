"""Which tests lean on what other tests, fixtures and imports leave behind."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from pytest_aqe.evidence import COUNTED, Effect, Input, Kind, Sharer, Snapshot, Write
from pytest_aqe.impact.layout import Layout

IMPORT = "<import>"
SOMEONE = "<some test>"
# State that more than this many writers change, such as a counter, is in flux in any order.
# Those who change it themselves are taken not to care what they find there.
BUSY = 20


class Writer(NamedTuple):
    name: str
    at: str
    cell: str
    effect: str


def import_sharers(snapshot: Snapshot) -> dict[str, Sharer]:
    modules = snapshot.modules.items()
    return {IMPORT + path: Sharer("", each.writes) for path, each in modules if each.writes}


class Sharing:
    def __init__(self, sharers: dict[str, Sharer], layout: Layout) -> None:
        self.sharers, self._layout = sharers, layout

    @cached_property
    def writers(self) -> dict[Input, list[Writer]]:
        """By an input of those who can see it: who changes state other than caches, in order."""
        writers = defaultdict(list)
        for name, (at, writes) in self.sharers.items():
            for cell, write in writes.items():
                if write.effect != Effect.FILL and not self.is_tally(cell, write):
                    for reader in write.readers:
                        writers[reader].append(Writer(name, at, cell, write.effect))
        for each in writers.values():
            each.sort(key=lambda writer: self._layout.position(writer.at))
        return dict(writers)

    @cached_property
    def busy(self) -> set[str]:
        counts = Counter(cell for each in self.sharers.values() for cell in each.writes)
        return {cell for cell, count in counts.items() if count > BUSY}

    def is_tally(self, cell: str, write: Write) -> bool:
        """A counter that so many tests advance that none can depend on where it stands."""
        return cell in self.busy and all(each.startswith(COUNTED) for each in write.facts.values())

    def is_indifferent(self, nodeid: str, cell: str, effect: str) -> bool:
        own = self.sharers.get(nodeid)
        sets_it_too = own is not None and cell in own.writes and effect != Effect.FILL
        return sets_it_too and (cell in self.busy or effect == Effect.WEAK)

    def writers_seen_by(self, nodeid: str, inputs: set[Input]) -> Iterator[Writer]:
        for found in inputs & self.writers.keys():
            for writer in self.writers[found]:
                # A test that uses the fixture sets it up for itself.
                if writer.name != nodeid and (Kind.STATE, writer.name) not in inputs:
                    if not self.is_indifferent(nodeid, writer.cell, writer.effect):
                        yield writer

    def prerequisites(self, nodeid: str, inputs: set[Input]) -> Iterable[Writer]:
        """What must have run for the test to find the state that it finds in a full run."""
        position, found = self._layout.position(nodeid), {}
        for writer in self.writers_seen_by(nodeid, inputs):
            if not writer.at:
                found[writer.name, ""] = writer
            elif writer.effect == Effect.SET and self._layout.position(writer.at) < position:
                # Of busy state, only the last change counts.
                found["" if writer.cell in self.busy else writer.name, writer.cell] = writer
        return found.values()
