"""Looks for calls that reach new code or tell a mutant apart. It runs in the scratch copy."""

import ast
import inspect
import json
import os
import random
import re
import textwrap
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from pytest_aqe.generation import properties
from pytest_aqe.generation.running import Program, Seen, Stage, size
from pytest_aqe.generation.seeds import Seeds
from pytest_aqe.generation.shrinking import replaced, shrunk
from pytest_aqe.generation.values import Values
from pytest_aqe.mutation import planting
from pytest_aqe.mutation.mutants import Source

_OPERATORS = {
    "__len__": "len(subject)", "__iter__": "list(subject)",
    "__reversed__": "list(reversed(subject))",
    "__repr__": "repr(subject)", "__str__": "str(subject)", "__bool__": "bool(subject)",
    "__int__": "int(subject)", "__float__": "float(subject)", "__neg__": "-subject",
    "__call__": "subject({})", "__getitem__": "subject[{}]", "__delitem__": "del subject[{}]",
    "__contains__": "({} in subject)",
    **{
        f"__{name}__": f"(subject {sign} {{}})"
        for name, sign in zip(
            ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "truediv", "and", "or"),
            ("==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "&", "|"),
            strict=True,
        )
    },
}  # fmt: skip
_IMPLICIT = (
    "__init__",
    "__new__",
    "__del__",
    "__hash__",
    "__getattr__",
    "__init_subclass__",
    "__class_getitem__",
)
# It gives up early after this many calls for each target that found nothing new.
_PATIENCE, _TO_EXPLORE, _VARIETY, _MOST_LINES, _NEAR = 4000, 0.6, 12, 6, 60


class Target(NamedTuple):
    name: str
    owner: Any
    """Its class, if it is a method."""
    function: Any


Tried = tuple[Target, Program, Seen]


def _is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__")


