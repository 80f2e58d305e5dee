"""Looks inside objects without running any of their code."""

import gc
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from functools import lru_cache, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any
from zlib import crc32

from pytest_aqe.record.audit import address

ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes, range, type(...)))
LRU_CACHE: type = type(lru_cache(len))
# The end of a label that tells apart keys which differ only in identity.
LOOKALIKE = re.compile(r"\0\d+\0")
# Bookkeeping that Python and pytest add to namespaces as they go.
NOISE = frozenset((
    "__warningregistry__", "__slotnames__", "__annotations__", "__annotations_cache__",
    "__annotate_func__", "__abstractmethods__", "_abc_impl", "__builtins__", "__spec__",
    "__loader__", "__path__", "__all__", "pytestmark", "__dataclass_fields__",
    "__dataclass_params__", "__orig_bases__", "__parameters__", "__signature__",
))  # fmt: skip
# Their insides change all the time, and not because a test meant them to.
_MACHINERY = (
    "_pytest", "pytest", "pluggy", "typing", "_thread", "threading", "hypothesis", "concurrent",
    "asyncio", "_asyncio", "multiprocessing", "queue", "_queue", "selectors", "importlib",
)  # fmt: skip
# Objects written in C whose state shows only through their own methods.
_READINGS: dict[str, Callable[[Any], object]] = {
    "itertools.count": repr,
    "_io.StringIO": lambda stream: stream.getvalue(),
    "_io.BytesIO": lambda stream: crc32(stream.getvalue()),
    "builtins.bytearray": crc32,
    "array.array": crc32,
    "numpy.ndarray": lambda array: crc32(array.tobytes()) if array.nbytes < 1 << 16 else 0,
    "sqlite3.Connection": lambda connection: connection.total_changes,
    "builtins.generator": lambda steps: steps.gi_frame and steps.gi_frame.f_lasti,
    "queue.Queue": lambda queue: len(queue.queue),
    "_queue.SimpleQueue": lambda queue: queue.qsize(),
    "asyncio.queues.Queue": lambda queue: queue.qsize(),
    "threading.Event": lambda event: event.is_set(),
    "concurrent.futures.thread.ThreadPoolExecutor": lambda pool: pool._shutdown,
    "concurrent.futures.process.ProcessPoolExecutor": lambda pool: pool._shutdown_thread,
    "_random.Random": lambda random: hash(sys.modules["_random"].Random.getstate(random)),
    "_contextvars.ContextVar": lambda variable: address(variable.get(None)),
    "logging.Logger": lambda log: (log.level, log.disabled, log.propagate, len(log.filters)),
    "re.Pattern": lambda pattern: (pattern.pattern, pattern.flags),
    "_struct.Struct": lambda layout: layout.format,
    **dict.fromkeys(("operator.itemgetter", "operator.attrgetter", "operator.methodcaller"), repr),
    "decimal.Decimal": repr,
    "datetime.date": repr,
    "datetime.time": repr,
    "datetime.timedelta": repr,
    "datetime.tzinfo": repr,
    "pathlib.PurePath": str,
    "pathlib._local.PurePath": str,
}
_FROZEN_READINGS = ("re.", "_struct.", "operator.", "decimal.", "datetime.", "pathlib.")
_SEQUENCES = (list, tuple, deque)
_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType)
_CACHE_WORDS = ("cache", "memo")
_HEAP_TYPE = 1 << 9


class _WeakOnly:
    __slots__ = ("__weakref__",)


