"""Which identifiers the functions behind some lines hold."""

from collections.abc import Iterator
from opcode import opmap
from types import CodeType

from pytest_aqe.record.state import Mentions
from pytest_aqe.record.tracer import Masks

_STORE_ATTRIBUTE = frozenset(opmap[name] for name in ("STORE_ATTR", "DELETE_ATTR"))
_STORE_GLOBAL = frozenset(opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL"))
_SETTERS = frozenset(("setattr", "delattr", "patch", "globals", "vars", "__dict__", "reload"))
_IS_FUNCTION = 0x1  # CO_OPTIMIZED, which module and class bodies lack
_NOTHING = Mentions(frozenset(), frozenset())


def _lines(code: CodeType) -> int:
    return sum({1 << line for _, _, line in code.co_lines() if line})


def _walk(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is CodeType:
            yield from _walk(each)


class Codes:
    """The code objects of one module."""

    def __init__(self, path: str, module: CodeType) -> None:
        self.path = path
        self.body = 0
        """The lines outside functions."""
        self.functions: list[tuple[int, CodeType]] = []
        self._bodies = []
        for code in _walk(module):
            if code.co_name == "__annotate__":
                continue
            nested = "<locals>" in code.co_qualname
            if nested or code.co_flags & _IS_FUNCTION:
                self.functions.append((_lines(code), code))
            else:
                self._bodies.append(code)
            # A lambda or a comprehension is part of the statement that holds it.
            if not nested and (code.co_name[0] == "<" or not code.co_flags & _IS_FUNCTION):
                self.body |= _lines(code)
        self._by_function: dict[int, Mentions] = {}
        self._by_lines: dict[int, Mentions] = {}

    def one_liners(self) -> list[tuple[int, CodeType]]:
        """Functions whose lines run at import too, whether or not they are called."""
        found = []
        for lines, code in self.functions:
            shared = lines & self.body
            if shared and shared.bit_length() == lines.bit_length() and code.co_name[0] != "<":
                found.append((1 << lines.bit_length() - 1, code))
        return found

    def mentions(self, lines: int) -> Mentions:
        if (found := self._by_lines.get(lines)) is None:
            ran = [place for place, (own, _) in enumerate(self.functions) if own & lines]
            for place in ran:
                if place not in self._by_function:
                    self._by_function[place] = self._read(self.functions[place][1])
            found = _union([self._by_function[place] for place in ran])
            if len(self._by_lines) > 256:
                self._by_lines.clear()
            self._by_lines[lines] = found
        return found

    def mentions_at_import(self) -> Mentions:
        return _union([self._read(code) for code in self._bodies])

    def _read(self, code: CodeType) -> Mentions:
        # A decorated function or a method reaches its own state without naming it.
        names = {*code.co_names, code.co_name, *code.co_qualname.split(".")[:1]}
        operations = set(code.co_code[::2])
        if "getattr" in names or not _SETTERS.isdisjoint(names):
            strings = (each for each in code.co_consts if type(each) is str and len(each) < 200)
            names.update(part for each in strings for part in each.split("."))
        assigning: set[str] = set()
        if operations & _STORE_ATTRIBUTE or not _SETTERS.isdisjoint(names):
            assigning |= names
        if operations & _STORE_GLOBAL or "globals" in names:
            assigning.add("/" + self.path)
        return Mentions(frozenset(names), frozenset(assigning))


def _union(many: list[Mentions]) -> Mentions:
    if len(many) == 1:
        return many[0]
    return Mentions(*(set().union(*part) for part in zip(*many, strict=True))) if many else _NOTHING


class CodeIndex:
    def __init__(self) -> None:
        self.modules: dict[str, Codes] = {}

    def mentions(self, lines: Masks, *more: Mentions) -> Mentions:
        known = self.modules
        found = [known[path].mentions(mask) for path, mask in lines.items() if path in known]
        return _union([*found, *more])
