"""What one piece of work touched: a test, a wide fixture, an import or a file's collection."""

from pytest_aqe.evidence import Input, Writes
from pytest_aqe.record.state import Changes
from pytest_aqe.record.tracer import Masks

_NO_CHILDREN = frozenset[str]()  # shared, as an empty set is large and each test keeps a trace


class Trace:
    __slots__ = (
        "arcs", "changes", "children", "inputs", "is_test", "lines", "spawned", "writes", "written",
    )  # fmt: skip

    def __init__(self, is_test: bool = False) -> None:
        self.is_test = is_test
        self.lines: Masks = {}
        self.arcs: Masks = {}
        self.inputs: set[Input] = set()
        self.changes = Changes()
        self.writes: Writes = {}
        self.written: dict[str, tuple[str, str]] = {}
        """The project's files that it wrote, by name: their path, and what was there before."""
        self.spawned = 0
        """Python children that it started and that are not yet accounted for."""
        self.children = _NO_CHILDREN

    def add_lines(self, lines: Masks, arcs: Masks) -> None:
        for own, more in ((self.lines, lines), (self.arcs, arcs)):
            if own:
                for path, mask in more.items():
                    own[path] = own.get(path, 0) | mask
            else:
                own.update(more)
