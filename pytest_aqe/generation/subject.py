"""A module that needs tests: what is missing in it, and where its tests go."""

import builtins
import keyword
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_aqe.generation.writing import KNOWN
from pytest_aqe.mutation.mutants import Mutant


class Subject(NamedTuple):
    path: str
    module: str
    source: bytes
    missing: frozenset[int]
    """The lines that no test runs."""
    branches: frozenset[tuple[int, int]]
    """Those that none takes, where branches are measured."""
    mutants: list[Mutant]
    living: frozenset[str]
    """The keys of those that no test kills, as far as is known."""
    near: list[str]
    """The files of the tests that run most of it."""
    test_file: str

    @property
    def alias(self) -> str:
        name = self.module.rpartition(".")[2]
        is_taken = name in (
            *KNOWN,
            "result",
            "subject",
            "given",
            "value",
            "st",
            "settings",
        ) or name.startswith("test")
        return f"{name}_" if is_taken or keyword.iskeyword(name) or name in dir(builtins) else name

    @property
    def own_import(self) -> str:
        package, _, name = self.module.rpartition(".")
        return f"{f'from {package} ' if package else ''}import {name}" + f" as {self.alias}" * (
            self.alias != name
        )


def module_of(root: Path, path: str) -> tuple[str, str]:
    """The folder from which it is imported, and its name."""
    file = PurePosixPath(path)
    top = next(
        (each for each in file.parents if not (root / each / "__init__.py").exists()),
        file.parents[-1],
    )
    return str(top), ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__")


def test_file_for(root: Path, module: str, near: Sequence[str], all_tests: Collection[str]) -> str:
    """Beside the nearest tests, named as they are, and never a file that is there."""
    usual = Counter(str(PurePosixPath(each).parent) for each in all_tests).most_common(1)
    folder = (
        PurePosixPath(near[0]).parent if near else PurePosixPath(usual[0][0] if usual else "tests")
    )
    is_suffix = sum(each.endswith("_test.py") for each in all_tests) * 2 > len(all_tests)
    # Where tests are in no package, two files of one name cannot be collected together.
    stem, taken = (
        module.split(".", 1)[-1].replace(".", "_").strip("_"),
        {PurePosixPath(e).name for e in all_tests},
    )
    stems = (f"{stem}_generated{f'_{n}' * (n > 1)}" for n in count(1))
    names = (f"{each}_test.py" if is_suffix else f"test_{each}.py" for each in stems)
    return next(
        str(folder / each)
        for each in names
        if each not in taken and not (root / folder / each).exists()
    )
