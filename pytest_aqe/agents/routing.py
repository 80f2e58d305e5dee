"""Picks the operation or the protocol for a task in plain words."""

import os
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from math import hypot, log
from pathlib import Path
from typing import Annotated, NamedTuple

from pytest_aqe import git
from pytest_aqe.bank import words
from pytest_aqe.errors import BadInput, needs_extra
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.last_run import run_stamp
from pytest_aqe.operations.registry import BY_COMMAND, OPERATIONS
from pytest_aqe.phrases import printable
from pytest_aqe.store import work

_SIMILARITY, _SUCCESS, _CAPABILITY = 0.3, 0.4, 0.3
_FITS, _ALIKE, _KEPT, _LONGEST, _PROTOCOL = 0.17, 0.4, 1000, 2000, "orchestrate --protocol "
_DOUBT, _UNKNOWN, _CENTRE, _HALF = 0.3, 3.0, 2.0, 3.0
Words = frozenset[str]
Vector = dict[str, float]
# A task's own names say nothing of what is wanted, but their kinds do.
_KINDS = (
    (re.compile(r"\bhttps?://\S+"), " somepage "),
    (re.compile(r'"[^"]*"|n.t\b'), " "),
    (re.compile(r"\S*::\S+|(?<![\w/])test_\w+\b(?!\.py)"), " onetest "),
    (re.compile(r"\btests?/\S*|\btest_\w+\.py"), " tests somepath "),
    (re.compile(r"\b\w+(?:/[\w.]+)+|\b\w+\.py\b"), " somepath "),
    (re.compile(r"\b[a-z]+_\w+"), " somecode "),
)


def _words(text: str) -> Words:
    for pattern, kind in _KINDS:
        text = pattern.sub(kind, text)
    return words.stems(text.lower())


class Target(NamedTuple):
    terms: list[Words]
    texts: list[Words]
    needs: list[str]


class Table:
    def __init__(self, targets: dict[str, Target]) -> None:
        self.targets = targets
        counts = {
            name: Counter(word for text in (*each.terms, *each.texts) for word in text)
            for name, each in targets.items()
        }
        everywhere = sum(counts.values(), Counter[str]())
        # A word counts for more, the fewer targets its uses are spread over.
        self._weights = dict.fromkeys(everywhere, log(len(targets)))
        for own in counts.values():
            for word, uses in own.items():
                share = uses / (everywhere[word] + _DOUBT)
                self._weights[word] += share * log(share)
        for word, uses in everywhere.items():
            self._weights[word] *= uses / (uses + _DOUBT)
        self._centres = {
            name: self._unit({word: 1 + log(uses) for word, uses in own.items()})
            for name, own in counts.items()
        }
        self._texts = {name: [*map(self.vector, e.texts)] for name, e in targets.items()}

    def _unit(self, amounts: Vector) -> Vector:
        own = {word: n * self._weights.get(word, _UNKNOWN) for word, n in amounts.items()}
        length = hypot(*own.values())
        return {word: each / length for word, each in own.items()}

    def vector(self, text: Words) -> Vector:
        return self._unit(dict.fromkeys(text, 1.0))

    def similarity(self, task: Vector, name: str) -> float:
        """To all that is said of the target, and to its nearest example."""
        centre, *texts = (
            sum(amount * other.get(word, 0) for word, amount in task.items())
            for other in (self._centres[name], *self._texts[name])
        )
        return min(1.0, _CENTRE * centre + max(texts) / 2)

    def capability(self, task: Words, name: str) -> float:
        """How much of what it can do the task asks for."""
        matched = frozenset().union(*(each for each in self.targets[name].terms if each <= task))
        return (own := sum(self._weights[word] for word in matched)) / (own + _HALF)


@cache
def _table(own_protocols: tuple[tuple[str, str], ...]) -> Table:
    targets, file = {}, Path(__file__).with_name("routes.toml")
    for name, each in tomllib.loads(file.read_text(encoding="utf-8")).items():
        texts = each["like"].splitlines() + [e.summary for e in OPERATIONS if e.command == name]
        terms = [*map(_words, each["terms"].split(","))]
        targets[name] = Target(terms, [*map(_words, texts)], each.get("needs", []))
    for name, about in own_protocols:
        targets[_PROTOCOL + name] = Target([_words(name)], [_words(f"{name} {about}")], [])
    return Table(targets)


