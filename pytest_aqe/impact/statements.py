"""What follows when a statement that runs at import is edited, or reads something that was."""

from collections import defaultdict
from functools import cached_property

from pytest_aqe.evidence import Cause, Kind
from pytest_aqe.impact import outreach, purity
from pytest_aqe.impact.annotations import Annotations
from pytest_aqe.impact.callbacks import Callbacks
from pytest_aqe.impact.graph import Graph, Origin
from pytest_aqe.impact.loading import Loading
from pytest_aqe.impact.marks import Marks
from pytest_aqe.impact.purity import Purity
from pytest_aqe.impact.spread import Spread
from pytest_aqe.impact.templates import attributes_in_templates
from pytest_aqe.impact.world import World
from pytest_aqe.source.diff import Diff
from pytest_aqe.source.outline import ANY_ATTRIBUTE, NOT_AT_IMPORT, Outline, Unit, string_token

_MODULE_HOOKS = ("__getattr__", "__dir__", "__path__", "__test__", "load_tests")


class Statements:
    def __init__(self, marks: Marks, graph: Graph, world: World, test_files: set[str]) -> None:
        self._marks, self._graph, self._world = marks, graph, world
        self._test_files = test_files
        self._purity, self._callbacks = Purity(graph, world), Callbacks(marks, graph, world)
        self.spread = Spread(marks, graph, Annotations(graph, world), self._on_reader)
        self._loading = Loading(self.spread, world, self._whole_module)

    def edits(self, path: str, diff: Diff) -> None:
        if diff.is_reordered:
            cause = Cause("import", "it uses {}, whose functions have changed places", path)
            self._marks.touched.setdefault(path, cause)
            self._marks.whole_runs(path, cause)
        for edit in diff.edits:
            outline, index = (diff.new, edit.new) if edit.new >= 0 else (diff.old, edit.old)
            unit = outline.units[index]
            ran = Cause("edit", "it ran {}, which changed", path, edit.line)
            cause = Cause("import", "it depends on {}, which changed", path, edit.line)
            if unit.kind == "import" and edit.old < 0:
                self._loading.first_importers(path, outline, index, cause)
            if unit.kind == "doc":
                self._docstring(path, outline, unit, cause)
                self._marks.whole_runs(path, ran)
            elif unit.function >= 0:
                self._marks.lines(path, edit.reach | diff.rest_of_block(edit), ran)
                self._emptied_cache(unit)
                self._kept_by_library(path, diff.old, edit.reach)
            elif unit.kind != "silent":
                self._edit_at_import(path, diff, edit.old, edit.new, edit.reach, ran, cause)

    def _kept_by_library(self, path: str, outline: Outline, lines: int) -> None:
        inside = (
            n for n, unit in enumerate(outline.units) if unit.function >= 0 and unit.lines & lines
        )
        if (index := next(inside, None)) is not None and self._marks.ran_after_import(path, lines):
            if name := self._callbacks.find_kept(path, outline, index):
                text = "a library may keep what {} gave the first test to need it"
                self._marks.everything = Cause("shared", text, name)

    def _emptied_cache(self, unit: Unit) -> None:
        """Emptying a cache leaves no trace in a run where no test has filled it."""
        if ".cache_clear" in unit.tokens or "!clear" in unit.tokens:
            for name in {token.lstrip(".!") for token in unit.tokens}:
                cause = Cause("shared", "it reads {}, and where that is emptied has changed", name)
                self._marks.input((Kind.STATE, name), cause, at_import=False)

    def _edit_at_import(
        self, path: str, diff: Diff, old: int, new: int, reach: int, ran: Cause, cause: Cause
    ) -> None:
        marks = self._marks
        outline, index = (diff.new, new) if new >= 0 else (diff.old, old)
        if old >= 0:
            marks.lines(
                path, diff.old.units[old].extent, ran, at_import=diff.old.units[old].kind == "def"
            )
        marks.whole_runs(path, ran)
        if _is_conditional(outline, index) and not reach & marks.body(path):
            return
        how = "added" if old < 0 else "removed" if new < 0 else "changed"
        for outline, index in ((diff.old, old), (diff.new, new)):
            if index >= 0:
                self._statement(path, outline, index, cause, how, diff)
                outreach.follow(self.spread, path, outline, index, cause, is_whole=how != "changed")

    def _on_reader(self, path: str, outline: Outline, index: int, cause: Cause) -> None:
        unit = outline.units[index]
        if _is_conditional(outline, index) and not unit.extent & self._marks.body(path):
            return
        self._marks.lines(path, unit.extent, cause, at_import=unit.kind != "class")
        self._statement(path, outline, index, cause, "changed")

    def _whole_module(self, path: str, outline: Outline, cause: Cause, how: str) -> None:
        for index in outline.children.get(-1, ()):
            self._statement(path, outline, index, cause, how)
            outreach.follow(self.spread, path, outline, index, cause, is_whole=True)

    def _statement(
        self,
        path: str,
        outline: Outline,
        index: int,
        cause: Cause,
        how: str,
        diff: Diff | None = None,
    ) -> None:
        unit, spread = outline.units[index], self.spread
        if unit.kind in ("silent", "doc") or not spread.is_new(path, id(outline), index, how):
            return
        self._marks.touched.setdefault(path, cause)
        if unit.kind == "defaults":
            self._defaults(path, outline, unit.parent, cause)
        if unit.parent >= 0 and outline.units[unit.parent].kind == "block":
            # Whether it raises decides which other parts of a `try` or `with` run.
            self._statement(path, outline, unit.parent, cause, "changed")
        if unit.kind in ("branch", "block"):
            for inner in outline.children.get(index, ()):
                if not (outline.units[inner].slot == "body" and NOT_AT_IMPORT in unit.tokens):
                    self._statement(path, outline, inner, cause, how)
        if outline is self._graph.outline(path) and unit.kind == "def":
            self._marks.lines(path, unit.extent, cause)
        self._side_effects(path, outline, index, cause)
        if (owner := outline.owner(index)) >= 0:
            self._member(path, outline, owner, unit, cause, how)
        elif unit.kind == "import":
            self._loading.statement(path, outline, index, cause, how, diff)
        elif "__all__" in unit.binds or "!__all__" in unit.tokens:
            self._exports(path, cause)
        else:
            self._globals(path, outline, unit, cause, how)

    def _defaults(self, path: str, outline: Outline, index: int, cause: Cause) -> None:
        """Whoever calls the function runs its lines. Others can only inspect it."""
        place = _qualified(outline, index)
        inspected = (Kind.DEFAULTS, f"{path}:{place[-1]}")
        importers = self._marks.imports_with(inspected)
        self._marks.input(inspected, cause, at_import=importers != [path])
        if path in importers:  # a decorator has looked, and may have copied them
            self._statement(path, outline, index, cause, "changed")
        old = self._graph.outline(path)
        for other, unit in enumerate(old.units if old else ()):
            if old and unit.kind == "def" and _qualified(old, other) == place:
                self._marks.lines(path, unit.extent, cause)

    def _globals(self, path: str, outline: Outline, unit: Unit, cause: Cause, how: str) -> None:
        spread = self.spread
        changed = [token[1:] for token in unit.tokens if token[0] == "!"]
        for name in (*unit.binds, *(each for each in changed if each in outline.definitions)):
            spread.name(path, name, cause, "added" if how == "added" and not changed else "changed")
            if name in _MODULE_HOOKS or (
                purity.is_found_by_pytest(name) and self._is_pytests(path)
            ):
                spread.module(path, cause)
                if name.startswith("pytest_") and path in self._marks.snapshot.plugins:
                    self._marks.everything = cause  # a conftest's hooks can act on any test

    def _is_pytests(self, path: str) -> bool:
        return (
            path in self._test_files or path in self._marks.snapshot.plugins or "__init__" in path
        )

    def _exports(self, path: str, cause: Cause) -> None:
        """`__all__` changed, and with it what `import *` binds."""
        self.spread.name(path, "__all__", cause)
        versions = [each for each in (self._graph.outline(path), self._world.outline(path)) if each]
        listed = [_listed(each) for each in versions]
        for outline in versions:
            for name in (*outline.definitions, *(each.alias for each in outline.imports)):
                same = (
                    None not in listed
                    and len({string_token(name) in (s or ()) for s in listed}) == 1
                )
                for importer, _ in () if same else self._graph.takers(path, "*"):
                    self._marks.touched.setdefault(importer, cause)
                    if name == "*":
                        self.spread.module(importer, cause)
                    else:
                        self.spread.name(importer, name, cause)

    def _member(
        self, path: str, outline: Outline, owner: int, unit: Unit, cause: Cause, how: str
    ) -> None:
        spread, class_name = self.spread, outline.units[owner].binds[0]
        is_narrow = False
        if unit.kind == "def":
            name = unit.binds[0]
            is_test = name.startswith("test") and path in self._test_files
            is_plain = is_test or self._purity.is_plainly_decorated(path, outline, unit)
            is_narrow = is_plain and not self._purity.sees_methods(path, outline, owner, name)
            if is_narrow and how == "added" and not is_test:
                is_narrow = name not in self._attributes_in_templates
            for heir in self._heirs(path, class_name)[0]:
                self._marks.methods[heir].setdefault(name, cause)
            if is_narrow and how != "changed" and not is_test:
                users = self._users_of_class(path, class_name)
                spread.reflection(name, cause, path if path in self._test_files else None, users)
                self._class_handed_on(class_name, cause)
        for name in unit.binds:
            # Whoever calls a plain method runs its lines, which are marked.
            only_header = is_narrow and how == "changed" and not unit.decorators
            spread.attribute(name, cause, "*" if only_header else "")
            if old := self._graph.outline(path):
                siblings = (n for n in old.using(name) if old.owner(n) >= 0)
                spread.readers(((path, old, n) for n in siblings), cause)
        if not is_narrow:
            self._statement(path, outline, owner, cause, "changed")

    @cached_property
    def _attributes_in_templates(self) -> set[str]:
        return attributes_in_templates(self._marks, self._world)

    def _heirs(self, path: str, class_name: str) -> tuple[set[str], list[str]]:
        """The files that have a name for the class or one derived from it, and the names."""
        files, names = {path}, [class_name]
        for name in names:
            files.update(p for p, each in self._graph.outlines.items() if _takes(each, name))
            for found, outline, index in (*self._graph.using(name), *self._graph.using("." + name)):
                unit = outline.units[index]
                if unit.kind == "class":
                    files.add(found)
                    names += [each for each in unit.binds[:1] if each not in names]
        return files, names

    def _users_of_class(self, path: str, class_name: str) -> dict[str, int] | None:
        """Lines of which one runs before anything holds an instance. None if an import may."""
        graph, lines = self._graph, defaultdict[str, int](int)
        for name in self._heirs(path, class_name)[1]:
            if any(
                each.alias != name
                for o in graph.outlines.values()
                for each in o.imports
                if each.name == name
            ):
                return None
            for token in (name, "." + name, string_token(name), ".__subclasses__"):
                for found, outline, index in graph.using(token):
                    unit = outline.units[index]
                    if unit.function >= 0 or unit.kind == "class" or "__all__" in unit.binds:
                        lines[found] |= unit.extent
                    elif found in self._test_files:
                        lines[found] = -1
                    else:
                        return None
        old = graph.outline(path)
        for unit in old.units if old else ():
            lines[path] |= unit.extent if unit.binds == [class_name] else 0
        return lines

    def _class_handed_on(self, name: str, cause: Cause) -> None:
        """A call at import that is given the class may look through its methods."""
        for reader in (*self._graph.using("*" + name), *self._graph.using("*." + name)):
            unit = reader[1].units[reader[2]]
            if (
                unit.function < 0
                and unit.kind != "def"
                and (unit.calls or ANY_ATTRIBUTE in unit.tokens)
            ):
                self.spread.readers([reader], cause)

    def _docstring(self, path: str, outline: Outline, unit: Unit, cause: Cause) -> None:
        spread = self.spread
        self._marks.touched.setdefault(path, cause)
        if unit.parent < 0:
            spread.name(path, "__doc__", cause)
            return
        holder, owner = outline.units[unit.parent], outline.owner(unit.parent)
        name = holder.binds[0]
        if holder.function >= 0:  # defined anew by each call of the function around it
            if old := self._graph.outline(path):
                for each in old.units:
                    if each.kind == holder.kind and each.binds == holder.binds:
                        self._marks.lines(path, each.extent, cause)
            return
        judged = unit.parent if holder.kind == "class" else owner
        if not self._purity.is_plainly_decorated(path, outline, holder) or (
            judged >= 0 and self._purity.sees_methods(path, outline, judged, "a_method")
        ):
            self._statement(path, outline, unit.parent, cause, "changed")
        elif owner >= 0:
            spread.attribute(name, cause, "*")
        else:
            spread.name(path, name, cause, "doc")
        for token in (".__doc__", ".getdoc", "getdoc", "help", "pydoc", "doctest"):
            spread.readers(self._graph.using(token), cause, at_import=False)

    def _side_effects(self, path: str, outline: Outline, index: int, cause: Cause) -> None:
        """What the statement may change apart from the names that it binds."""
        unit, graph = outline.units[index], self._graph
        if "!__all__" in unit.tokens:
            return
        if unit.kind == "call":
            self.spread.module(path, cause)
        elif unit.kind == "mutate":
            changed = (token[1:] for token in unit.tokens if token[0] == "!")
            imported = {each.alias for each in outline.imports}
            if not imported.isdisjoint((*changed, *unit.binds)) or "globals" in unit.calls:
                self.spread.module(path, cause)
            for name in (token[1:] for token in unit.tokens if token[0] == "!"):
                if name not in outline.definitions:
                    self.spread.attribute(name, cause)
        is_test = unit.kind == "def" and unit.binds[0].startswith("test")
        for call in unit.calls:
            self._call(path, outline, graph.origin(path, outline, call), False, cause)
        if unit.kind == "class":
            if unit.bases:
                self.spread.attribute("__subclasses__", cause)
            if outline is graph.outline(path):
                self._marks.lines(path, unit.extent, cause, at_import=False)
            for role, origin in self._purity.ancestry(path, outline, index):
                if role != "base" or not (
                    origin.kind == "class" or origin.name.endswith("TestCase")
                ):
                    self._call(path, outline, origin, True, cause)
        elif not self._purity.is_plainly_decorated(path, outline, unit):
            for decorator in unit.decorators:
                self._call(
                    path, outline, graph.origin(path, outline, decorator), not is_test, cause
                )

    def _call(
        self, path: str, outline: Outline, callee: Origin, is_given_code: bool, cause: Cause
    ) -> None:
        """`is_given_code`: it gets a function or class, which it may well register somewhere."""
        if not callee.path:
            if purity.is_setter(callee.name) or (
                is_given_code and not purity.is_self_contained(callee)
            ):
                self.spread.module(path, cause)
            return
        is_object = callee.kind not in ("def", "class", "module")
        if is_object and (is_given_code or purity.is_setter(callee.rest)):
            if callee.rest or callee.kind != "object":
                self.spread.name(callee.path, callee.name, cause)
        if self.spread.is_new("filled by", path):
            earlier = callee.path if callee.path != path else ""
            self.spread.state_filled_by(path, cause, with_caches=False, earlier=earlier)
        for within in {path, callee.path}:
            self._changes_made_in(path, within, callee, cause)

    def _changes_made_in(self, path: str, within: str, callee: Origin, cause: Cause) -> None:
        """Follow what the functions of `within` change, when the import of `path` calls them."""
        outline = self._graph.outline(within)
        if outline is None:
            if within in self.spread.new_modules and callee.kind != "class":
                self.spread.module(path, cause)
            return
        if not self.spread.is_new("changes", path, within, callee.name):
            return
        lines = self._marks.called_at_import(path, within)
        for unit in outline.units if within == callee.path else ():
            if unit.kind == "def" and unit.function < 0 and unit.binds[0] == callee.name:
                lines |= unit.extent  # the edit may have it called for the first time
        assigned = [
            (name, outline.owner(index) >= 0)
            for index, unit in enumerate(outline.units)
            if unit.function < 0 and unit.kind in ("assign", "import")
            for name in unit.binds
        ]
        in_classes = {name for name, is_in_class in assigned if is_in_class}
        shared = {name for name, _ in assigned}
        for unit in outline.units:
            if unit.function < 0 or not unit.lines & lines:
                continue
            # Through `self`, only what the class holds is shared, and assigning does not touch it.
            reachable = (
                shared if "!self" not in unit.tokens else () if _rebinds(unit) else in_classes
            )
            for token in unit.tokens:
                if token[0] == "~" and token[1:] not in self._graph.paths:
                    self.spread.module(path, cause)
                elif token[0] == "!" and token[1:] in reachable:
                    self.spread.state(token[1:], cause, within if within != path else "")


def _rebinds(unit: Unit) -> bool:
    """Whether it is `self.a = ...` rather than `self.a[key] = ...` or `self.a.add(...)`."""
    changed = (token[1:] for token in unit.tokens if token[0] == "!")
    return unit.kind == "mutate" and not any(f"*self.{name}" in unit.tokens for name in changed)


def _qualified(outline: Outline, index: int) -> list[str]:
    owner = outline.owner(index)
    return [*(_qualified(outline, owner) if owner >= 0 else ()), outline.units[index].binds[0]]


def _takes(outline: Outline, name: str) -> bool:
    return any(each.name == name for each in outline.imports)


def _listed(outline: Outline) -> set[str] | None:
    """The tokens of the names in `__all__`, or None if it is missing or computed."""
    units = [u for u in outline.units if "__all__" in u.binds or "!__all__" in u.tokens]
    tokens = {token for unit in units for token in unit.tokens}
    reads_more = any(each.isidentifier() and each != "__all__" for each in tokens)
    return None if reads_more or not units else tokens


def _is_conditional(outline: Outline, index: int) -> bool:
    while (index := outline.units[index].parent) >= 0:
        if outline.units[index].kind == "branch":
            return True
    return False
