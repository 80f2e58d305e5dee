"""Finds the functions that a library may call just once, keeping the result where we cannot look.

Only the first test to need such a function runs it, yet any later one may get what it gave. A
function is cleared once two tests of one process have run it, or one that is registered as it is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from pytest_aqe import bits
from pytest_aqe.evidence import Kind
from pytest_aqe.impact import purity
from pytest_aqe.impact.graph import Graph, Origin
from pytest_aqe.impact.marks import Marks
from pytest_aqe.impact.spread import Reader
from pytest_aqe.impact.world import World
from pytest_aqe.record.recording import Recording
from pytest_aqe.source.outline import Outline, Unit, string_token
from pytest_aqe.testfiles import is_test_name

REPEATED = "repeated"
# Their results are kept for each class, value or query, so two tests may run one and a third not.
_KEPT_BY_KEY = frozenset((
    "__subclasshook__", "_missing_", "__get_pydantic_core_schema__", "__get_pydantic_json_schema__",
    "bind_expression", "bind_processor", "column_expression", "compiles", "get_col_spec",
    "literal_processor", "load_dialect_impl", "result_processor",
))  # fmt: skip
# Decorators of functions that are called anew for each request, event or job.
_EACH_TIME = frozenset((
    "callback", "command", "delete", "errorhandler", "exception_handler", "filter", "get", "patch",
    "post", "put", "receiver", "route", "shared_task", "simple_tag", "task", "websocket",
))  # fmt: skip
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_DEPTH, _MANY_CALLERS = 2, 20


def note_repeats(recording: Recording, world: World) -> None:
    """Remember the functions, and the lambdas outside them, that more than one test has run."""
    users = Counter(chain.from_iterable(test.inputs for test in recording.tests.values()))
    # What tests inherit has run once, however many they are.
    inherited = (*recording.fixtures.values(), *(each.inputs for each in recording.paths.values()))
    counts = dict(users) | Counter(chain.from_iterable(map(set, inherited)))
    once, twice = defaultdict[str, int](int), defaultdict[str, int](int)
    for position, count in counts.items():
        kind, path, text, _ = recording.items[position]
        if kind == Kind.LINES:
            lines = int(text, 16)
            twice[path] |= lines if count > 1 else lines & once[path]
            once[path] |= lines
    for path, lines in twice.items():
        if lines and not _is_of_tests(path) and (outline := world.outline(path)):
            known = set(world.cache.get(REPEATED, path) or ())
            now, rest = set[str](), lines
            for each in outline.functions:
                span = bits.span(each.first, each.last)
                now.update([each.name] if span & lines or each.name in known else ())
                rest &= ~span
            if rest or any(name[0] == "=" for name in known):
                for unit in outline.units:
                    is_repeated = unit.lines & rest or "=" + unit.digest in known
                    now.update(["=" + unit.digest] if is_repeated else ())
            if now != known:
                world.cache.put(REPEATED, path, sorted(now))


def _is_of_tests(path: str) -> bool:
    """What a test hands to a library is for that test."""
    return is_test_name(path) and path.rpartition("/")[2].removesuffix(".py") != "conftest"


def _is_library(origin: Origin) -> bool:
    """An object counts, as an application or an engine is made by one."""
    if origin.path:
        return origin.kind == "assign" and bool(origin.rest)
    return origin.kind != "unknown" and not purity.is_self_contained(origin)


class Callbacks:
    def __init__(self, marks: Marks, graph: Graph, world: World) -> None:
        self._marks, self._graph, self._world = marks, graph, world
        self._judged: set[tuple[str, int, int]] = set()

    def find_kept(self, path: str, outline: Outline, index: int, depth: int = 0) -> str:
        """For a statement in a function: the callback that may have run it for all, if any."""
        while outline.units[index].function >= 0:
            index = outline.units[index].function
        unit = outline.units[index]
        if (path, index, depth) in self._judged or _is_of_tests(path):
            return ""
        self._judged.add((path, index, depth))
        if not self._marks.ran_after_import(path, unit.extent):
            return ""
        name, decorators = unit.binds[0], {each.rpartition(".")[2] for each in unit.decorators}
        if not _KEPT_BY_KEY.isdisjoint((name, *decorators)):
            return name
        if decorators & _EACH_TIME or "request" in unit.scope:
            return ""
        callers: list[Reader] = []
        holders: list[Reader] = []
        for user, is_call in self._users(outline, index):
            (callers if is_call else holders).append(user)
            if len(callers) > _MANY_CALLERS:  # going on could decode each file of the project
                return ""
        if not (callers or self._is_repeated(path, outline, unit)):
            if self._is_called_by_library(path, outline, index, holders):
                return name
        for other, theirs, place in callers:
            caller = theirs.units[place]
            if caller.function < 0:
                if self._is_put_off(other, theirs, caller, path, unit):
                    return name
            elif depth < _DEPTH and (found := self.find_kept(other, theirs, place, depth + 1)):
                return found
        return ""

    def _users(self, outline: Outline, index: int) -> Iterator[tuple[Reader, bool]]:
        """The statements that name the function, and whether each calls it."""
        name, owner = outline.units[index].binds[0], outline.owner(index)
        is_method = owner >= 0 and name not in _CONSTRUCTORS
        name = name if owner < 0 or is_method else outline.units[owner].binds[0]
        for token in ("." + name,) if is_method else (name, "." + name):
            for reader in self._graph.using(token):
                unit = reader[1].units[reader[2]]
                # A property is read, and a class is called through those derived from it.
                yield reader, is_method or unit.kind == "class" or "*" + token not in unit.tokens

    def _is_repeated(self, path: str, outline: Outline, unit: Unit) -> bool:
        known = self._world.cache.get(REPEATED, path) or ()
        if unit.kind != "def":
            return "=" + unit.digest in known
        return any(each.first == unit.first and each.name in known for each in outline.functions)

    def _is_called_by_library(
        self, path: str, outline: Outline, index: int, holders: list[Reader]
    ) -> bool:
        unit, graph = outline.units[index], self._graph
        if any(_is_library(graph.origin(path, outline, each)) for each in unit.decorators):
            return not any(self._is_repeated(*each) for each in self._decorated_alike(unit))
        if (owner := outline.owner(index)) >= 0 and unit.binds[0] not in _CONSTRUCTORS:
            return False
        if not holders:  # so it is found by its name in some setting, or in an annotation
            named = outline.units[owner if owner >= 0 else index]
            return not named.decorators or any(graph.using(string_token(named.binds[0])))
        return any(
            any(_is_library(graph.origin(other, theirs, call)) for call in theirs.units[n].calls)
            and not self._hands_on_repeated(theirs.units[n])
            for other, theirs, n in holders
        )

    def _decorated_alike(self, unit: Unit) -> Iterator[tuple[str, Outline, Unit]]:
        """With the same strings too, as one decorator can serve many kinds of event."""

        def strings(header: Unit) -> set[str]:
            return {each for each in header.tokens if each[0] == "'"}

        own = strings(unit)
        for decorator in unit.decorators:
            _, dot, name = decorator.rpartition(".")
            for path, outline, index in self._graph.using(dot + name):
                if (other := outline.units[index]).kind == "def" and strings(other) == own:
                    yield path, outline, other

    def _hands_on_repeated(self, unit: Unit) -> bool:
        """As a list of routes does."""
        names = {each.rpartition(".")[2].lstrip("*") for each in unit.tokens if each[0] == "*"}
        return any(
            not names.isdisjoint(self._world.cache.get(REPEATED, path) or ())
            for path, outline in self._graph.outlines.items()
            if not names.isdisjoint(outline.definitions)
        )

    def _is_put_off(self, path: str, outline: Outline, call: Unit, home: str, callee: Unit) -> bool:
        """Whether a call at the top level waits for later, in a lambda or a type alias."""
        marks = self._marks
        if _is_of_tests(path) or call.kind == "class" or path not in marks.snapshot.modules:
            return False
        if not call.lines & marks.body(path) or marks.called_at_import(path, home) & callee.extent:
            return False
        is_run = marks.ran_after_import(path, call.lines)
        return is_run and not self._is_repeated(path, outline, call)
