"""Hashes a value so that the same value gives the same hash in every process."""

import gc
import re
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType
from typing import Any
from weakref import ReferenceType

from pytest_aqe import fingerprints
from pytest_aqe.evidence import UNKNOWN
from pytest_aqe.record import objects
from pytest_aqe.record.audit import address
from pytest_aqe.record.objects import ATOMS, Shape

_MAX_PARTS = 4000
_SERIAL = re.compile(r"(?<=_)\d+\b")
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}|\b\d{13,}\b")


class _CannotDescribe(Exception):
    pass


class Description:
    def __init__(
        self, known: Callable[[object], str | None], is_third_party: Callable[[Shape], bool]
    ) -> None:
        """`known` names the objects that were there from the start."""
        self._known, self._is_third_party = known, is_third_party
        self._parts: list[str] = []
        self._seen: dict[int, object] = {}

    def hash(self, value: object, without_serials: bool = False) -> str:
        """UNKNOWN for what is too big, or keeps its state where we cannot look.

        A serial is the number in a name such as "field_12".
        """
        try:
            self._describe(value, False)
        except (_CannotDescribe, RecursionError, ValueError):
            return UNKNOWN
        text = "\0".join(self._parts)
        return fingerprints.of_text(_SERIAL.sub("", text) if without_serials else text)[:12]

    def _label(self, key: object) -> str:
        if type(key) in ATOMS:
            return repr(key)
        return Description(self._known, self._is_third_party).hash(key)

    def _describe(self, value: Any, is_in_foreign: bool) -> None:
        kind, parts = type(value), self._parts
        if kind in ATOMS:
            parts.append(repr(value))
            return
        if len(parts) > _MAX_PARTS:
            raise _CannotDescribe
        if (name := self._known(value)) is not None or address(value) in self._seen:
            parts.append(name or "again")
            return
        shape = objects.shape_of(value)
        parts.append(shape.name)
        is_foreign = self._is_third_party(shape)
        if shape.is_veiled:
            raise _CannotDescribe
        if shape.reading:
            parts.append(_ADDRESS.sub("", repr(objects.reading(value, shape))))
        elif issubclass(kind, ReferenceType):
            self._describe(ReferenceType.__call__(value), is_in_foreign)
        elif kind is MappingProxyType:
            self._describe(gc.get_referents(value)[0], is_in_foreign)
        elif shape.closed:
            parts.append(_name(value, shape))
        elif shape.opaque and kind not in (MethodType, property):
            if not shape.name.endswith(("descriptor", "wrapper", "getter")):
                raise _CannotDescribe
        elif shape.container or not (is_foreign and is_in_foreign):
            self._describe_members(value, shape, is_in_foreign or is_foreign)

    def _describe_members(self, value: Any, shape: Shape, is_in_foreign: bool) -> None:
        kind, parts = type(value), self._parts
        if kind is not tuple:  # Python shares equal tuples as it pleases
            self._seen[address(value)] = value
        if kind is FunctionType:
            parts.append(_behaviour(value.__code__))
        elif issubclass(kind, (str, int, float, bytes)):
            parts += (b.__repr__(value) for b in (str, int, float, bytes) if issubclass(kind, b))
        inside = objects.members(value, shape, self._label)
        if shape.container in (set, frozenset):
            parts += sorted(inside)
            return
        for key, each in inside.items():
            # What it has cached so far depends on who has used it.
            is_cached = key[0] == "." and (
                objects.is_cached_attribute(shape, key[1:])
                or (type(each) is kind and shape.computes(key[1:]) and self._is_twig(each, shape))
            )
            if not is_cached:
                parts.append(key)
                self._describe(each, is_in_foreign)

    def _is_twig(self, value: object, shape: Shape) -> bool:
        """Whether it is a bare part of a tree that grows an attribute for each name asked of it."""
        if shape.slots or shape.container not in (None, tuple) or self._known(value):
            return False
        found = {address(value)}
        for twig in (queue := [value]):
            for each in objects.namespace(twig, shape).values():
                if type(each) is not type(value):
                    return False
                if not (address(each) in found or address(each) in self._seen or self._known(each)):
                    found.add(address(each))
                    queue.append(each)
        return True


def _behaviour(code: CodeType) -> str:
    """Code from a source file is traced whenever it runs. Generated code is not."""
    if code.co_filename.endswith(".py"):
        return code.co_qualname
    return code.co_code.hex() + repr([each for each in code.co_consts if type(each) in ATOMS])


def _name(value: Any, shape: Shape) -> str:
    if issubclass(type(value), type):
        return ".".join(
            str(type.__getattribute__(value, n)) for n in ("__module__", "__qualname__")
        )
    if type(value) is BuiltinFunctionType:
        return value.__qualname__
    own = objects.namespace(value, shape)
    return str(own.get("__name__") or own.get("_name_") or "")
