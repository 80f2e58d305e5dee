"""All that one process recorded, as plain data that can be sent to the process that stores it."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple

from pytest_aqe.evidence import Arc, Kind, Module, Sharer, modules_from_json, writes_from_json
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.record.trace import Trace
from pytest_aqe.record.tracer import Masks

# A kind and a key, and for LINES and BODY the lines and arcs in hexadecimal.
Item = tuple[str, str, str, str]


class TestRecord(NamedTuple):
    inputs: list[int]
    signature: str
    rank: int
    """Its place in the order that pytest would have used."""
    raised_through: list[str]
    """If it failed, the names of shared state in the functions that the error passed through."""
    correction: float
    """Seconds to add to pytest's, for its own cost: its reports count, and wide fixtures do not."""
    phase: int


class PathRecord(NamedTuple):
    """What collecting a file or a folder gave."""

    inputs: list[int]
    members: list[str]
    """Test ids for a file, and paths for a folder."""
    is_folder: bool
    deselected: list[str]


class Recording(NamedTuple):
    items: list[Item]
    """The inputs, which the rest refer to by position."""
    arcs: dict[str, list[Arc]]
    tests: dict[str, TestRecord]
    """In the order in which they ran."""
    sharers: dict[str, Sharer]
    """By test id or fixture key, in the order in which they ran."""
    fixtures: dict[str, list[int]]
    """The inputs of each wide fixture, which those of its tests include."""
    paths: dict[str, PathRecord]
    modules: dict[str, Module]
    session: list[int]
    plugins: list[str]
    first_seen: list[tuple[str, str, str]]
    package_users: dict[str, list[str]]
    roots: list[str]
    in_own_order: bool
    """False if a plugin other than ours changed the order of the tests."""
    shared_seconds: dict[str, float]
    """Of each wide fixture, and of collecting each file."""

    @classmethod
    def from_json(cls, data: list[Any]) -> "Recording":
        raw = cls(*data)
        return raw._replace(
            items=[(kind, key, lines, arcs) for kind, key, lines, arcs in raw.items],
            arcs={path: [(a, b) for a, b in table] for path, table in raw.arcs.items()},
            tests={nodeid: TestRecord(*each) for nodeid, each in raw.tests.items()},
            sharers={
                name: Sharer(at, writes_from_json(writes))
                for name, (at, writes) in raw.sharers.items()
            },
            paths={path: PathRecord(*each) for path, each in raw.paths.items()},
            modules=modules_from_json(raw.modules),
        )


class Packer:
    """Numbers the distinct inputs of traces. Most tests share most of theirs."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._entries: list[tuple[Any, ...]] = []

    def pack(self, trace: Trace, kind: str = Kind.LINES) -> list[int]:
        """Call it as soon as the trace is whole: it lets go of the lines."""
        arcs = trace.arcs
        found = [(kind, path, mask, arcs.get(path, 0)) for path, mask in trace.lines.items()]
        trace.lines, trace.arcs = {}, {}
        return self.numbers((*found, *trace.inputs))

    def numbers(self, inputs: Iterable[tuple[Any, ...]]) -> list[int]:
        known = self._numbers
        return [known.setdefault(each, len(known)) for each in inputs]

    def unseen(self, numbers: Iterable[int]) -> list[int]:
        self._entries += islice(self._numbers, len(self._entries), None)
        return [number for number in numbers if self._entries[number][0] == Kind.UNSEEN]

    def state_read_by(self, mentioned: dict[str, Masks]) -> dict[int, list[int]]:
        """For each set of lines that mentions some of that state, the state's numbers."""
        found = {}
        for number, (kind, path, *masks) in enumerate(list(self._numbers) if mentioned else ()):
            if kind == Kind.LINES and path in mentioned:
                names = [name for name, lines in mentioned[path].items() if lines & masks[0]]
                if names:
                    found[number] = self.numbers((Kind.STATE, name) for name in names)
        return found

    def pack_with_children(self, trace: Trace) -> list[int]:
        own, theirs = self.pack(trace), Trace()
        self._recorder.outside.merge(trace, theirs, self._recorder.arcs)
        return own + self.pack(theirs, Kind.CHILD)

    def modules(self) -> dict[str, Module]:
        return {
            path: Module(
                name,
                self.pack_with_children(trace) + (self.pack(body, Kind.BODY) if body else []),
                trace.writes,
                body is not None,
            )
            for path, (name, trace, body) in self._recorder.modules.items()
        }

    def items(self, mask: Callable[[str], str]) -> list[Item]:
        items = []
        for kind, key, *masks in self._numbers:
            if masks:
                items.append((kind, key, f"{masks[0]:x}", f"{masks[1]:x}"))
            elif mask(key) == key:
                items.append((kind, key, "", ""))
            else:
                items.append((Kind.UNSEEN, "something whose name holds a secret", "", ""))
        return items
