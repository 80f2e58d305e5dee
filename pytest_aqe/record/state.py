"""Finds what a test, a fixture or an import leaves changed in memory for later tests to see."""

import gc
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pytest_aqe import fingerprints, masking
from pytest_aqe.evidence import (
    COUNTED,
    MANY,
    RESET,
    UNKNOWN,
    WORKING_FOLDER,
    Effect,
    Input,
    Kind,
    Write,
    Writes,
)
from pytest_aqe.record import objects
from pytest_aqe.record.audit import address
from pytest_aqe.record.cells import (
    ABSENT,
    Cell,
    Change,
    Heap,
    Namespace,
    Node,
    changed_keys,
)
from pytest_aqe.record.objects import ATOMS, NOISE, is_cache_name

# Looking at everything may take this share of the time. In between, we look by name.
_SWEEP_SHARE = 0.02
_MAX_FACTS, _CROWD = 64, 6
_SWAPPED_BY_PYTEST = ("sys.stdin", "sys.stdout", "sys.stderr")
_METHODS = (FunctionType, property, classmethod, staticmethod)
Names = frozenset[str] | set[str]


class Mentions(NamedTuple):
    """The identifiers in the functions that ran."""

    all: Names
    assigning: Names
    """Those in functions that assign to an attribute, "=a" for each such attribute, and "/path"
    for each file that assigns to a global."""


