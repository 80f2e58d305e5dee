"""What a model is told about one function."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.util import decode_source
from pathlib import Path

from pytest_aqe.codegraph.graph import Graph
from pytest_aqe.generation.candidates import Candidate
from pytest_aqe.generation.seeds import parse
from pytest_aqe.generation.subject import Subject
from pytest_aqe.testfiles import is_test_name

_LONGEST, _MOST = 3000, 2
_TECHNIQUES = re.compile(
    r"pytest\.(?:raises|warns|approx|mark\.parametrize)|monkeypatch|tmp_path|capsys|caplog|mock\.\w+"
)
_TASK = """\
Write up to four pytest test functions for `{name}` in the module `{module}` (`{own_import}`).
They must run the lines marked MISSING, and assert on the exact results. Do not use the network,
other programs or files outside tmp_path. Only imports and plain test functions are kept.
Answer with one Python code block."""


def techniques(candidates: Sequence[Candidate]) -> list[str]:
    """For the bank, which holds no source."""
    return sorted({name for each in candidates for name in _TECHNIQUES.findall(each.source)})


def _block(title: str, text: str) -> str:
    return f"{title}\n```python\n{text[:_LONGEST]}\n```"


class Prompting:
    def __init__(self, root: Path, graph: Graph, subject: Subject) -> None:
        self._root, self._graph, self._subject = root, graph, subject

    def _text(self, name: str, missing: Collection[int] = ()) -> str:
        node = self._graph.nodes[name]
        rows = decode_source((self._root / node.path).read_bytes()).split("\n")
        return "\n".join(
            rows[n - 1] + "  # MISSING" * (n in missing)
            for n in range(node.own.first, node.own.last + 1)
        )

    def _fixtures(self) -> Iterator[str]:
        for folder in Path(self._subject.test_file).parents:
            if (file := self._root / folder / "conftest.py").is_file():
                for each in parse(file.read_bytes()).body:
                    if isinstance(each, ast.FunctionDef) and "fixture" in "".join(
                        map(ast.unparse, each.decorator_list)
                    ):
                        about = (ast.get_docstring(each) or "...").splitlines()[0]
                        yield f"def {each.name}(): {about!r}"

    def first(
        self,
        function: str,
        missing: Collection[int],
        living: Collection[str],
        advice: Sequence[str],
    ) -> str:
        subject, name = self._subject, f"{self._subject.path}::{function}"
        parts = [_TASK.format(name=function, module=subject.module, own_import=subject.own_import)]
        parts.append(_block("The function:", self._text(name, missing)))
        if (maker := f"{name.rpartition('.')[0]}.__init__") in self._graph.nodes and maker != name:
            parts.append(_block("Its class is made by:", self._text(maker)))
        mutants = [
            m
            for m in subject.mutants
            if m.function == function and m.key in living and m.line not in missing
        ]
        parts += (
            _block("A test should fail with this fault:", m.diff(subject.source))
            for m in mutants[:4]
        )
        users = [
            each
            for each in self._graph.reach([name], 2)
            if each != name and self._graph.nodes[each].own.kind == "function"
        ]
        tests = [each for each in users if self._graph.nodes[each].kind == "test"]
        tests += (
            n
            for file in subject.near[:1]
            if file in self._graph.files
            for n in self._graph.within(file)
            if self._graph.nodes[n].kind == "test"
        )
        callers = [each for each in users if not is_test_name(self._graph.nodes[each].path)]
        parts += (_block("A caller:", self._text(each)) for each in callers[:_MOST])
        parts += (
            _block("A test near it:", self._text(each)) for each in [*dict.fromkeys(tests)][:_MOST]
        )
        if fixtures := "\n".join(self._fixtures()):
            parts.append(_block("Fixtures that you may use:", fixtures))
        return "\n\n".join(
            parts + [f"For code like this, these have worked: {', '.join(advice)}."] * bool(advice)
        )

    def again(
        self,
        first: str,
        function: str,
        missing: Collection[int],
        tried: Sequence[Candidate],
        fallen: Mapping[str, str],
    ) -> str:
        parts = [
            _block(f"This was dropped, as it {fallen[e.name]}", e.named())
            for e in tried
            if e.name in fallen
        ]
        still = _block("Still missing:", self._text(f"{self._subject.path}::{function}", missing))
        return "\n\n".join(
            (
                first,
                *(parts[:4] or ["No test of your last answer is left to mend."]),
                still,
                "Try again.",
            )
        )
