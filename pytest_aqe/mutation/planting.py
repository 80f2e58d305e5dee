"""Puts a mutant into this process. No file is changed, and no bytecode is written."""

import __future__

import gc
import json
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

VARIABLE = "PYTEST_AQE_MUTANT"
PLANTED = ".planted"
"""Beside the file that describes the mutant, once some process has loaded it."""
FEW = 40
"""For up to this many tests, the others in their files are not collected."""
Live = dict[tuple[str, str, int], list[FunctionType]]


def _compile(source: str, path: str, flags: int = 0) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(source, path, "exec", flags, dont_inherit=True)
    return code


def at_import(file: str) -> None:
    """Also called as a test's child process starts. `file` has the paths and the new source."""
    with open(file, "rb") as opened:
        paths, source = json.load(opened)
    usual, realpath, create = SourceFileLoader.get_code, os.path.realpath, os.open

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if realpath(loader.path) not in paths:
            return usual(loader, name)
        os.close(create(file + PLANTED, os.O_CREAT))
        return _compile(source, loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    os.environ[VARIABLE] = file


def live_functions(paths: set[str]) -> Live:
    found: Live = defaultdict(list)
    real: dict[str, str] = {}
    for each in gc.get_objects():
        if type(each) is FunctionType:
            code = each.__code__
            if (name := code.co_filename) not in real:
                real[name] = os.path.realpath(name)
            if real[name] in paths:
                found[real[name], code.co_qualname, code.co_firstlineno].append(each)
    return found


def _within(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _within(each)


def _alone(source: str, home: Any) -> str:
    """The function at its own lines, inside its classes, which mangle private names."""
    classes, _, first, last = home
    rows = source.split("\n")[first - 1 : last]
    indent = rows[0][: len(rows[0]) - len(rows[0].lstrip())]
    heads = [f"{indent[:n]}class {name}:" for n, name in enumerate(classes)] or ["if 1:"] * bool(
        indent
    )
    return "\n".join([""] * (first - 1 - len(heads)) + heads + rows) + "\n"


def swap(live: Live, path: str, source: str, home: Any) -> bool:
    """Gives new code to the function, and to the closures that it has made. False if it cannot."""
    if not (own := live.get((path, home[1], home[2]))):
        return False
    old = own[0].__code__
    try:
        flags = old.co_flags & __future__.annotations.compiler_flag
        codes = list(_within(_compile(_alone(source, home), old.co_filename, flags)))
        keys = [(path, each.co_qualname, each.co_firstlineno) for each in codes]
        for key, code in zip(keys, codes, strict=True):
            for function in live.get(key, ()):
                if Counter(keys)[key] > 1 or function.__code__.co_freevars != code.co_freevars:
                    return False
                function.__code__ = code
    except (SyntaxError, ValueError):
        return False
    return (path, home[1], home[2]) in keys
