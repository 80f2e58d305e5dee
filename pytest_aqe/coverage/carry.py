"""Which slices count towards the suite's coverage after a run."""

from collections.abc import Iterable

from pytest_aqe.evidence import Kind, path_of
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.graph import Graph


def measured_slices(commit: Commit) -> set[int]:
    """All that ran in this run, failed tests included."""
    found: set[int] = set()
    for each in commit.recordings:
        found.update(each.session)
        for parts in (each.tests, each.paths, each.modules):
            found.update(*(part.inputs for part in parts.values()))
    return found


def carried_slices(commit: Commit, tests: Iterable[str], paths: Iterable[str]) -> set[int]:
    """What these fresh tests and uncollected paths would have run, imports included."""
    snapshot, inputs = commit.snapshot, commit.ledger.inputs
    tests = list(tests)
    found = set(snapshot.session)
    found.update(*(commit.tests[nodeid] for nodeid in tests))
    found.update(*(commit.paths.get(path, ()) for path in {*paths, *map(path_of, tests)}))
    loaded = {path for each in commit.recordings for path in each.modules}
    waiting = {path: inputs.get((Kind.USES, path)) for path in snapshot.modules.keys() - loaded}
    found.update(*(snapshot.modules[path].inputs for path in loaded))
    graph = Graph(snapshot, commit.world)
    # A module counts while something that counts imports it. Its first importer is on record.
    # Where that one is gone, look for another.
    while ready := [path for path, number in waiting.items() if number in found] or [
        path for path in waiting if _is_imported(path, graph, commit, found)
    ]:
        for path in ready:
            found.update(snapshot.modules[path].inputs)
            del waiting[path]
    return found


def _is_imported(path: str, graph: Graph, commit: Commit, counted: set[int]) -> bool:
    if commit.ledger.inputs.get((Kind.IMPORT, graph.name(path))) in counted:
        return True
    for importer, statement in graph.importers(path):
        lines = graph.outlines[importer].units[statement.unit].lines
        slices = commit.ledger.versions.get(importer, commit.sources[importer]).slices
        if any(each.lines & lines and number in counted for number, each in slices.items()):
            return True
    return False
