"""Links the files' facts. Python decides many calls only as it runs, so some edges are guesses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from pytest_aqe.codegraph.facts import Definition, Facts
from pytest_aqe.testfiles import is_test_name

GUESS = "may call"
# A method of an unknown object is linked only if so few have its name, and no built-in type does.
_NAMESAKES = 3
_BUILT_IN = frozenset(name for kind in (dict, list, set, str, bytes, int) for name in dir(kind))


class Node(NamedTuple):
    path: str
    own: Definition

    @property
    def id(self) -> str:
        return f"{self.path}::{self.own.name}" if self.own.name else self.path

    @property
    def kind(self) -> str:
        is_test = self.own.kind == "function" and self.own.name.rpartition(".")[2].startswith(
            "test"
        )
        return "test" if is_test and is_test_name(self.path) else self.own.kind


def _module_names(paths: Iterable[str]) -> dict[str, str]:
    """From its outermost package, and from each folder above, for packages with no __init__."""
    known, found = set(paths), dict[str, str]()
    choices: list[tuple[int, int, str, str]] = []
    for path in known:
        parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        start = len(parts) - 1
        while start and "/".join((*parts[:start], "__init__.py")) in known:
            start -= 1
        choices += (
            (start - cut, len(parts), path, ".".join(parts[cut:])) for cut in range(start + 1)
        )
    for *_, path, name in sorted(choices):
        found.setdefault(name, path)
    return found


class Graph:
    def __init__(self, files: Mapping[str, Facts]) -> None:
        self.files, self._modules = files, _module_names(files)
        self.nodes = {
            n.id: n for p, each in files.items() for n in (Node(p, d) for d in each.definitions)
        }
        self._resolve, self._lineage = cache(self._follow), cache(self._ancestors)
        self._imported, self._starred = cache(self._deepest), cache(self._by_star)
        self._members: dict[tuple[str, str], str] = {}

    def _deepest(self, path: str, target: str) -> tuple[str, list[str]]:
        """The deepest of the project's modules on the way, and the names that are left."""
        level, parts = len(target) - len(target.lstrip(".")), target.lstrip(".").split(".")
        folder = path.split("/")[:-level] if level else []
        for cut in range(len(parts), -bool(level), -1):
            stem = "/".join((*folder, *parts[:cut]))
            near = (each for each in (f"{stem}.py", f"{stem}/__init__.py") if each in self.files)
            if module := next(near, "") if level else self._modules.get(".".join(parts[:cut])):
                return module, parts[cut:]
        return "", []

    @cached_property
    def _bindings(self) -> dict[str, dict[str, list[str]]]:
        found: dict[str, dict[str, list[str]]] = {path: defaultdict(list) for path in self.files}
        for path, each in self.files.items():
            for name, target, _ in each.imports:
                top = name.partition(".")[0]
                found[path][top].append(top if name == target else target)
        return found

    def _by_star(self, path: str) -> list[str]:
        found = (self._imported(path, each) for each in self._bindings[path].get("*", ()))
        return [module for module, rest in found if rest == ["*"]]

    @cached_property
    def _offered(self) -> dict[str, set[str]]:
        """The names that each module may have, which spares a search through every `import *`."""
        own = {
            path: {*self._bindings[path], *(d.name for d in each.definitions)}
            for path, each in self.files.items()
        }
        for path in self.files:
            folder, _, name = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")
            own.get(f"{folder}/__init__.py".lstrip("/"), set()).add(name)
        found = {}
        for path in self.files:
            reached = [path]
            for each in reached:
                reached += (module for module in self._starred(each) if module not in reached)
            found[path] = own[path].union(*map(own.__getitem__, reached))
        return found

    def _member(self, owner: str, name: str) -> str:
        """The id of what a module or a class has under that name, or nothing."""
        if (key := (owner, name)) not in self._members:
            self._members[key] = ""  # modules can import each other's names
            self._members[key] = next(filter(None, self._candidates(owner, name)), "")
        return self._members[key]

    def _candidates(self, owner: str, name: str) -> Iterator[str]:
        if owner not in self.files:
            yield from (
                own for each in self._lineage(owner) if (own := f"{each}.{name}") in self.nodes
            )
            return
        yield own if (own := f"{owner}::{name}") in self.nodes else ""
        for target in self._bindings[owner].get(name, ()):
            yield self._walk(*self._imported(owner, target))
        for module in self._starred(owner) if name[0] != "_" else ():
            if name in self._offered[module]:
                yield self._member(module, name)
        if owner.endswith("__init__.py"):
            module, rest = self._deepest(owner, "." + name)
            yield "" if rest else module

    def _walk(self, owner: str, names: Iterable[str]) -> str:
        """An attribute of a function or a variable stands for that function or variable."""
        for name in names:
            if not owner or self.nodes[owner].own.kind in ("function", "variable"):
                break
            inner = self._member(owner, name)
            owner = inner or ("" if owner in self.files else owner)
        return owner

    def _follow(self, path: str, dotted: str) -> str:
        return self._walk(path, dotted.split("."))

    def _ancestors(self, name: str) -> list[str]:
        found = [name]
        for each in found:
            node = self.nodes[each]
            bases = (
                self._member(node.path, base) if "." not in base else self._resolve(node.path, base)
                for base in node.own.bases
                if base[:1] not in ("", ".")
            )
            found += (
                b for b in bases if b and b not in found and self.nodes[b].own.kind == "class"
            )
        return found

    @cached_property
    def _methods(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, node in self.nodes.items():
            if node.own.kind == "function" and "." in node.own.name and not is_test_name(node.path):
                found[name.rpartition(".")[2]].append(name)
        return dict(found)

    def _targets(self, node: Node, dotted: str, kind: str) -> Iterator[tuple[str, str]]:
        head, *rest = dotted.split(".")
        if head in ("self", "cls") and rest[1:]:
            yield from self._targets(node, f"{head}.{rest[0]}", "uses")
        owner = f"{node.path}::{node.own.name.rpartition('.')[0]}"
        namesakes = self._methods.get(rest[-1], ()) if rest else ()
        if head in ("self", "cls", "super") and len(rest) == 1 and owner in self.nodes:
            lineage = self._lineage(owner)[head == "super" :]
            yield next((own for e in lineage if (own := f"{e}.{rest[0]}") in self.nodes), ""), kind
            for each in namesakes if head != "super" else ():
                if owner in self._lineage(each.rpartition(".")[0])[1:]:
                    yield each, GUESS
        elif head and (found := self._resolve(node.path, dotted)):
            yield found, kind
            if kind == "calls" and self.nodes[found].own.kind == "class":
                yield self._member(found, "__init__"), kind
        elif rest and head not in self._bindings[node.path]:
            if len(namesakes) <= _NAMESAKES and rest[-1] not in _BUILT_IN:
                yield from ((each, GUESS) for each in namesakes)

    @cached_property
    def edges(self) -> dict[str, dict[str, str]]:
        """From each node to those that it calls, uses or inherits from."""
        found = {}
        for name, node in self.nodes.items():
            own, kinds = node.own, dict[str, str]()
            for kind, names in (("inherits", own.bases), ("calls", own.calls), ("uses", own.uses)):
                for target, how in (
                    each for n in names if n for each in self._targets(node, n, kind)
                ):
                    if target and target != name and kinds.get(target, GUESS) == GUESS:
                        kinds[target] = how
            found[name] = kinds
        return found

    @cached_property
    def users(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for name, targets in self.edges.items():
            for target, kind in targets.items():
                found[target][name] = kind
        return dict(found)

    @cached_property
    def imports(self) -> dict[str, dict[str, bool]]:
        """From each module to those that it imports, and whether as it is loaded."""
        found: dict[str, dict[str, bool]] = {path: {} for path in self.files}
        for path, each in self.files.items():
            for _, target, at_import in each.imports:
                if (module := self._imported(path, target)[0]) and module != path:
                    found[path][module] = at_import or found[path].get(module, False)
        return found

    def within(self, name: str) -> list[str]:
        """A module or a class stands for all that it holds."""
        node = self.nodes[name]
        start = node.own.name and node.own.name + "."
        inner = (
            Node(node.path, d).id
            for d in self.files[node.path].definitions
            if d.name.startswith(start)
        )
        return list(dict.fromkeys((name, *inner)))

    def reach(self, start: Iterable[str], depth: int) -> dict[str, tuple[int, str, str]]:
        """Each node that depends on these: in how many steps, through which, and how."""
        found = dict.fromkeys(start, (0, "", ""))
        queue = list(found)
        for name in queue:
            steps = found[name][0] + 1
            for user, kind in self.users.get(name, {}).items() if steps <= depth else ():
                if user not in found:
                    found[user] = steps, name, kind
                    queue.append(user)
        return found
