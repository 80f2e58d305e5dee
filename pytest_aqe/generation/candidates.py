"""A test that may be kept, and the file that holds such tests."""

import ast
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_aqe.generation.seeds import parse
from pytest_aqe.generation.writing import KNOWN

_IMPORTS = KNOWN | {
    **{name: f"from hypothesis import {name}" for name in ("given", "settings")},
    "st": "from hypothesis import strategies as st",
}
_FAR = re.compile(r"__import__\('([\w.]+)', fromlist=\['\*'\]\)\.(\w+)")
_HEAD = '''"""Generated tests of {}.

They pin what the code does today, which need not be what it should do.
"""'''


class Candidate(NamedTuple):
    name: str
    source: str
    """Of one function, which is named `test`."""
    imports: frozenset[str]
    engine: str
    hints: Sequence[str] = ()
    """The mutants that it was made to kill."""

    def named(self) -> str:
        return re.sub(r"(?m)^((?:async )?def) test\(", rf"\1 {self.name}(", self.source, count=1)

    @property
    def asserts_something(self) -> bool:
        """About a value, and not merely that there is one."""
        for node in ast.walk(parse(self.source)):
            if isinstance(node, ast.With) and re.search(
                r"raises\((?!(Base)?Exception\b)|warns\(", ast.unparse(node.items[0])
            ):
                return True
            if isinstance(node, ast.Assert) and not _says_nothing(node.test):
                return True
        return False


def _says_nothing(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return (any if isinstance(test.op, ast.Or) else all)(map(_says_nothing, test.values))
    if isinstance(test, ast.Compare) and ast.dump(test.left) == ast.dump(test.comparators[0]):
        return True
    has_value = any(isinstance(each, ast.Name) for each in ast.walk(test))
    return not has_value or bool(re.fullmatch(r".* is not None|callable\(.*\)", ast.unparse(test)))


class Naming:
    def __init__(self) -> None:
        self._taken = Counter[str]()

    def __call__(self, *parts: str) -> str:
        words = (
            re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", " ".join(parts)).strip("_").lower()
        )
        self._taken[name := "test_" + re.sub(r"_\d+$|^test_?", "", words)[:70]] += 1
        return name if self._taken[name] == 1 else f"{name}_{self._taken[name]}"


def of_search(found: dict[str, str], own_import: str, naming: Naming) -> Candidate:
    far = {f"from {module} import {name}" for module, name in _FAR.findall(found["source"])}
    source = _FAR.sub(r"\2", found["source"])
    names = {each.id for each in ast.walk(parse(source)) if isinstance(each, ast.Name)}
    imports = {own_import, *far, *(_IMPORTS[name] for name in names & _IMPORTS.keys())}
    return Candidate(
        naming(found["target"], found["about"]),
        source,
        frozenset(imports),
        "search",
        found["hints"],
    )


def _start(node: ast.Import | ast.ImportFrom) -> str:
    return (
        f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
    )


def of_reply(reply: str, naming: Naming) -> Iterator[Candidate]:
    """Each test that a model wrote, with the imports that it uses. Nothing else is taken."""
    blocks = re.findall(r"(?s)```(?:py\w*)?\n(.*?)(?:```|$)", reply) or [reply]
    body = [node for each in blocks for node in parse(each).body]
    imports = {
        (each.asname or each.name).partition(".")[0]: f"{_start(node)}import {ast.unparse(each)}"
        for node in body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for each in node.names
    }
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith(
            "test"
        ):
            name, node.name = naming(node.name), "test"
            used = {"*", *(each.id for each in ast.walk(node) if isinstance(each, ast.Name))}
            own = {"pytest": KNOWN["pytest"]} | imports
            yield Candidate(
                name, ast.unparse(node), frozenset(own[n] for n in used & own.keys()), "model"
            )


def file_of(module: str, candidates: Sequence[Candidate]) -> str:
    def group(line: str) -> int:
        top = line.split()[1].partition(".")[0]
        return 0 if top in sys.stdlib_module_names else 2 if top == module.partition(".")[0] else 1

    imports = sorted(
        {line for each in candidates for line in each.imports}, key=lambda e: (e[0] == "f", e)
    )
    groups = ("\n".join(each for each in imports if group(each) == n) for n in range(3))
    head = "\n\n".join(filter(None, (_HEAD.format(module), *groups)))
    return "\n\n\n".join((head, *(each.named() for each in candidates))) + "\n"