class Watched:
    """The identifiers through which watched state can be reached, or that are known as shared."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.generation = 0

    def add(self, names: Iterable[str]) -> None:
        size = len(self.names)
        self.names.update(names)
        self.generation += len(self.names) > size


class Changes:
    """The changes that one test made, net of those that it undid."""

    __slots__ = ("_by_cell", "mentions")

    def __init__(self) -> None:
        self._by_cell: dict[str, tuple[set[Input], dict[str, Change]]] = {}
        self.mentions: tuple[Mentions, ...] = ()
        """What led to them. monkeypatch and its like undo a change without naming it again."""

    def __bool__(self) -> bool:
        return bool(self._by_cell)

    def has(self, cell: str) -> bool:
        return cell in self._by_cell

    def clear(self) -> None:
        self._by_cell, self.mentions = {}, ()

    def add(self, cell: str, readers: Iterable[Input], changes: Iterable[Change]) -> None:
        known_readers, by_place = self._by_cell.setdefault(cell, (set(), {}))
        known_readers.update(readers)
        for change in changes:
            first = by_place.get(change.place, change)
            by_place[change.place] = first._replace(new=change.new)

    def writes(self, heap: Heap) -> Writes:
        writes: Writes = {}
        # Names that are numbered from a shared counter depend on who else has counted.
        changes = (each for _, found in self._by_cell.values() for each in found.values())
        has_counted = any(type(each.old) is type(each.new) is int for each in changes)
        for cell, (readers, by_place) in self._by_cell.items():
            facts, memos, held = dict[str, str](), set[str](), set[str]()
            authors = [each.authors for each in by_place.values() if not each.is_fill]
            for change in by_place.values():
                if change.old is change.new:
                    continue
                new = heap.digest(change.new, has_counted and change.is_fill, held)
                # A class that is made anew looks alike, but no `except` or isinstance is fooled.
                kind = type(change.new)
                is_alike = (
                    new != UNKNOWN and type(change.old) is kind and not issubclass(kind, type)
                )
                if is_alike and new == heap.digest(change.old):
                    continue
                if type(change.old) is type(change.new) is int and change.new > change.old:
                    new = COUNTED + new
                facts[_fact_key(change.place, facts)] = new
                if not change.is_fill:
                    memos.add(change.memo)
            if len(facts) > _MAX_FACTS:
                unknown = UNKNOWN in facts.values()
                facts = {
                    MANY: UNKNOWN if unknown else fingerprints.of_text(repr(sorted(facts.items())))
                }
            if facts:
                effect = Effect.SET if memos else Effect.FILL
                hopeless = "" in memos
                writes[cell] = Write(
                    effect,
                    sorted(readers),
                    facts,
                    [] if hopeless else [*memos],
                    sorted({name for each in authors for name in each}) if all(authors) else [],
                    sorted(held),
                )
        return writes


def _fact_key(place: str, taken: Collection[str]) -> str:
    """Keys that look alike are numbered afresh, as their numbers depend on earlier tests."""
    if place == RESET:
        return place
    key = fingerprints.of_text(objects.LOOKALIKE.sub("", place))[:10]
    return objects.free_label(key, taken)


class StateWatch:
    def __init__(self) -> None:
        self.heap = Heap()
        self.watched = Watched()
        self.is_common: Callable[[str], bool] = lambda name: False
        """Whether so many functions use an identifier that it says little about what they read."""
        self.changed_names: set[str] = set()
        """Identifiers of state that has been seen to change. Tests that mention one read it."""
        self._cells: dict[str, Cell] = {}
        self._cells_by_name: dict[str, set[Cell]] = defaultdict(set)
        self._spaces: dict[int, Namespace] = {}
        self._spaces_by_name: dict[str, set[Namespace]] = defaultdict(set)
        # Held here, because tests replace these in the os and time modules.
        self._environ, self._getcwd, self._clock = os.environ, os.getcwd, time.perf_counter
        self._variables: dict[Any, Any] = self._environ._data.copy()  # type: ignore[attr-defined]
        self._folder = self._getcwd()
        self._lacks_loop = False
        self._next_sweep = 0.0
        self._is_first_look = True

    def note_shared(self, names: Collection[str]) -> None:
        self.changed_names.update(names)
        self.watched.add(names)

    def close(self) -> None:
        for each in (self._cells, self._cells_by_name, self._spaces, self._spaces_by_name):
            each.clear()
        self.heap.nodes.clear()

    def watch_module(self, module: ModuleType, path: str) -> None:
        name = str(vars(module).get("__name__"))
        self.heap.packages.add(name.partition(".")[0])
        self._watch_space(module, name, {"/" + path, name.rpartition(".")[2]}, vars(module))

    def note_globals(self, module: ModuleType, into: Changes) -> None:
        """Count the values of a module that has just been loaded as changes."""
        for name, value in list(vars(module).items()):
            is_code = issubclass(type(value), (FunctionType, type, ModuleType))
            if not (is_code or name.startswith("__")):
                key = f"{module.__name__}.{name}"
                kept = True if masking.is_secret(name) else value
                self._note(key, {name}, [Change(key, ABSENT, kept, False, "")], into)

    def _add_space(self, owner: Any, key: str, names: set[str], content: Any) -> Namespace:
        space = self._spaces[address(owner)] = Namespace(owner, key, names, content)
        for name in names:
            self._spaces_by_name[name].add(space)
        return space

    def _watch_space(self, owner: Any, key: str, names: set[str], content: Any) -> Namespace:
        if (known := self._space_of(owner)) is not None:  # a circular import made us see it early
            names = names | known.names
            for name in known.names:
                self._spaces_by_name[name].discard(known)
        space = self._add_space(owner, key, names, content)
        space.cells = known.cells if known else space.cells
        space.is_managed = issubclass(type(owner), type) and objects.is_test_case(owner)
        for name, value in space.before.items():
            if type(name) is str and name not in NOISE:
                self._watch_member(space, name, value)
        return space

    def _space_of(self, owner: object) -> Namespace | None:
        space = self._spaces.get(address(owner))
        return space if space and space.owner() is owner else None

    def _watch_member(self, space: Namespace, name: str, value: Any) -> None:
        kind = type(value)
        inner = self._space_of(value)
        if inner is None and kind is ModuleType:
            inner = self._add_space(value, str(vars(value).get("__name__")), {name}, vars(value))
            inner.is_managed, inner.is_ours = True, False
        elif inner is None and issubclass(kind, type):
            content = gc.get_referents(type.__getattribute__(value, "__dict__"))[0]
            if str(content.get("__module__")).partition(".")[0] in self.heap.packages:
                inner = self._watch_space(value, f"{space.key}.{name}", {name}, content)
        if inner is not None:
            inner.names.add(name)
            self._spaces_by_name[name].add(inner)
        elif kind not in _METHODS and not name.startswith("__"):
            self._spaces_by_name["=" + name].add(space)
        if kind in ATOMS or not objects.can_change(value, objects.shape_of(value)):
            return
        if (node := self.heap.nodes.get(address(value))) is not None:
            self._name_nodes([node, *(() if node.parent else node.cell.links)], {name})
        else:
            # A special method runs without being named, so go by its class.
            names = {name} | (space.names if name.startswith("__") else set())
            cell = self._watch_value(f"{space.key}.{name}", names, name, value)
            cell.space = space
            space.cells.add(cell)
            cell.is_managed |= space.is_managed
            self.watched.add(space.names)

    def _watch_value(self, key: str, names: set[str], name: str, value: object) -> Cell:
        cell = self._cells[key] = Cell(self.heap, key, name, value, self._is_first_look)
        self._name_cell(cell, names)
        return cell

    def _name_cell(self, cell: Cell, names: set[str]) -> None:
        cell.names |= names
        self._index(cell, names)
        self._name_nodes(cell.links, names)

    def _name_nodes(self, nodes: Iterable[Node], names: set[str]) -> None:
        for node in nodes:
            if not names <= node.aliases:
                node.aliases |= names
                self._index(node.cell, names)

    def _index(self, cell: Cell, names: set[str]) -> None:
        cell.aliases |= names
        self.watched.add(name for name in names if " " not in name)  # a fixture's is no identifier
        for name in names:
            self._cells_by_name[name].add(cell)

    def watch_fixture(self, name: str, value: object) -> None:
        self.forget(name)
        self._watch_value(name, {name}, name, value)

    def forget(self, key: str) -> None:
        if (cell := self._cells.pop(key, None)) is not None:
            cell.close()
            if cell.space:
                cell.space.cells.discard(cell)
            for name in cell.aliases:
                self._cells_by_name[name].discard(cell)

    def check(self, mentions: Mentions, into: Changes) -> None:
        """Look at what the code that ran could name."""
        names = mentions.all
        spaces: set[Namespace] = set()
        cells: set[Cell] = set()
        owned: set[Cell] | None = None
        for name in self._spaces_by_name.keys() & mentions.assigning:
            found = self._spaces_by_name[name]
            spaces |= found if len(found) <= _CROWD else {s for s in found if name in s.names}
        for name in self._cells_by_name.keys() & names:
            held = self._cells_by_name[name]
            # Where many classes have the attribute, go by which of them are named too.
            if len(held) > _CROWD:
                owned = self._owned_by(names) if owned is None else owned
                held = held & owned
            cells |= held
        self._check(spaces, cells, mentions.assigning, into)

    def _owned_by(self, names: Names) -> set[Cell]:
        by_name = self._spaces_by_name
        return set[Cell]().union(
            *[s.cells for name in by_name.keys() & names for s in by_name[name]]
        )

    def sweep(self, into: Changes, at_any_cost: bool) -> bool:
        """Look at everything, if it is time to. That catches changes made through other names."""
        start = self._clock()
        if start < self._next_sweep and not at_any_cost:
            return False
        spaces = [each for each in self._spaces.values() if not each.is_managed]
        self._check(
            spaces, [each for each in self._cells.values() if not each.is_managed], (), into
        )
        end = self._clock()
        self._next_sweep = end + (end - start) / _SWEEP_SHARE
        return True

    def look_again(self, into: Changes) -> None:
        self._check((), list(self._cells.values()), (), into)

    def _check(
        self,
        spaces: Iterable[Namespace],
        cells: Iterable[Cell],
        named: Container[str],
        into: Changes,
    ) -> None:
        for cell in cells:
            changes, readers = cell.changes()
            if changes:
                self._name_nodes(cell.links, cell.names)
                self._note(cell.key, self._readers(cell.space, readers), changes, into)
        for space in spaces:
            if space.has_changed():
                self._check_space(space, named, into)

    def _check_space(self, space: Namespace, named: Container[str], into: Changes) -> None:
        before = space.before
        space.look()
        for name in changed_keys(before, space.before):
            old, new = before.get(name, ABSENT), space.before.get(name, ABSENT)
            is_submodule = old is ABSENT and type(new) is ModuleType
            if type(name) is not str or name in NOISE or is_submodule:
                continue
            key = f"{space.key}.{name}"
            if space.is_managed and ("=" + name not in named or key in _SWAPPED_BY_PYTEST):
                self.forget(key)
                continue
            names = self._readers(space, {name})
            self.forget(key)
            if new is not ABSENT and space.is_ours:
                self._is_first_look = False
                self._watch_member(space, name, new)
                self._is_first_look = True
            memo = name if any(each is ABSENT or each is None for each in (old, new)) else ""
            self._note(key, names, [Change(key, old, new, is_cache_name(name), memo, [name])], into)

    def _readers(self, space: Namespace | None, names: set[str]) -> set[str]:
        """Where an attribute's own name says little, its readers are those who use the class."""
        owner: Any = space and space.owner()
        if not issubclass(type(owner), type):
            return names
        is_test = type.__getattribute__(owner, "__name__").startswith("Test") or (
            space and space.is_managed
        )
        if not (is_test or all(name.startswith("__") or self.is_common(name) for name in names)):
            return names
        family = [owner]
        for each in family:
            family += type.__subclasses__(each)
        family += type.__getattribute__(owner, "__mro__") if is_test else ()
        return {name for each in family if (own := self._space_of(each)) for name in own.names}

    def _note(self, key: str, names: set[str], changes: list[Change], into: Changes) -> None:
        self.note_shared(names)
        into.add(key, ((Kind.STATE, name) for name in names), changes)

    def check_process(self, into: Changes) -> None:
        """Look at the environment, the working directory and asyncio's current loop."""
        now: dict[Any, Any] = self._environ._data  # type: ignore[attr-defined]
        if now != self._variables:
            before, self._variables = self._variables, now.copy()
            for key in {key for key, _ in before.items() ^ now.items()}:
                name = os.fsdecode(key)
                if not fingerprints.is_volatile(name):
                    old, new = (_variable(name, each.get(key)) for each in (before, now))
                    readers: list[Input] = [(Kind.ENV, name), (Kind.ENV, "*")]
                    readers += (
                        (Kind.ENV, name[: n + 1] + "*") for n, c in enumerate(name) if c == "_"
                    )
                    into.add("$" + name, readers, [Change("$" + name, old, new, False, "")])
        try:
            folder = self._getcwd()
        except OSError:
            folder = ""
        if folder != self._folder:
            change = Change(".", self._folder, folder, False, "")
            into.add(WORKING_FOLDER[1], [WORKING_FOLDER], [change])
            self._folder = folder
        if "asyncio" in sys.modules and (lacks := _lacks_loop()) != self._lacks_loop:
            self._lacks_loop, cell = lacks, "the current event loop"
            self._note(cell, {"get_event_loop"}, [Change(cell, not lacks, lacks, False, "")], into)


def _lacks_loop() -> bool:
    """As after asyncio.run. Asking asyncio would make a loop."""
    policy = getattr(sys.modules.get("asyncio.events"), "_event_loop_policy", None)
    own = getattr(getattr(policy, "_local", None), "__dict__", {})
    return own.get("_loop", ABSENT) is None


def _variable(name: str, value: bytes | str | None) -> object:
    if value is None:
        return ABSENT
    return True if masking.is_secret(name) else masking.without_passwords(os.fsdecode(value))
