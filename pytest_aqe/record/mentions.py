"""Which identifiers the functions behind some lines hold."""

import re
from collections import Counter
from collections.abc import Iterator
from opcode import opmap, opname
from operator import itemgetter
from types import CodeType

from pytest_aqe.record.state import Mentions, Names, Watched
from pytest_aqe.record.tracer import IS_FUNCTION, Masks


def _any_of(*names: str) -> re.Pattern[bytes]:
    return re.compile(b"[%s]" % re.escape(bytes(opmap[name] for name in names)))


_STORE_ATTRIBUTE = _any_of("STORE_ATTR", "DELETE_ATTR")
_STORE_GLOBAL = _any_of("STORE_GLOBAL", "DELETE_GLOBAL")
_SETTERS = frozenset(("setattr", "delattr", "patch", "globals", "vars", "__dict__", "reload"))
_LINE = itemgetter(2)
_COMMON = 15
_NONE = frozenset[str]()
_NOTHING = Mentions(_NONE, _NONE)


def _lines(code: CodeType) -> int:
    return sum([1 << line for line in set(map(_LINE, code.co_lines())) if line])


def _walk(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is CodeType:
            yield from _walk(each)


class Codes:
    """The code objects of one module."""

    def __init__(self, path: str, module: CodeType) -> None:
        self.path, self._own = path, "/" + path
        self.body = 0
        """The lines outside functions."""
        self.functions: list[tuple[int, CodeType]] = []
        self._bodies = []
        for code in _walk(module):
            if code.co_name == "__annotate__":
                continue
            nested = "<locals>" in code.co_qualname
            if nested or code.co_flags & IS_FUNCTION:
                self.functions.append((_lines(code), code))
            else:
                self._bodies.append(code)
            # A lambda or a comprehension is part of the statement that holds it.
            if not nested and (code.co_name[0] == "<" or not code.co_flags & IS_FUNCTION):
                self.body |= _lines(code)
        self._function_lines = [lines for lines, _ in self.functions]
        self._generation = -1
        self._relevant: dict[int, Mentions] = {}
        self._by_function: dict[int, tuple[tuple[str, ...], Names]] = {}
        self._by_lines: dict[int, Mentions] = {}

    def one_liners(self) -> list[tuple[int, CodeType]]:
        """Functions whose lines run at import too, whether or not they are called."""
        found = []
        for lines, code in self.functions:
            shared = lines & self.body
            if shared and shared.bit_length() == lines.bit_length() and code.co_name[0] != "<":
                found.append((1 << lines.bit_length() - 1, code))
        return found

    def mentions(self, lines: int, watched: Watched) -> Mentions:
        """Only those that matter to what is watched, since that makes the sets far smaller."""
        if self._generation != watched.generation:
            self._generation, self._by_lines, self._relevant = watched.generation, {}, {}
        if (found := self._by_lines.get(lines)) is None:
            ran = [place for place, own in enumerate(self._function_lines) if own & lines]
            for place in ran:
                if place not in self._relevant:
                    self._relevant[place] = self._of_function(place, watched)
            if len(self._by_lines) > 256:
                self._by_lines.clear()
            found = self._by_lines[lines] = _union([self._relevant[place] for place in ran])
        return found

    def _of_function(self, place: int, watched: Watched) -> Mentions:
        # Kept for each function that has run, so with no set where a tuple or nothing will do.
        if place not in self._by_function:
            found = self._read(self.functions[place][1])
            self._by_function[place] = tuple(found.all), found.assigning or _NONE
        names, assigning = self._by_function[place]
        relevant = watched.names.intersection(names) or _NONE
        return Mentions(relevant, assigning) if relevant or assigning else _NOTHING

    def lines_with(self, names: Names) -> Masks:
        """For each of the names, the lines of the functions that mention it and have run."""
        found: Masks = {}
        for place, (own, _) in self._by_function.items():
            for name in names.intersection(own):
                found[name] = found.get(name, 0) | self._function_lines[place]
        return found

    def mentions_at_import(self) -> Mentions:
        return _union([self._read(code) for code in self._bodies])

    def _read(self, code: CodeType) -> Mentions:
        # A decorated function or a method reaches its own state without naming it.
        names = {*code.co_names, code.co_name, code.co_qualname.partition(".")[0]}
        sets_by_call = not _SETTERS.isdisjoint(code.co_names)
        if sets_by_call or "getattr" in names:
            strings = (each for each in code.co_consts if type(each) is str and len(each) < 200)
            names.update(part for each in strings for part in each.split("."))
        operations = code.co_code[::2]
        assigned = names if sets_by_call else _assigned_attributes(code, operations)
        assigning = {*names, *("=" + name for name in assigned)} if assigned else set()
        if _STORE_GLOBAL.search(operations) or "globals" in names:
            assigning.add(self._own)
        names.add(self._own)
        return Mentions(names, assigning)


def _assigned_attributes(code: CodeType, operations: bytes) -> set[str]:
    """Those of anything but `self`, which is never a module and seldom a class."""
    assigned = set()
    for found in _STORE_ATTRIBUTE.finditer(operations):
        has_self = code.co_varnames[:1] == ("self",)
        before = found.start() - 1
        load, argument = opname[operations[before]], code.co_code[2 * before + 1]
        if load == "EXTENDED_ARG":
            return set(code.co_names)
        if load.count("LOAD_FAST") + load.count("STORE_FAST") > 1:
            argument &= 15  # two instructions in one, of which we want the second
        if not (has_self and "LOAD_FAST" in load and argument == 0):
            assigned.add(code.co_names[code.co_code[2 * found.start() + 1]])
    return assigned


def _union(many: list[Mentions]) -> Mentions:
    if len(many := [each for each in many if each is not _NOTHING]) == 1:
        return many[0]
    return Mentions(*(set().union(*part) for part in zip(*many, strict=True))) if many else _NOTHING


class CodeIndex:
    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._users = Counter[str]()
        self._counted: set[str] = set()
        self.modules: dict[str, Codes] = {}

    def is_common(self, name: str) -> bool:
        for path in self.modules.keys() - self._counted:
            self._counted.add(path)
            for _, code in self.modules[path].functions:
                self._users.update(code.co_names)
        return self._users[name] > _COMMON

    def lines_with(self, names: Names) -> dict[str, Masks]:
        found = ((path, codes.lines_with(names)) for path, codes in self.modules.items())
        return {path: lines for path, lines in found if lines}

    def mentions(self, lines: Masks, *more: Mentions) -> Mentions:
        known = self.modules
        found = [
            known[path].mentions(mask, self._watched)
            for path, mask in lines.items()
            if path in known
        ]
        return _union([*found, *more])
