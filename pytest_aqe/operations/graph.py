"""The graph of the code, and what a change reaches in it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pytest_aqe import bits
from pytest_aqe.codegraph import index as indexing
from pytest_aqe.codegraph import search as searching
from pytest_aqe.codegraph.graph import GUESS, Graph
from pytest_aqe.codegraph.tested import Tested
from pytest_aqe.coverage.runners import Runners
from pytest_aqe.errors import AqeError, BadInput, hint, needs_extra, writing_to
from pytest_aqe.evidence import is_within, path_of
from pytest_aqe.git.changes import changed_files, changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.operations.base import Base, Project, Result, Use, at_least
from pytest_aqe.operations.last_run import last_run, run_stamp
from pytest_aqe.operations.report import Written
from pytest_aqe.phrases import count, printable, some
from pytest_aqe.reports.files import write_whole
from pytest_aqe.testfiles import is_test_name

_SHOWN, _DRAWN = 20, 40
_NO_RUN = "not measured: run `pytest --aqe`"


class Loaded:
    """A server keeps one, until a file or the evidence changes."""

    _last: "tuple[object, Loaded] | None" = None

    def __init__(self, project: Project, graph: Graph, unreadable: dict[str, str]) -> None:
        self._project, self.graph, self.unreadable = project, graph, unreadable

    @classmethod
    def of(cls, project: Project) -> "Loaded":
        with closing(indexing.connect(project.state)) as db:
            update = indexing.update(db, project.root, project.progress)
            key = project.state, update.version, run_stamp(project)
            if not cls._last or cls._last[0] != key:
                cls._last = key, cls(project, Graph(indexing.load(db)), update.unreadable)
        return cls._last[1]

    @cached_property
    def tested(self) -> Tested | None:
        with suppress(AqeError), last_run(self._project) as run:
            return Tested(Runners(run.ledger))
        return None

    @cached_property
    def companions(self) -> dict[str, dict[str, int]]:
        return indexing.companions(self._project.root)

    @cached_property
    def by_words(self) -> searching.ByWords:
        return searching.ByWords(self.graph)


def _unread(unreadable: dict[str, str]) -> list[str]:
    return [f"not read: {name}: {why}" for name, why in unreadable.items()][:_SHOWN]


@dataclass(frozen=True)
class Indexed(Result):
    files: int
    read: int
    removed: int
    definitions: int
    unreadable: dict[str, str]

    def text(self) -> str:
        said = f"{count(self.files, 'file')} with {count(self.definitions, 'definition')}"
        lines = [f"{said}: {self.read:,} read now, {self.removed:,} removed."]
        return "\n".join(map(printable, lines + _unread(self.unreadable)))


def index(project: Project) -> Indexed:
    """Bring the graph of the code up to date. The other kg commands do so by themselves."""
    with closing(indexing.connect(project.state)) as db:
        return Indexed(*indexing.update(db, project.root, project.progress)[:5])


@dataclass(frozen=True)
class Reached:
    id: str
    line: int
    steps: int
    through: str
    how: str


@dataclass(frozen=True)
class Impact(Result):
    changed: list[str]
    code: list[Reached]
    """What depends on it, the nearest first."""
    tests: list[str] | None
    """Those that were seen to run it. None if no run is recorded."""
    changes_with: list[str]
    picture: str | None

    def text(self) -> str:
        if self.picture:
            return self.picture
        lines = [f"Of: {some(self.changed) or 'nothing, as no Python code has changed'}"]
        code = [f"{e.id}:{e.line} {e.how} {e.through.rpartition('::')[2]}" for e in self.code]
        for title, rows in (
            ("Code", code),
            ("Tests", self.tests),
            ("Often changed with it", self.changes_with),
        ):
            lines.append(f"{title}: {_NO_RUN if rows is None else f'{len(rows):,}'}")
            lines += (f"  {each}" for each in (rows or [])[:_SHOWN])
            lines += ["  ... (--json lists all)"] * (len(rows or ()) > _SHOWN)
        return "\n".join(map(printable, lines))


def _named(project: Project, graph: Graph, target: str) -> list[str]:
    given, _, symbol = target.partition("::")
    path, _, line = project.name(given).rpartition(":")
    if path in graph.files and line.isdecimal() and int(line) < 10**7:
        return _holding(graph, path, 1 << int(line))
    wanted = "::".join(filter(None, (project.name(given), symbol.replace("::", "."))))
    found = [n for n in graph.files if is_within(n, wanted)] or [wanted] * (wanted in graph.nodes)
    if not found:  # a bare name, or one with its modules
        dotted = (
            (n, "." + re.sub(r"(/__init__)?\.py(::|$)|/", ".", n).rstrip("."))
            for n in graph.nodes
            if n.endswith(target.rpartition(".")[2]) or n in graph.files
        )
        found = [name for name, own in dotted if own.endswith("." + target)]
    if not found:
        names = {name.rpartition("::")[2] for name in graph.nodes}
        raise BadInput(f"there is no file or symbol {target}{hint(target, names)}")
    return [inner for each in found for inner in graph.within(each)]


def _holding(graph: Graph, path: str, lines: int) -> list[str]:
    """The innermost definition around each of the lines."""
    found = []
    for name in reversed(graph.within(path)):
        own = graph.nodes[name].own
        if lines & (span := bits.span(own.first, own.last) if own.name else -1):
            found.append(name)
            lines &= ~span
    return found[::-1]


def _changed(project: Project, graph: Graph, base: str) -> list[str]:
    commit = (repository := Repository.needed(project.root)).merge_base(base)
    patches = changed_lines(
        repository, commit, changed_files(repository, commit).keys() & graph.files.keys()
    )
    return [
        n for path, each in patches.items() for n in _holding(graph, path, each.added | each.cuts)
    ]


def impact(
    project: Project,
    targets: Annotated[Sequence[str], "Files, folders, FILE:LINE, FILE::NAME or names."] = (),
    *,
    base: Base = None,
    depth: Annotated[int, "Through how many calls to follow it."] = 3,
    mermaid: Annotated[bool, "Draw it, as a Mermaid flowchart."] = False,
) -> Impact:
    """List the code and the tests that a file, a symbol or a change reaches.

    With no target it is the change since --base, or else what is not committed.
    """
    at_least(1, depth=depth)
    graph = (loaded := Loaded.of(project)).graph
    start = [name for each in targets for name in _named(project, graph, each)]
    start += _changed(project, graph, base or "HEAD") if base or not targets else ()
    reach, tests = graph.reach(start, depth), None
    code = [
        Reached(name, graph.nodes[name].own.first, *way)
        for name, way in reach.items()
        if way[0] and not is_test_name(graph.nodes[name].path)
    ]
    if tested := loaded.tested:
        # No test runs a class or a variable, but only the functions that use it.
        still = [name for name in start if graph.nodes[name].own.kind != "function"]
        running = 0
        for name in {*start, *graph.reach(still, 1)}:
            running |= tested.of(name)
        tests = [tested.tests[each] for each in bits.unpack(running)]
    paths = {graph.nodes[name].path for name in start}
    companions = {n for path in paths for n in loaded.companions.get(path, ())} - paths
    others = sorted(each for each in companions if (project.root / each).exists())
    picture = "\n".join(_flowchart(start, code, tests or [])) if mermaid else None
    return Impact(list(dict.fromkeys(start)), code, tests, others, picture)


def _flowchart(start: list[str], code: list[Reached], tests: list[str]) -> Iterator[str]:
    def box(number: object, text: str) -> str:
        safe = re.sub(r"[^\w ./:,-]", lambda found: f"#{ord(found[0])};", text)
        return f'n{number}["{safe}"]'

    ends = dict.fromkeys([*(e.through for e in code if e.steps == 1), *start])
    numbers = {name: number for number, name in enumerate([*ends][: _DRAWN // 4])}
    yield from ("flowchart LR", "  subgraph changed")
    yield from (f"    {box(number, name)}" for name, number in numbers.items())
    yield "  end"
    for each in code:
        if each.through in numbers and len(numbers) < _DRAWN:
            numbers[each.id] = len(numbers)
            arrow = "-.->" if each.how == GUESS else "-->"
            yield f"  n{numbers[each.through]} {arrow} {box(numbers[each.id], each.id)}"
    if left := len(ends) + len(code) - len(numbers):
        yield f"  {box('more', f'and {left:,} more')}"
    if tests:
        files = count(len(set(map(path_of, tests))), "file")
        yield "  changed ==> " + box("tests", f"{count(len(tests), 'test')} in {files}")


@dataclass(frozen=True)
class Match:
    id: str
    line: int
    kind: str
    score: float
    summary: str


@dataclass(frozen=True)
class Matches(Result):
    matches: list[Match]

    def text(self) -> str:
        rows = (f"{e.score:.2f}  {e.id}:{e.line}  {e.summary[:80]}".rstrip() for e in self.matches)
        return "\n".join(map(printable, rows)) or "Nothing is like it."


def search(
    project: Project,
    text: Annotated[str, "What the code does, in plain words."],
    *,
    kind: Annotated[Literal["code", "tests"] | None, "Only this kind."] = None,
    embedding: Annotated[
        Literal["words", "minilm"],
        "minilm also knows synonyms. It is downloaded on first use.",
        Use.PEOPLE,
    ] = "words",
    limit: Annotated[int, "How many to list."] = 10,
) -> Matches:
    """Find code and tests by what their names and docstrings say."""
    at_least(1, limit=limit)
    nodes = (loaded := Loaded.of(project)).graph.nodes
    if embedding == "words":
        scores = loaded.by_words(text)
    else:
        with closing(indexing.connect(project.state)) as db:
            scores = searching.by_minilm(db, loaded.graph, text, project.progress)
    if kind:
        scores = {
            n: s for n, s in scores.items() if is_test_name(nodes[n].path) == (kind == "tests")
        }
    return Matches(
        [
            Match(
                name,
                nodes[name].own.first,
                nodes[name].kind,
                round(scores[name], 3),
                nodes[name].own.summary,
            )
            for name in searching.best(scores, limit)
        ]
    )


@dataclass(frozen=True)
class Cycle:
    modules: list[str]
    """Each imports all the others as it is loaded, directly or not."""
    example: list[str]


@dataclass(frozen=True)
class Boundary:
    caller: str
    callee: str
    calls: int


@dataclass(frozen=True)
class Structure(Result):
    cycles: list[Cycle]
    uncrossed: list[Boundary] | None
    unreadable: dict[str, str]

    def text(self) -> str:
        lines = [f"Import cycles: {len(self.cycles):,}"]
        lines += (
            f"  {count(len(e.modules), 'module')}, as in {' -> '.join(e.example)}"
            for e in self.cycles[:_SHOWN]
        )
        found = self.uncrossed
        lines.append(f"Boundaries that no test crosses: {_NO_RUN if found is None else len(found)}")
        lines += (
            f"  {e.caller} -> {e.callee} ({count(e.calls, 'call')})" for e in (found or [])[:_SHOWN]
        )
        return "\n".join(map(printable, lines + _unread(self.unreadable)))


def structure(project: Project) -> Structure:
    """Show import cycles, and pairs of modules whose calls no test makes."""
    with needs_extra("code"):
        import networkx

    loaded, cycles = Loaded.of(project), []
    pairs = [
        (a, b)
        for a, own in loaded.graph.imports.items()
        for b, at_import in own.items()
        if at_import
    ]
    imports = networkx.DiGraph(pairs)
    for group in sorted(
        networkx.strongly_connected_components(imports), key=lambda e: (-len(e), min(e))
    ):
        if len(group) > 1:
            steps = networkx.find_cycle(imports.subgraph(group), min(group))
            cycles.append(Cycle(sorted(group), [steps[0][0], *(end for _, end in steps)]))
    if not loaded.tested:
        return Structure(cycles, None, loaded.unreadable)
    uncrossed = (Boundary(*each) for each in loaded.tested.uncrossed(loaded.graph))
    return Structure(cycles, sorted(uncrossed, key=lambda each: -each.calls), loaded.unreadable)


def _all_edges(loaded: Loaded) -> Iterator[tuple[str, str, str]]:
    graph, tested = loaded.graph, loaded.tested
    for name, node in graph.nodes.items():
        if node.own.name:
            around = node.own.name.rpartition(".")[0]
            yield f"{node.path}::{around}" if around else node.path, name, "holds"
        yield from ((name, *each) for each in graph.edges[name].items())
        if tested and not is_test_name(node.path):
            files = {path_of(tested.tests[each]) for each in bits.unpack(tested.of(name))}
            yield from ((each, name, "tests") for each in sorted(files) if each in graph.files)
    for kind, links in (("imports", graph.imports), ("changes with", loaded.companions)):
        yield from ((a, b, kind) for a in graph.files for b in links.get(a, ()) if b in graph.files)


def export(
    project: Project,
    *,
    format: Annotated[Literal["json", "graphml"], "The format."] = "json",
    output: Annotated[Path | None, "Where to write it. Default: standard output.", Use.PATH] = None,
) -> Written:
    """Write the whole graph, for another tool."""
    loaded = Loaded.of(project)
    nodes: dict[str, dict[str, Any]] = {
        name: {"kind": each.kind, "path": each.path, "line": each.own.first}
        for name, each in loaded.graph.nodes.items()
    }
    if format == "json":
        edges = [{"source": a, "target": b, "kind": kind} for a, b, kind in _all_edges(loaded)]
        text = json.dumps(
            {"nodes": [{"id": name} | each for name, each in nodes.items()], "edges": edges}
        )
    else:
        with needs_extra("code"):
            import networkx

        whole = networkx.MultiDiGraph()
        whole.add_nodes_from(nodes.items())
        whole.add_edges_from(
            (a, b, n, {"kind": kind}) for n, (a, b, kind) in enumerate(_all_edges(loaded))
        )
        text = "\n".join(networkx.generate_graphml(whole))
    if output:
        with writing_to(output):
            write_whole(project.start / output, text)
    return Written(format, str(output) if output else None, None if output else text)