class Shape:
    """How to look into the instances of one class."""

    def __init__(self, kind: type) -> None:
        mro: tuple[Any, ...] = type.__getattribute__(kind, "__mro__")
        names = [f"{_attribute(each, '__module__')}.{_attribute(each, '__name__')}" for each in mro]
        read = next((name for name in names if name in _READINGS), "")
        self.name, self.lineage = names[0], _global_classes(mro)
        self.reading = _READINGS.get(read)
        self.is_veiled = read in ("sqlite3.Connection", "builtins.generator")
        """Its reading shows that it has changed, but not what is in it."""
        self.frozen = read.startswith(_FROZEN_READINGS)
        self.container: Any = next(
            (each for each in mro if any(each is c for c in (dict, set, frozenset, *_SEQUENCES))),
            None,
        )
        self.is_thread_local = "_thread._local" in names
        self.closed = not self.is_thread_local and (
            issubclass(kind, type | ModuleType | Enum | CodeType | BuiltinFunctionType)
            or self.name.partition(".")[0] in _MACHINERY
        )
        self.slots = [
            slot
            for each in mro
            if _attribute(each, "__flags__") & _HEAP_TYPE
            for slot in _attribute(each, "__dict__").values()
            if type(slot) is MemberDescriptorType and not slot.__name__.startswith("__")
        ]
        self.is_mapping = "collections.abc.Mapping" in names
        self.has_identity = not any("__eq__" in _attribute(e, "__dict__") for e in mro[:-1])
        self._has_getattr = any("__getattr__" in _attribute(each, "__dict__") for each in mro)
        self._classes = [_attribute(each, "__dict__") for each in mro]
        # The descriptor that Python made, passing over any that a proxy class defines.
        getters = (each.get("__dict__") for each in self._classes)
        self.dict_getter: Any = next((g for g in getters if type(g) in _DESCRIPTORS), None)
        # A class in C that was made at run time has a module too, but room for more than its slots.
        in_python = "__module__" in _attribute(kind, "__dict__") and bool(
            self.slots
            or self.is_thread_local
            or issubclass(kind, (str, bytes, int, float))
            or _attribute(kind, "__basicsize__") <= _WeakOnly.__basicsize__
        )
        self.opaque = not (self.container or in_python or self.dict_getter or kind is object)

    def computes(self, name: str) -> bool:
        """Whether the class makes this attribute when asked, as a cached_property does."""
        return self._has_getattr or self.has_descriptor(name)

    def has_descriptor(self, name: str) -> bool:
        found = next((each[name] for each in self._classes if name in each), None)
        is_descriptor = type(found) is not FunctionType and hasattr(type(found), "__get__")
        return is_descriptor and type(found) is not MemberDescriptorType


_attribute = type.__getattribute__
_shapes: dict[int, tuple[type, Shape]] = {}


def _global_classes(classes: Iterable[type]) -> list[tuple[str, str]]:
    named = ((_attribute(each, "__module__"), _attribute(each, "__qualname__")) for each in classes)
    return [(str(module), name.partition(".")[0]) for module, name in named if "<" not in name]


def lineage(value: object) -> list[tuple[str, str]]:
    """The module and global name of each class that the class or instance derives from."""
    if issubclass(type(value), type):
        return _global_classes(_attribute(value, "__mro__"))
    return shape_of(value).lineage


def shape_of(value: object) -> Shape:
    kind = type(value)
    if (known := _shapes.get(address(kind))) is None:
        known = kind, Shape(kind)
        if "<locals>" not in _attribute(kind, "__qualname__"):  # let those be collected
            _shapes[address(kind)] = known
    return known[1]


def is_cache_name(name: str) -> bool:
    return any(word in name.lower() for word in _CACHE_WORDS)


def is_cached_attribute(shape: Shape, name: str) -> bool:
    return is_cache_name(name) or shape.has_descriptor(name)


def is_test_case(kind: type) -> bool:
    return any(_attribute(each, "__name__") == "TestCase" for each in _attribute(kind, "__mro__"))


def can_change(value: Any, shape: Shape, depth: int = 0) -> bool:
    """False for what is not worth watching: it is fixed, and holds nothing that is not."""
    kind = type(value)
    if kind is FunctionType:
        code = value.__code__
        if "is_hypothesis_test" in value.__dict__:
            return False  # Hypothesis keeps its books there
        if depth > 3 or code.co_name in code.co_names or code.co_name in code.co_freevars:
            return True  # it may keep things in its own attributes
        defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        held = [each for each in defaults if type(each) not in ATOMS]
        if value.__closure__:
            held += gc.get_referents(*value.__closure__)
        # A plain value in a closure may be rebound.
        return any(type(e) in ATOMS or can_change(e, shape_of(e), depth + 1) for e in held)
    if kind in (property, classmethod, staticmethod):
        return any(can_change(each, shape_of(each), depth + 1) for each in _wrapped(value))
    if kind is LRU_CACHE:
        return not _is_standard(value)
    if kind in (tuple, frozenset):
        return not ATOMS.issuperset(map(type, value))
    if shape.reading:
        # Any library may draw from the random module's own generator.
        return not shape.frozen and value is not getattr(sys.modules.get("random"), "_inst", None)
    return kind is MethodType or not (shape.closed or shape.opaque or kind is object)


