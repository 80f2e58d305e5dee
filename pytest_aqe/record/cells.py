"""Cheap checks of whether an object, or anything inside it, has changed since the last look."""

import gc
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from operator import is_not
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pytest_aqe.evidence import EMPTY, RESET
from pytest_aqe.record import objects
from pytest_aqe.record.audit import address
from pytest_aqe.record.digests import Description
from pytest_aqe.record.objects import ATOMS, LRU_CACHE, Shape, is_cache_name

ABSENT = object()
_END = (object(),)
# A global such as a web application leads to most of the heap. Look no further than this.
_MAX_NODES, _MAX_GROWN, _MAX_DEPTH, _MAX_LENGTH = 300, 60, 8, 20_000
_UNIQUE = "@"


class Change(NamedTuple):
    place: str
    old: object
    new: object
    is_fill: bool
    memo: str
    """The name that would have to be a memo for this to count as a fill."""
    authors: Collection[str] = ()
    """Where a framework may have done it: the names that the project's code would have changed."""


_UNCHANGED: tuple[list[Change], set[str]] = [], set()


class _Live:
    """Iterates afresh each time, as a dict's view does."""

    __slots__ = ("arguments", "produce")

    def __init__(self, produce: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        self.produce, self.arguments = produce, arguments

    def __iter__(self) -> Iterator[Any]:
        return iter(self.produce(*self.arguments))


def differs(views: Iterable[Iterable[Any]], seen: list[Any]) -> bool:
    """By identity, which runs no code of the objects and stays in C. The views end in a marker."""
    return any(map(is_not, chain.from_iterable(views), seen))


def _slots(value: object, shape: Shape) -> list[object]:
    return [each for _, each in objects.slot_values(value, shape)]


def _cache_counts(wrapper: Any) -> object:
    return wrapper.cache_info()[1:]


class Node:
    """One watched object."""

    __slots__ = (
        "_labels", "aliases", "cell", "children", "depth", "is_cache", "is_foreign",
        "members", "name", "parent", "place", "read", "reading", "seen", "shape",
        "value", "views",
    )  # fmt: skip

    def __init__(self, cell: "Cell", value: Any, shape: Shape, parent: "Node | None", label: str):
        self.cell, self.value, self.shape = cell, value, shape
        self.place: str = parent.place + label if parent else cell.key
        self.depth: int = parent.depth + 1 if parent else 0
        self.name: str = label[1:] if label[0] == "." or not parent else parent.name
        self.children: dict[str, Node] = {}
        self.parent = parent
        self.aliases: frozenset[str] = frozenset()
        """Identifiers that lead here without passing the top of its cell."""
        self.is_cache: bool = (
            type(value) is LRU_CACHE
            or bool(parent and parent.is_cache and label[0] == ".")  # its parts, not its entries
            or is_cache_name(self.name + shape.name)
        )
        self.is_foreign: bool = bool(parent and parent.is_foreign) or cell.heap.is_third_party(
            shape
        )
        self.read: Callable[[], object] | None = None
        self.views: list[Iterable[Any]] = []
        self._choose_views()
        self.members: dict[str, Any] = {}
        self._labels: dict[int, tuple[object, str]] = {}
        self.look()

    def _choose_views(self) -> None:
        value, shape, kind, views = self.value, self.shape, type(self.value), self.views
        if shape.reading:
            self.read = lambda: objects.reading(value, shape)
        elif kind is LRU_CACHE:
            self.read = lambda: _cache_counts(value)
        elif shape.container and shape.container.__len__(value) > _MAX_LENGTH:
            self.read = lambda: shape.container.__len__(value)
        elif kind is FunctionType:
            views.append(value.__dict__.values())
            if value.__closure__:
                views.append(_Live(gc.get_referents, *value.__closure__))
        else:
            if shape.container is dict:
                views += dict.keys(value), dict.values(value)
            elif shape.container in (list, set, deque):
                plain = kind is shape.container
                views.append(value if plain else _Live(shape.container.__iter__, value))
            if shape.dict_getter or shape.is_thread_local:
                views.append(objects.namespace(value, shape).values())
            if shape.slots:
                views.append(_Live(_slots, value, shape))
        views.append(_END)

    def look(self) -> None:
        self.seen = list(chain.from_iterable(self.views))
        self.reading = self.read() if self.read else None
        if self.read and type(self.value) is not LRU_CACHE:
            self.members = {"=": self.reading}
        else:
            self.members = objects.members(self.value, self.shape, self._label)

    def update(self) -> list[tuple[str, object, object]]:
        """Look again, and return each label with what it held before and holds now."""
        if (added := self._added_entries()) is not None:
            return added
        before = self.members
        self.look()
        now = self.members
        return [(k, before.get(k, ABSENT), now.get(k, ABSENT)) for k in changed_keys(before, now)]

    def _added_entries(self) -> list[tuple[str, object, object]] | None:
        """A cache that only grows would otherwise cost more with each entry."""
        table, size = self.value, len(self.members)
        if type(table) is not dict or self.read or len(table) <= size:
            return None
        if differs((islice(table, size), islice(table.values(), size), _END), self.seen):
            return None
        self.seen = list(chain.from_iterable(self.views))
        added: list[tuple[str, object, object]] = []
        for key, value in list(islice(table.items(), size, None)):
            label = objects.free_label(self._label(key), self.members)
            self.members[label] = value
            added.append((label, ABSENT, value))
        return added

    def _label(self, key: object) -> str:
        if type(key) is str:
            return "'" + key
        if (known := self._labels.get(address(key))) is None:
            if len(self._labels) > 2 * len(self.seen) + 1000:
                self._labels.clear()
            known = self._labels[address(key)] = key, self.cell.heap.label(key)
        return known[1]

    def has_changed(self) -> bool:
        return self.read() != self.reading if self.read else differs(self.views, self.seen)

    def hides(self, label: str, value: object) -> bool:
        """A framework's private attributes and helper objects are its own business."""
        if label.startswith("._") and not (self.is_cache or self.shape.is_mapping):
            return True
        shape = objects.shape_of(value)
        return self.cell.heap.is_third_party(shape) and not (shape.container or shape.is_mapping)

    def is_noise(self, label: str, old: object, new: object) -> bool:
        if self.is_cache and self.shape.container is deque:
            return True  # a cache's record of use
        if self.is_cache and label[0] == _UNIQUE:
            return True  # no other test has the key
        # A framework's lazy attributes come from its own code, which no edit reaches.
        return self.is_foreign and (
            self.hides(label, None) or (label[0] == "." and self.shape.computes(label[1:]))
        )

    def _is_lazy(self, label: str, old: object, new: object) -> bool:
        """Whether it is the work of a cached_property or a caching __getattr__, or its reset."""
        if label[0] != "." or not (old is ABSENT or new is ABSENT):
            return False
        return self.shape.computes(label[1:])

    def readers(self) -> set[str]:
        above = self.parent.readers() if self.parent else self.cell.names
        return above | self.aliases

    def change(self, label: str, old: object, new: object) -> Change:
        is_attribute, name = label[0] == ".", label[1:]
        is_fill = self.is_cache or (is_attribute and is_cache_name(name))
        memo = ""
        if (old is ABSENT or old is None) and label[0] != "#":
            memo = name if is_attribute else self.name
            is_fill |= type(self.value) is FunctionType or (self.is_foreign and name[:1] == "_")
            # Merely looking into a defaultdict leaves an empty entry.
            is_fill |= (
                type(self.value) is defaultdict and type(new) in (list, set, dict) and not new
            )
        elif is_attribute and (new is ABSENT or new is None):
            memo = name
        is_fill |= self._is_lazy(label, old, new)
        if is_fill and new is ABSENT:
            return Change(RESET, None, RESET, True, "")
        is_frameworks = self.is_foreign or self.cell.is_frameworks
        authors = {self.name, *self.readers()} if is_frameworks else ()
        return Change(self.place + label, old, new, is_fill, memo, authors)


class Heap:
    """All watched objects. Each belongs to the first cell that reached it."""

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.packages: set[str] = set()
        """The top-level names of the project's modules."""

    def is_third_party(self, shape: Shape) -> bool:
        package = shape.name.partition(".")[0]
        return package not in self.packages and package not in sys.stdlib_module_names

    def is_foreign_package(self, name: str) -> bool:
        return name in sys.modules and not (
            name in self.packages or name in sys.stdlib_module_names
        )

    def _known(self, held: set[str], value: object) -> str | None:
        """The place of an object that was there from the start."""
        for module, name in objects.lineage(value):
            if module.partition(".")[0] in self.packages:
                held.add(name)
        if type(value) is ModuleType:
            held.add(f"={vars(value).get('__name__')}")
        node = self.nodes.get(address(value))
        if node is None or not node.cell.is_original(node):
            return None
        held.update(node.readers(), node.cell.space.names if node.cell.space else ())
        return node.place

    def label(self, key: object) -> str:
        return _UNIQUE if self._is_unique(key) else self.digest(key)

    def _is_unique(self, key: Any) -> bool:
        """Whether it equals only itself, and is not one of the objects that tests share."""
        if type(key) is weakref.ref:
            key = key()
        if type(key) in ATOMS or address(key) in self.nodes or type(key) is FunctionType:
            return False
        if issubclass(type(key), tuple):
            return any(map(self._is_unique, key))
        shape = objects.shape_of(key)
        return shape.has_identity and not shape.closed

    def digest(
        self, value: object, without_serials: bool = False, held: set[str] | None = None
    ) -> str:
        """`held` is given the names of the globals and classes that the value refers to."""
        if value is ABSENT or value is None:
            return EMPTY[value is None]
        known = partial(self._known, set() if held is None else held)
        return Description(known, self.is_third_party).hash(value, without_serials)


class Cell:
    """A global or a class attribute, with all that can be reached from it."""

    def __init__(self, heap: Heap, key: str, name: str, value: object, is_original: bool) -> None:
        self.heap, self.key = heap, key
        self.names = {name}
        """The identifiers through which code can get at it."""
        self.is_frameworks = name.startswith("__") and heap.is_foreign_package(name.split("_")[2])
        """A framework keeps it in a class of the project's, as it does `__pydantic_fields__`."""
        self.space: Namespace | None = None
        """The module or class that holds it."""
        self.links: set[Node] = set()
        """What can be reached from here, but belongs to other cells."""
        self.aliases: set[str] = set()
        """The identifiers that lead to some part of it."""
        self._nodes: dict[int, Node] = {}
        self._original: set[int] = set()
        self._grow([(None, "." + name, value)])
        self._original.update(self._nodes if is_original else ())
        self._flatten()
        self.is_managed = any(node.is_foreign for node in self._nodes.values())
        """A framework changes it too, so it is looked at only where the project's code names it."""

    def is_original(self, node: Node) -> bool:
        """Whether it was there from the start, and so is the same in every run."""
        return address(node.value) in self._original

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def _grow(self, found: Iterable[tuple[Node | None, str, object]]) -> None:
        # Breadth first, so that the limit cuts off the far parts.
        queue = deque(each for each in found if type(each[2]) not in ATOMS)
        while queue and len(self._nodes) < (_MAX_GROWN if self._original else _MAX_NODES) + len(
            self._original
        ):
            parent, label, value = queue.popleft()
            if (known := self.heap.nodes.get(address(value))) is not None:
                if known.cell is not self:
                    self.links |= {known, *known.cell.links}
                continue
            if parent and parent.is_foreign and parent.hides(label, value):
                continue
            shape = objects.shape_of(value)
            if not objects.can_change(value, shape):
                continue
            node = Node(self, value, shape, parent, label)
            self._nodes[address(value)] = self.heap.nodes[address(value)] = node
            if parent:
                parent.children[label] = node
            if node.depth < _MAX_DEPTH:
                inside = node.members.items()
                queue += ((node, key, each) for key, each in inside if type(each) not in ATOMS)

    def _flatten(self) -> None:
        nodes = self._nodes.values()
        self._views = [view for node in nodes for view in node.views]
        self._seen = list(chain.from_iterable(node.seen for node in nodes))
        self._read = [node for node in nodes if node.read]

    def changes(self) -> tuple[list[Change], set[str]]:
        """What has changed since the last call, and the identifiers that lead to it."""
        if not differs(self._views, self._seen) and not (
            self._read and any(node.has_changed() for node in self._read)
        ):
            return _UNCHANGED
        changes, grown, readers = [], [], set()
        for node in [node for node in self._nodes.values() if node.has_changed()]:
            if self._nodes.get(address(node.value)) is not node:
                continue  # it was inside something that has just been replaced
            for label, old, new in node.update():
                if not node.is_noise(label, old, new):
                    changes.append(node.change(label, old, new))
                    readers |= node.readers()
                if label in node.children:
                    self._drop(node.children.pop(label))
                if new is not ABSENT:
                    grown.append((node, label, new))
        # Last, because an object that has only moved must be dropped before it is found again.
        self._grow(grown)
        self._flatten()
        return changes, readers

    def _drop(self, node: Node) -> None:
        del self._nodes[address(node.value)], self.heap.nodes[address(node.value)]
        self._original.discard(address(node.value))
        for child in node.children.values():
            self._drop(child)

    def close(self) -> None:
        for key, node in self._nodes.items():
            del self.heap.nodes[key]
            node.read = None  # it would keep the object alive until the next collection
        self._nodes = {}
        self._flatten()


def changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    changed = [key for key, value in after.items() if before.get(key, ABSENT) is not value]
    return changed + [key for key in before if key not in after]


class Namespace:
    """The globals of a module or the attributes of a class, without looking inside the values."""

    def __init__(self, owner: object, key: str, names: set[str], content: dict[str, Any]) -> None:
        self.owner = weakref.ref(owner)
        self.key, self.names, self.content = key, names, content
        self.is_managed = False
        """Others change it too, so a change counts only if the project's code names it."""
        self.is_ours = True
        self.cells: set[Cell] = set()
        self._views = [content.values(), _END]
        self.look()

    def look(self) -> None:
        self.before = self.content.copy()
        self._seen = [*self.before.values(), *_END]

    def has_changed(self) -> bool:
        return differs(self._views, self._seen) and self.owner() is not None
