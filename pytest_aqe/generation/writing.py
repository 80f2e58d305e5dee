"""Turns values into source, and what a call did into assertions."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from itertools import islice
from typing import Any

# What generated source may name, with the import that it then needs.
KNOWN = {
    **{name: f"import {name}" for name in ("datetime", "io", "pytest", "itertools")},
    **{name: f"from collections import {name}" for name in ("Counter", "OrderedDict", "deque")},
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
    "UUID": "from uuid import UUID",
}
_LONGEST, _ITEMS, _ATTRIBUTES = 300, 20, 5
_PLAIN = (type(None), bool, int, str, bytes, float)
_PLACE = re.compile(r"0x[0-9a-f]{6}|/aqe-")


class Writer:
    def __init__(self, names: dict[str, Any], alias: str) -> None:
        """`names`: all that the source may use. The module under test is there as `alias`."""
        self._names, self._alias, self._own = names, alias, vars(names[alias])

    def name_of(self, kind: type) -> str | None:
        """With its module, if it needs one."""
        name, module = kind.__qualname__, kind.__module__
        if module == "builtins":
            return name
        if self._own.get(name) is kind and module == self._own["__name__"]:
            return f"{self._alias}.{name}"
        is_there = getattr(sys.modules.get(module), name, None) is kind
        return f"__import__({module!r}, fromlist=['*']).{name}" if is_there else None

    def source(self, value: Any, depth: int = 0) -> str | None:
        """None if no short source gives an equal value."""
        kind, found = type(value), None
        with suppress(Exception):
            if kind in _PLAIN:
                found = repr(value) if kind is not float or value - value == 0 else None
            elif isinstance(value, Enum):
                found = (own := self.name_of(kind)) and f"{own}.{value.name}"
            elif isinstance(value, type):
                found = self.name_of(value)
            elif (
                isinstance(value, list | tuple | set | frozenset | dict)
                and kind.__eq__ in _EQUALITIES
            ):
                found = self._of_collection(value, depth)
            elif len(text := repr(value)) <= _LONGEST and re.match(r"[\w.]+\(", text):
                found = (
                    text
                    if text.partition("(")[0] not in self._own or text.partition("(")[0] in KNOWN
                    else f"{self._alias}.{text}"
                )
            if found and (kind in _PLAIN or (eval(found, self._names) == value) is True):
                return found if len(found) <= _LONGEST and not _PLACE.search(found) else None
        return None

    def _of_collection(self, value: Any, depth: int) -> str | None:
        if len(value) > _ITEMS or depth > 4:
            return None
        flat = (
            [each for pair in value.items() for each in pair] if isinstance(value, dict) else value
        )
        parts: list[Any] = [self.source(each, depth + 1) for each in flat]
        if None in parts:
            return None
        if isinstance(value, dict):
            return f"{{{', '.join(map(': '.join, zip(parts[::2], parts[1::2], strict=True)))}}}"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(parts))}}}" if parts else "set()"
        inner = ", ".join(parts)
        return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(parts) == 1)})"

    def _equals(self, subject: str, value: Any) -> list[str]:
        if (own := self.source(value)) is None:
            return []
        if type(value) is float and value != round(value, 6):
            return [f"assert {subject} == pytest.approx({value:.9g})"]
        is_one = value is None or isinstance(value, bool | Enum | type)
        return [f"assert {subject} {'is' if is_one else '=='} {own}"]

    def assertions(self, subject: str, value: Any) -> list[str]:
        """It uses up an iterator, as the test will."""
        if isinstance(value, Iterator):
            items = list(islice(value, _ITEMS))
            listed = (
                f"list({subject})"
                if len(items) < _ITEMS
                else f"list(itertools.islice({subject}, {_ITEMS}))"
            )
            return self._equals(listed, items) or self._equals(f"len({listed})", len(items))
        if found := self._equals(subject, value):
            return found
        if isinstance(value, str | bytes):
            return (
                []
                if _PLACE.search(repr(value))
                else self._equals(f"{subject}[:80]", value[:80])
                + self._equals(f"len({subject})", len(value))
            )
        kind: Any = type(value)
        with suppress(Exception):
            if kind.__repr__ is not object.__repr__ and not isinstance(value, set | frozenset):
                found += self._equals(f"repr({subject})", repr(value))
            elif kind.__str__ is not object.__str__:
                found += self._equals(f"str({subject})", str(value))
        with suppress(Exception):
            if not found and hasattr(kind, "__len__"):
                found += self._equals(f"len({subject})", len(value))
        fields = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
        for name in islice((each for each in fields if each[0] != "_"), _ATTRIBUTES):
            with suppress(Exception):
                found += self._equals(f"{subject}.{name}", getattr(value, name))
        return found


_EQUALITIES: list[Any] = [each.__eq__ for each in (list, tuple, set, frozenset, dict)]