def _is_standard(function: Any) -> bool:
    """Such as urlsplit, whose results no edit can change."""
    module = str(function.__dict__.get("__module__"))
    own = vars(sys.modules.get(module, sys)).get(function.__dict__.get("__name__"))
    return own is function and module.partition(".")[0] in sys.stdlib_module_names


def _wrapped(value: Any) -> list[Any]:
    if type(value) is property:
        return [each for each in (value.fget, value.fset) if each]
    return [value.__func__]


def namespace(value: object, shape: Shape) -> dict[str, Any]:
    if shape.is_thread_local:
        return sys.modules["_thread"]._local.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    if shape.dict_getter and type(own := shape.dict_getter.__get__(value)) is dict:
        return own
    return {}


def slot_values(value: object, shape: Shape) -> Iterator[tuple[str, object]]:
    for slot in shape.slots:
        try:
            yield slot.__name__, slot.__get__(value)
        except AttributeError:
            continue


def cached_results(wrapper: Any) -> dict[Any, Any]:
    """The content of an lru_cache, which only the garbage collector can list."""
    held = gc.get_referents(wrapper)
    table = [each for each in held if type(each) is dict and each is not wrapper.__dict__][-1]
    if wrapper.cache_info().maxsize is None:
        return dict(table)
    after = {address(each): held[place + 1] for place, each in reversed([*enumerate(held[:-1])])}
    return {key: after.get(address(key)) for key in table}


def members(value: Any, shape: Shape, label: Callable[[object], str]) -> dict[str, Any]:
    """What the object refers to. Attribute names start with a dot."""
    kind = type(value)
    found: dict[str, Any] = {}
    if kind is FunctionType:
        found = {"." + name: each for name, each in value.__dict__.items() if name not in NOISE}
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            found.update(("." + name, each) for each in gc.get_referents(cell))
        code, defaults = value.__code__, value.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount][::-1]
        for name, each in (
            *zip(names, defaults[::-1], strict=False),
            *(value.__kwdefaults__ or {}).items(),
        ):
            found["." + name] = each
        return found
    if kind is LRU_CACHE:
        found = _labelled(cached_results(value).items(), label)
        return found | {".__wrapped__": value.__dict__.get("__wrapped__")}
    if kind in (property, classmethod, staticmethod):
        return {f"#{place}": each for place, each in enumerate(_wrapped(value))}
    if kind is MethodType:
        return {".__self__": value.__self__, ".__func__": value.__func__}
    if kind is partial:
        return {".func": value.func, ".args": value.args, ".keywords": value.keywords}
    if shape.container is dict:
        found = _labelled(list(dict.items(value)), label)
    elif shape.container in _SEQUENCES:
        found = {f"#{place}": each for place, each in enumerate(shape.container.__iter__(value))}
    elif shape.container:
        found = {label(each): each for each in list(shape.container.__iter__(value))}
    for name, each in (*namespace(value, shape).items(), *slot_values(value, shape)):
        if name not in NOISE:
            found[f".{name}"] = each
    return found


def _labelled(pairs: Collection[tuple[Any, Any]], label: Callable[[object], str]) -> dict[str, Any]:
    found = {label(key): each for key, each in pairs}
    if len(found) < len(pairs):
        found = {}
        for key, each in pairs:
            found[free_label(label(key), found)] = each
    return found


def free_label(label: str, taken: Collection[str]) -> str:
    return f"{label}\0{len(taken)}\0" if label in taken else label


def reading(value: object, shape: Shape) -> object:
    assert shape.reading
    try:
        return shape.reading(value)
    except Exception:  # such as a closed stream
        return None