def _own_protocols(root: Path) -> tuple[tuple[str, str], ...]:
    if not (root / "aqe-protocols").is_dir():
        return ()
    with needs_extra("agents"):
        from pytest_aqe.agents import protocol as protocols

    own = (
        (name, file)
        for name, file in protocols.files(root).items()
        if file.is_relative_to(root / protocols.FOLDER)
    )
    return tuple((name, protocols.read(file).description) for name, file in own)


@dataclass(frozen=True)
class Route:
    command: str
    tool: str | None
    """None if it is only for people."""
    score: float
    similarity: float
    success: float
    capability: float
    lacks: list[str]


@dataclass(frozen=True)
class Routed(Result):
    choice: Route | None
    """None if nothing fits."""
    confidence: float
    """Its share of the lead that the best few have. It is no probability."""
    alternatives: list[Route]

    def is_bad(self) -> bool:
        return self.choice is None

    def text(self) -> str:
        if not (best := self.choice):
            return "Nothing fits that task. `aqe --help` lists what there is."
        lines = [f"aqe {best.command}  (confidence {self.confidence:.2f})"]
        lines += [f"  it lacks: {', '.join(best.lacks)}"] * bool(best.lacks)
        return "\n".join(
            map(printable, (*lines, *(f"or: aqe {e.command}" for e in self.alternatives)))
        )


def route(
    project: Project,
    task: Annotated[str, "What you want, in plain English."],
    *,
    helped: Annotated[str, "Learn that this command did the task."] = "",
    failed: Annotated[str, "Learn that this one did not."] = "",
) -> Routed:
    """Pick the command or the protocol for a task. Tell it later how that went."""
    if len(task) > _LONGEST:
        raise BadInput(f"a task may have {_LONGEST:,} characters")
    table, asked = _table(_own_protocols(project.root)), _words(Masker(os.environ)(task))
    with work.connect(project.state) as db:
        for name, has_helped in ((helped, True), (failed, False)):
            if name and name not in table.targets:
                raise BadInput(f"{name!r} is none of: {', '.join(table.targets)}")
            if name:
                row = db.execute(
                    "INSERT INTO routes VALUES (NULL, ?, ?, ?)", (" ".join(asked), name, has_helped)
                )
                db.execute("DELETE FROM routes WHERE id <= ?", ((row.lastrowid or 0) - _KEPT,))
        past = db.execute("SELECT task, target, has_helped FROM routes").fetchall()
    trials, successes = Counter[str](), Counter[str]()
    for text, name, has_helped in past:
        if words.likeness(asked, frozenset(text.split())) >= _ALIKE:
            trials[name] += 1
            successes[name] += has_helped
    has = {"run": bool(run_stamp(project)), "git": bool(git.top_folder(project.root))}
    routes, vector = [], table.vector(asked)
    for name, target in table.targets.items():
        lacks = [
            each for each in target.needs if not (has[each] if each in has else find_spec(each))
        ]
        success = (successes[name] + 0.05) / (trials[name] + 0.1)
        parts = (
            table.similarity(vector, name),
            success,
            table.capability(asked, name) * (0.9 if lacks else 1),
        )
        score = _SIMILARITY * parts[0] + _SUCCESS * parts[1] + _CAPABILITY * parts[2]
        operation = BY_COMMAND.get(name, BY_COMMAND["orchestrate"])
        tool = operation.tool if operation.access else None
        total, similar, success, able = (round(each, 3) for each in (score, *parts))
        routes.append(Route(name, tool, total, similar, success, able, lacks))
    # With no outcome known, each starts from this.
    leads = {e.command: lead for e in routes if (lead := e.score - _SUCCESS / 2) > _FITS / 2}
    best = sorted((each for each in routes if each.command in leads), key=lambda e: -e.score)[:4]
    if not best or leads[best[0].command] < _FITS:
        return Routed(None, 0.0, best)
    share = leads[best[0].command] ** 2 / sum(leads[each.command] ** 2 for each in best)
    return Routed(best[0], round(share, 2), best[1:])
