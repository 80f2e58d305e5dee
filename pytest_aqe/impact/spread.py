"""Follows a changed global, attribute or module to the statements that can see it.

Statements in functions are marked, so that the tests which ran them are owed. Statements that run
at import pass the change on: `on_reader` is told of each.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from pytest_aqe.evidence import Cause, Effect, Kind
from pytest_aqe.impact.annotations import Annotations
from pytest_aqe.impact.graph import Graph
from pytest_aqe.impact.marks import Marks, first_cause
from pytest_aqe.source.outline import (
    ANY_ATTRIBUTE,
    OWN_GLOBALS,
    Import,
    Outline,
    prefix_token,
    string_token,
)

Reader = tuple[str, Outline, int]


class Spread:
    def __init__(
        self,
        marks: Marks,
        graph: Graph,
        annotations: Annotations,
        on_reader: Callable[[str, Outline, int, Cause], None],
    ) -> None:
        self.marks, self.graph, self._on_reader = marks, graph, on_reader
        self._annotations = annotations
        self.new_modules: dict[str, str] = {}
        """Modules that no evidence knows, each with the known one that now imports it."""
        self._queue: deque[Callable[[], None]] = deque()
        self._done: set[tuple[object, ...]] = set()

    def is_new(self, *key: object) -> bool:
        size = len(self._done)
        self._done.add(key)
        return len(self._done) > size

    def run(self) -> None:
        """Until nothing more changes."""
        marks = self.marks
        while not marks.everything:
            while self._queue and not marks.everything:
                self._queue.popleft()()
                self._check_session()
            marks.widen(self._guards)
            marks.apply_lines()
            self._check_session()
            for path, module in marks.snapshot.modules.items():
                if path not in marks.spoilt:
                    if cause := first_cause(marks.stale_at_import, module.inputs):
                        self.module(path, at_import(cause))
            if not self._queue:
                marks.holders()
                return

    def _guards(self, path: str, lines: int) -> int:
        """Code behind `if not is_set_up` runs for the first test, but on behalf of all."""
        outline, found = self.graph.outline(path), 0
        for extent, guard in outline.guards if outline else ():
            found |= guard if extent & lines else 0
        return found

    def _check_session(self) -> None:
        if cause := first_cause(self.marks.stale_at_import, self.marks.snapshot.session):
            self.marks.everything = self.marks.everything or at_import(cause)

    def readers(self, found: Iterable[Reader], cause: Cause, at_import: bool = True) -> None:
        for path, outline, index in found:
            unit = outline.units[index]
            # One names globals without reading them. What the other holds, doctests name.
            if "__all__" in unit.binds or "!doctest_namespace" in unit.tokens:
                continue
            self.marks.lines(path, unit.lines, cause, at_import)
            if unit.function < 0 and at_import and self.is_new("reader", path, index):
                self._queue.append(partial(self._on_reader, path, outline, index, cause))

    def name(self, path: str, name: str, cause: Cause, how: str = "changed") -> None:
        """A global is "added" or "changed", or only its "doc" is, which no call can see."""
        if self.is_new("name", path, name, how):
            self._queue.append(partial(self._follow_name, path, name, cause, how))

    def _follow_name(self, path: str, name: str, cause: Cause, how: str) -> None:
        graph, marks, use = self.graph, self.marks, "*" if how == "doc" else ""
        if how != "doc":
            marks.globals[path].setdefault(name, cause)
            for file, holder, is_method in self._annotations.naming(path, name):
                # Like its docstring, they show only to code that is handed the function.
                if is_method:
                    self.attribute(holder, cause, "*")
                else:
                    self.name(file, holder, cause, "doc")
        marks.input((Kind.WORD, name), cause)
        if outline := graph.outline(path):
            own = (*outline.using(use + name), *outline.using(OWN_GLOBALS))
            self.readers(((path, outline, index) for index in own), cause)
        for importer, found in graph.takers(path, name):
            if found.name != "*" or graph.exports(path, name):
                self._follow_import(importer, found, name, cause, how)
        for alias in graph.aliases(path):
            self.readers(graph.using(f"{use}{alias}.{name}"), cause)
        self.readers(graph.using(string_token(name)), cause)
        # What looks through a module for things to use passes over private names.
        is_private = how == "added" and name.startswith("_")
        self.readers(self._holders_of_module(path), cause, at_import=not is_private)
        if not is_private:
            marks.input((Kind.IMPORT, graph.name(path)), cause)

    def _follow_import(self, path: str, found: Import, name: str, cause: Cause, how: str) -> None:
        outline = self.graph.outlines[path]
        unit = outline.units[found.unit]
        if not found.at_import or unit.parent >= 0:
            # Inside a function, a class or a `try`, more than one global may depend on it.
            self.readers([(path, outline, found.unit)], cause)
        if found.at_import:
            self.marks.lines(path, unit.lines, cause)
            if how != "doc":
                self.marks.touched.setdefault(path, cause)
            self.name(path, name if found.name == "*" else found.alias, cause, how)

    def _holders_of_module(self, path: str) -> Iterable[Reader]:
        """Statements that hand the module itself on, after which any name may be looked up."""
        graph = self.graph
        parent, _, short = graph.name(path).rpartition(".")
        for alias in graph.aliases(path):
            for reader in graph.using("*" + alias):
                if any(each.alias in (alias, "*") for each in reader[1].imports):
                    if graph.origin(reader[0], reader[1], alias).kind in ("module", "unknown"):
                        yield reader
        for above in graph.paths.get(parent, ()):
            for alias in graph.aliases(above):
                yield from graph.using(f"*{alias}.{short}")
        wanted = string_token(graph.name(path))
        for token in ("sys.modules", "__import__", ".importorskip"):
            yield from (r for r in graph.using(token) if wanted in r[1].units[r[2]].tokens)

    def attribute(self, name: str, cause: Cause, use: str = "") -> None:
        """An attribute of some class. With `use` "*", calls do not count."""
        if self.is_new("attribute", name, use):
            self.marks.input((Kind.WORD, name), cause)
            self.readers(self.graph.using(f"{use}.{name}"), cause)
            self.readers(self.graph.using(string_token(name)), cause)

    def reflection(
        self, name: str, cause: Cause, only_in: str | None, users: dict[str, int] | None
    ) -> None:
        """Statements that could compute the name of a method, whose class has these users."""
        for token in (ANY_ATTRIBUTE, *(prefix_token(name[:n]) for n in range(1, len(name) + 1))):
            found = [each for each in self.graph.using(token) if only_in in (None, each[0])]
            if token != ANY_ATTRIBUTE or users is None:
                self.readers(found, cause, at_import=token != ANY_ATTRIBUTE)
            elif found:
                lines = ((path, outline.units[index].lines) for path, outline, index in found)
                self.marks.both(lines, users.items(), cause)

    def state(self, name: str, cause: Cause, earlier: str = "") -> None:
        """Something that an import fills, such as a registry, may now hold other things.

        The module `earlier` was imported before it was filled.
        """
        if not self.is_new("state", name, earlier):
            return
        self.marks.filled.setdefault(name, cause)
        for path, outline, index in (*self.graph.using(name), *self.graph.using("." + name)):
            # The function that fills it reads it at every import, but only to keep its books.
            function = outline.units[index].function
            if function < 0 and path == earlier:
                continue
            writers = (outline.units[each].function for each in outline.using("!" + name))
            self.readers([(path, outline, index)], cause, function < 0 or function not in writers)

    def state_filled_by(
        self, path: str, cause: Cause, with_caches: bool, earlier: str = ""
    ) -> None:
        """All that the import of this module was seen to change."""
        module = self.marks.snapshot.modules.get(path)
        for write in module.writes.values() if module else ():
            if with_caches or write.effect == Effect.SET:
                for kind, name in write.readers:
                    if kind == Kind.STATE:
                        self.state(name, cause, earlier)
                    if not (kind == Kind.STATE and name.isidentifier()):
                        self.marks.input((kind, name), cause, at_import=kind != Kind.STATE)

    def module(self, path: str, cause: Cause) -> None:
        """Its import may do anything differently, so all that use the module are owed."""
        marks = self.marks
        if path in self.new_modules:
            self.module(self.new_modules[path], cause)
        elif path not in marks.spoilt:
            marks.spoilt[path] = cause
            marks.input((Kind.USES, path), cause)
            self._queue.append(partial(self._follow_module, path, cause))

    def _follow_module(self, path: str, cause: Cause) -> None:
        graph, name = self.graph, self.graph.name(path)
        self.marks.lines(path, -1, cause)
        self.importers(graph.importers(path), cause)
        self.marks.imports_by_name(name, cause)
        # Once anyone has imported it, it can be reached through its package.
        parent, _, short = name.rpartition(".")
        for above in graph.paths.get(parent, ()):
            for alias in graph.aliases(above):
                self.readers(graph.using(f"{alias}.{short}"), cause)
        self.readers(graph.using(string_token(name)), cause)
        self.state_filled_by(path, cause, with_caches=True)
        if (outline := graph.outline(path)) and any(unit.bases for unit in outline.units):
            self.attribute("__subclasses__", cause)

    def importers(self, found: Iterable[tuple[str, Import]], cause: Cause) -> None:
        for path, each in found:
            lines = self.graph.outlines[path].units[each.unit].lines
            self.marks.lines(path, lines, cause)
            if each.at_import and lines & self.marks.body(path):
                self.module(path, cause)

    def package(self, module: str, cause: Cause) -> None:
        """A module that is not the project's, or that was not there before."""
        self.importers(self.graph.imports_of.get(module, ()), cause)
        self.marks.imports_by_name(module, cause)
        wanted = string_token(module)
        for token in ("__import__", ".importorskip", "importorskip", ".find_spec", "find_spec"):
            for path, outline, index in self.graph.using(token):
                unit = outline.units[index]
                if wanted in unit.tokens:
                    self.marks.lines(path, unit.lines, cause)
                    if unit.function < 0:
                        self.module(path, cause)


def at_import(cause: Cause) -> Cause:
    if cause.kind != "edit":
        return cause
    return cause._replace(
        kind="import", text="it uses a module whose import runs {}, which changed"
    )
