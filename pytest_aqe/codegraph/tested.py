"""Joins the graph to the evidence: which tests were seen to run each function."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from pytest_aqe import bits
from pytest_aqe.codegraph.graph import Graph
from pytest_aqe.coverage.runners import Runners
from pytest_aqe.source.outline import Outline
from pytest_aqe.testfiles import is_test_name


class Tested:
    """It reads all that it needs at once, so it outlives the store's connection."""

    def __init__(self, runners: Runners) -> None:
        self.tests, ledger = runners.tests, runners.ledger
        self._runners, self.of, self._bodies = runners, cache(self._of), cache(self._bodies_in)
        self._outlines: dict[str, Outline | None] = {}
        for path, digest in runners.snapshot.sources.items():
            ledger.versions.fetch(path, digest)
            self._outlines[path] = ledger.cache.outline(digest)

    def _bodies_in(self, path: str) -> dict[str, int]:
        """By name and at the recorded lines, since the file may have been edited since."""
        lines = defaultdict[str, int](int)
        for each in outline.functions if (outline := self._outlines.get(path)) else ():
            lines[each.name] |= bits.span(min(each.header + 1, each.last), each.last)
        return lines

    def _of(self, name: str) -> int:
        """The tests, as bits."""
        path, _, function = name.partition("::")
        lines = self._bodies(path).get(function)
        return self._runners.running(path, lines) if lines else 0

    def uncrossed(self, graph: Graph) -> Iterator[tuple[str, str, int]]:
        """Pairs of modules with calls between them, of which no test runs both ends."""
        calls: dict[tuple[str, str], list[int]] = {}
        for name, targets in graph.edges.items():
            one = graph.nodes[name]
            for target, kind in (
                targets.items() if one.kind == "function" and not is_test_name(one.path) else ()
            ):
                other = graph.nodes[target]
                if kind == "calls" and other.kind == "function" and one.path != other.path:
                    calls.setdefault((one.path, other.path), []).append(
                        self.of(name) & self.of(target)
                    )
        return ((*pair, len(shared)) for pair, shared in calls.items() if not any(shared))
