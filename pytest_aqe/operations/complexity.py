"""How hard the code is to test, to read and to change."""

import ast
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass
from importlib.util import decode_source
from typing import Annotated, Literal

from pytest_aqe.codegraph import index as indexing
from pytest_aqe.errors import AqeError, BadInput, needs_extra
from pytest_aqe.evidence import is_within
from pytest_aqe.operations.base import Project, Result, Use, at_least
from pytest_aqe.operations.graph import Loaded
from pytest_aqe.phrases import count, printable
from pytest_aqe.source.parse import tree_of
from pytest_aqe.store import database
from pytest_aqe.testfiles import is_test_name


@dataclass(frozen=True)
class Function:
    path: str
    line: int
    name: str
    cyclomatic: int
    cognitive: int | None


@dataclass(frozen=True)
class Module:
    path: str
    imports: int
    """Of the project's modules, tests aside."""
    imported_by: int
    instability: float


@dataclass(frozen=True)
class Complexity(Result):
    functions: list[Function]
    total: int
    modules: list[Module]
    not_measured: list[str]

    def shell_code(self) -> int:
        return AqeError.exit_code if self.not_measured else 0

    def text(self) -> str:
        lines = [f"cognitive  cyclomatic  (of {count(self.total, 'function')})"]
        lines += (
            f"{e.cognitive!s:>9}{e.cyclomatic:>12}  {e.path}:{e.line} {e.name}"
            for e in self.functions
        )
        lines += ("", "  imports imported by  instability")
        lines += (
            f"{e.imports:>9}{e.imported_by:>12}{e.instability:>13.2f}  {e.path}"
            for e in self.modules
        )
        return "\n".join(
            map(printable, (*lines, *(f"NOT MEASURED: {e}" for e in self.not_measured)))
        )


def _functions(path: str, source: bytes) -> Iterator[Function]:
    with needs_extra("code"):
        from complexipy import code_complexity
        from radon.complexity import add_inner_blocks, cc_visit_ast

    blocks = cc_visit_ast(tree := tree_of(text := decode_source(source)))
    cognitive = {each.line_end: each.complexity for each in code_complexity(text).functions}
    ends = {
        n.lineno: n.end_lineno
        for n in ast.walk(tree)
        if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    for each in add_inner_blocks(blocks):
        if each.letter != "C":
            yield Function(
                path,
                each.lineno,
                each.fullname,
                each.complexity,
                cognitive.get(ends[each.lineno] or 0),
            )


def _measured(project: Project, names: list[str]) -> tuple[list[Function], dict[str, str]]:
    """Also why some files could not be. The index keeps the figures until a file changes."""
    functions, unreadable, new = list[Function](), {}, []
    with closing(indexing.connect(project.state)) as db:
        stored = dict(db.execute("SELECT path, complexity FROM files"))
        for name in names:
            if known := stored.get(name):
                functions += (Function(*each) for each in json.loads(known))
                continue
            source = (project.root / name).read_bytes()
            try:
                functions += (own := [*_functions(name, source)])
                new.append((json.dumps([*map(astuple, own)]), name, indexing.digest_of(source)))
            except (ValueError, SyntaxError, RecursionError) as error:
                unreadable[name] = str(error)
        with database.transaction(db):
            db.executemany("UPDATE files SET complexity = ? WHERE path = ? AND digest = ?", new)
    return functions, unreadable


def complexity(
    project: Project,
    paths: Annotated[Sequence[str], "Files or folders. Default: all but tests.", Use.PATH] = (),
    *,
    by: Annotated[Literal["cognitive", "cyclomatic"], "What to rank by."] = "cognitive",
    limit: Annotated[int, "How many functions and modules to list."] = 15,
) -> Complexity:
    """Rank functions by cyclomatic and cognitive complexity, and modules by coupling."""
    at_least(0, limit=limit)
    graph, folders = (loaded := Loaded.of(project)).graph, [*map(project.name, paths)]
    for each in folders:
        if not any(is_within(name, each) for name in graph.files):
            raise BadInput(f"there is no Python file in {each}")
    code = [name for name in graph.files if not is_test_name(name)]
    names = [n for n in graph.files if any(is_within(n, f) for f in folders)] if folders else code
    functions, unreadable = _measured(project, [n for n in names if n not in loaded.unreadable])
    unreadable |= loaded.unreadable
    missed = [f"{name}: {unreadable[name]}" for name in names if name in unreadable]
    users = Counter(module for name in code for module in graph.imports[name])
    modules = [
        Module(name, own, users[name], round(own / max(own + users[name], 1), 2))
        for name in names
        for own in [len(graph.imports[name])]
    ]
    functions.sort(key=lambda each: -(getattr(each, by) or 0))
    modules.sort(key=lambda each: -each.imports - each.imported_by)
    return Complexity(functions[:limit], len(functions), modules[:limit], missed)