class Search:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job, self._chance, self._start = job, random.Random(job["seed"]), monotonic()
        self._module = module = import_module(job["module"])
        self._stage = Stage(module, job["alias"])
        if self._stage.path != job["path"]:
            raise ImportError(
                f"{job['module']} is imported from {self._stage.path}, not from the copy"
            )
        own = {
            n: e for n, e in vars(module).items() if getattr(e, "__module__", "") == module.__name__
        }
        self._functions = {n: e for n, e in own.items() if inspect.isfunction(inspect.unwrap(e))}
        self._classes = {
            each: name
            for name, each in own.items()
            if inspect.isclass(each)
            and each.__qualname__ == name
            and not inspect.isabstract(each)
            and not issubclass(each, Enum)
        }
        self._values = Values(Seeds(*job["seeds"]), self._stage.writer, self._classes, self._chance)
        self._best: dict[tuple[int, int], tuple[Target, Program]] = {}
        """For each step, the shortest that takes it and gives a test."""
        self._varied: dict[str, list[Program]] = defaultdict(list)
        self._reached: set[tuple[int, int]] = set()
        self._by_line: dict[int, dict[Any, Tried]] = defaultdict(dict)
        self._subjects: dict[type, list[Program]] = defaultdict(list)
        self._slow = Counter[str]()

    @cached_property
    def _targets(self) -> list[Target]:
        found = [Target(name, None, each) for name, each in self._functions.items()]
        for kind, name in self._classes.items():
            found.append(Target(name, None, kind))
            for own in dir(kind):
                member = inspect.getattr_static(kind, own, None)
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if (
                    getattr(function, "__module__", "") == self._module.__name__
                    and inspect.isfunction(function)
                    and own not in _IMPLICIT
                ):
                    found.append(Target(f"{name}.{own}", kind, function))
        # The methods of a private class count too, as a public function may return one.
        return [each for each in found if _is_public(each.name.rpartition(".")[2])] or found

    def _has_time(self, share: float) -> bool:
        return bool(monotonic() < self._start + share * self._job["seconds"])

    def _call(self, target: Target) -> tuple[str, dict[str, str]]:
        name, alias = target.name.rpartition(".")[2], self._stage.alias
        member = inspect.getattr_static(target.owner, name) if target.owner else None
        if isinstance(member, property):
            return f"subject.{name}", {}
        arguments, given = self._values.arguments(
            target.function, name, int(bool(target.owner) and not isinstance(member, staticmethod))
        )
        if not inspect.isfunction(member) and not (member and target.name[0] == "_"):
            return f"{alias}.{target.name}({arguments})", given
        if name == "__setitem__" and len(given) == 2:
            return "subject[{}] = {}".format(*given.values()), given
        return _OPERATORS.get(name, f"subject.{name}({{}})").format(arguments), given

    def _fresh(self, target: Target) -> tuple[Program, dict[str, str]]:
        call, given = self._call(target)
        if "subject" not in call or not target.owner:
            first = next(iter(given.values()), "")
            if (
                first[:1] in ("[", "{") and self._chance.random() < 0.2
            ):  # it may be changed in place
                return (f"given = {first}", call.replace(first, "given", 1)), given
            return (call,), given
        chance, known = self._chance, self._subjects[target.owner]
        if known and chance.random() < (0.85 if target.name[0] != "_" else 1):
            return (*chance.choice(known), call), given
        own = self._call(Target(self._classes[target.owner], None, target.owner))[0]
        return (f"subject = {own}", call), given

    def _mutated(self, program: Program, numbers: Sequence[str] = ()) -> Program:
        place = self._chance.randrange(len(program))
        nodes = [
            e
            for e in ast.walk(ast.parse(program[place]))
            if isinstance(e, ast.Constant | ast.List | ast.Dict)
        ]
        if not nodes or "__import__" in program[place]:
            return program
        node = self._chance.choice(nodes)
        value: Any = (
            node.value
            if isinstance(node, ast.Constant)
            else []
            if isinstance(node, ast.List)
            else {}
        )
        is_bound = numbers and type(value) in (int, float) and self._chance.random() < 0.5
        return replaced(
            program,
            place,
            node,
            self._chance.choice(numbers) if is_bound else self._values.varied(value),
        )

    def _try(self, target: Target) -> bool:
        """Whether it found anything new."""
        known, given = self._varied[target.name], dict[str, str]()
        if target.owner and target.name[0] == "_" and not self._subjects[target.owner]:
            return False
        try:
            if known and self._chance.random() < 0.5:
                program = self._mutated(
                    self._chance.choice(known[-self._chance.choice((3, 100)) :])
                )
            else:
                program, given = self._fresh(target)
        except (SyntaxError, ValueError, TypeError, RecursionError, OverflowError):
            return False
        seen = self._stage.run(program)
        self._slow[target.name] += seen.is_too_long
        is_new = not seen.is_too_long and not seen.steps <= self._reached
        if seen.body:
            is_new |= not seen.steps <= self._best.keys()
            self._keep(target, program, seen, is_new)
        if is_new:
            self._reached |= seen.steps
            known.append(program)
            for name, value in given.items() if seen.body else ():
                self._values.fitting[name].append(value)
        return is_new

    def _keep(self, target: Target, program: Program, seen: Seen, is_new: bool) -> None:
        cost = size(program)
        for step in seen.steps:
            if step not in self._best or cost < size(self._best[step][1]):
                self._best[step] = target, program
            # Some for each way through the line, among which to look for one that a mutant changes.
            if len(own := self._by_line[step[1]]) < 20 * _VARIETY and (
                is_new or len(own) < _VARIETY or self._chance.random() < 0.02
            ):
                own.setdefault(seen.body[-1], (target, program, seen))
        if "pytest.raises" in "".join(seen.body[-2:]) or len(program) >= _MOST_LINES:
            return
        if not (is_new or self._chance.random() < 0.05):
            return
        if seen.kind in self._classes:
            self._subjects[seen.kind].append((*program[:-1], f"subject = {program[-1]}"))
            if len(program) == 1 and len(program[0]) < 80:
                self._values.made[seen.kind].append(program[0])
        if target.owner and "subject" in program[-1]:
            self._subjects[target.owner].append(program)

    def explore(self) -> None:
        missing, idle = set(self._job["missing"]), 0
        while (
            self._targets and self._has_time(_TO_EXPLORE) and idle < _PATIENCE * len(self._targets)
        ):
            left = missing - {end for _, end in self._best}
            weights = [
                (1 + 3 * len(left & _lines(e.function)) ** 0.5) / (1 + self._slow[e.name])
                for e in self._targets
            ]
            for target in self._chance.choices(self._targets, weights, k=200):
                slow = self._slow[target.name]
                idle = 0 if self._try(target) else idle + (1 if left else 20)
                if self._slow[target.name] > slow or not self._has_time(_TO_EXPLORE):
                    break

    def covering(self) -> Iterator[tuple[Target, Program]]:
        missing, branches = set(self._job["missing"]), {*map(tuple, self._job["branches"])}
        wanted = {each for each in self._best if each in branches or not missing.isdisjoint(each)}
        options = {
            own: self._stage.run(own[1]).steps & wanted
            for own in sorted({self._best[e] for e in wanted}, key=lambda e: e[1])
        }
        while options and (
            gain := options[
                best := max(options, key=lambda e: len(options[e] & wanted) / (100 + size(e[1])))
            ]
            & wanted
        ):
            wanted -= gain
            yield best[0], self._shrunk(best[1], partial(self._takes, gain))

    def _takes(self, steps: frozenset[tuple[int, int]], program: Program) -> bool:
        return bool((seen := self._stage.run(program)).body) and steps <= seen.steps

    def _shrunk(self, program: Program, still_does: Any) -> Program:
        return shrunk(program, still_does) if self._has_time(0.8) else program

    def killing(self, kept: list[tuple[Target, Program]]) -> Iterator[tuple[Target, Program, str]]:
        """For each living mutant that none of the kept ones tells apart, one that does."""
        path, living = self._stage.path, set(self._job["living"])
        source, live = Source(path, Path(path).read_bytes()), planting.live_functions({path})
        known = [(*each, self._stage.run(each[1])) for each in kept]
        for mutant in (each for each in source.mutants if each.home and each.key in living):
            lines = range(mutant.statement[0], mutant.statement[1] + 1)
            first = [each for each in known if any(end in lines for _, end in each[2].steps)]
            others = sorted(
                (e for line in lines for e in self._by_line[line].values()),
                key=lambda e: size(e[1]),
            )
            if not (self._has_time(1) and (first or others)):
                continue
            differing = partial(
                self._differing, live, mutant.applied(source.text).decode(), mutant.home
            )
            near = self._near(source.text.split(b"\n")[mutant.line - 1], [*first, *others], lines)
            if found := differing([*first, *others]) or differing([*near]):
                known += [found] * (found not in known)
                yield found[0], found[1], mutant.key

    def _near(self, line: bytes, known: list[Tried], lines: range) -> Iterator[Tried]:
        """Calls like those that reach a mutant, with values at the bounds that its line names."""
        bounds = [
            str(int(each) + n) for each in re.findall(rb"\b\d{1,9}\b", line) for n in (0, 1, -1)
        ]
        for _ in range(_NEAR if self._has_time(0.95) else 0):
            target, program, _seen = self._chance.choice(known)
            with suppress(SyntaxError, ValueError, TypeError, RecursionError, OverflowError):
                seen = self._stage.run(program := self._mutated(program, bounds))
                if seen.is_too_long:
                    return
                if seen.body and any(end in lines for _, end in seen.steps):
                    yield target, program, seen

    def _differing(
        self, live: planting.Live, source: str, home: Any, known: list[Tried]
    ) -> Tried | None:
        usual = [(each, each.__code__) for own in live.values() for each in own]
        try:
            is_in = planting.swap(live, self._stage.path, source, home)
            found = next(
                (e for e in known if is_in and self._stage.run(e[1]).body != e[2].body), None
            )
        finally:
            for function, code in usual:
                function.__code__ = code
        return found if found and self._stage.run(found[1]).body == found[2].body else None

    def candidates(self) -> Iterator[dict[str, Any]]:
        public = [*filter(_is_public, self._functions)]
        for name, about, text in properties.found(self._stage, public, self._job["has_hypothesis"]):
            yield {"target": name, "about": about, "source": text, "hints": []}
        self.explore()
        hints: dict[tuple[Target, Program], list[str]] = {each: [] for each in self.covering()}
        for target, program, key in self.killing([*hints]):
            hints.setdefault((target, program), []).append(key)
        for (target, program), keys in hints.items():
            if body := self._stage.run(program).body:
                raised = (
                    body[-2].rpartition("(")[2].rpartition(".")[2][:-2]
                    if body[-1][0] == " "
                    else ""
                )
                text = "def test():\n" + textwrap.indent("\n".join(body), "    ")
                yield {
                    "target": target.name,
                    "about": raised and f"raises_{raised}",
                    "source": text,
                    "hints": keys,
                }


def _lines(function: Any) -> set[int]:
    own = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    with suppress(AttributeError):
        return {line for *_, line in own.__code__.co_lines()}
    return set()


def main(file: str) -> None:
    job = json.loads(Path(file).read_bytes())
    warnings.simplefilter("error")  # many projects run their tests so
    search, scratch = Search(job), Path(file).with_name("litter")
    scratch.mkdir(exist_ok=True)
    os.chdir(scratch)  # a call may take any text for the name of a file
    with open(job["output"], "a", encoding="utf-8", buffering=1) as output:
        output.writelines(json.dumps(each) + "\n" for each in search.candidates())
