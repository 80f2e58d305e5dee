"""Measures changes against what came before them, and finds those that a later fix rewrote."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import log2
from typing import Any, NamedTuple
from zlib import crc32

from pytest_aqe.git.edits import Change, Edit
from pytest_aqe.testfiles import is_test_name

DAY = 86_400
# A larger commit that calls itself a fix mostly does other things.
_FIX_FILES, _FIX_LINES = 10, 200


class File(NamedTuple):
    lines: int = 0
    changed: float = 0
    changes: int = 0
    fixes: int = 0
    authors: list[str] = []


class Person(NamedTuple):
    changes: int = 0
    latest: list[float] = []
    """The times of those changes."""
    subsystems: dict[str, int] = {}


def _person(author: str) -> str:
    """The store holds no addresses."""
    return f"{crc32(author.encode(errors='replace')):x}"


def _subsystems(names: Iterable[str]) -> set[str]:
    return {name.partition("/")[0] if "/" in name else "" for name in names}


def _of_size(sizes: Mapping[str, tuple[int, int]]) -> dict[str, float]:
    """From the lines added to and deleted from each file."""
    touched = [sum(each) for each in sizes.values() if any(each)]
    return {
        "subsystems": len(_subsystems(sizes)),
        "folders": len(set(map(posixpath.dirname, sizes))),
        "files": len(sizes),
        "entropy": sum(n / total * log2(total / n) for total in [sum(touched)] for n in touched),
        "added": sum(added for added, _ in sizes.values()),
        "deleted": sum(deleted for _, deleted in sizes.values()),
    }


class Past:
    """With no files and no people, it knows nothing, and measures only the change itself."""

    def __init__(
        self, files: Mapping[str, Sequence[Any]] = {}, people: Mapping[str, Sequence[Any]] = {}
    ) -> None:
        self.files = {name: File(*each) for name, each in files.items()}
        self.people = {name: Person(*each) for name, each in people.items()}

    def measure(self, change: Change) -> dict[str, float]:
        edits = change.edits
        found = _of_size({each.after or each.before: (each.added, each.deleted) for each in edits})
        found |= {"is_fix": change.is_fix, "decisions": sum(each.decisions for each in edits)}
        if not (self.files or self.people):
            return found
        files = [self.files[each.before] for each in edits if each.before in self.files]
        ages = [(change.time - each.changed) / DAY for each in files if each.changed]
        person, touched = (
            self.people.get(_person(change.author), Person()),
            _subsystems(e.after for e in edits),
        )
        return found | {
            "size": sum(each.lines for each in files),
            "authors": len({author for each in files for author in each.authors}),
            "age": max(sum(ages) / len(ages), 0) if ages else 0,
            "churn": sum(each.changes for each in files),
            "experience": person.changes,
            "recent_experience": sum(1 / (1 + abs(change.time - t) / DAY) for t in person.latest),
            "local_experience": sum(person.subsystems.get(each, 0) for each in touched),
            "fixes": sum(each.fixes for each in files),
        }

    def add(self, change: Change) -> None:
        was = self.people.get(person := _person(change.author), Person())
        local = Counter(was.subsystems) + Counter(_subsystems(each.after for each in change.edits))
        self.people[person] = Person(was.changes + 1, [*was.latest[-50:], change.time], local)
        olds = [self.files.pop(each.before, File()) for each in change.edits]
        for edit, old in zip(change.edits, olds, strict=True):
            if edit.after:
                self.files[edit.after] = File(
                    *(old.lines + edit.added - edit.deleted, change.time, old.changes + 1),
                    *(old.fixes + change.is_fix, sorted({*old.authors, person})),
                )


class Replay:
    """A change is labelled as a defect if a later fix removed or rewrote a line of its code."""

    def __init__(self, changes: Sequence[Change], lines_before: Mapping[str, int]) -> None:
        self.changes, self.past = (
            changes,
            Past({n: File(size) for n, size in lines_before.items()}, {"": ()}),
        )
        self.writers = {name: [-1] * size for name, size in lines_before.items()}
        """For each line of each file, the change that wrote it."""
        self.measures: list[dict[str, float]] = []
        self.labels = [False] * len(changes)
        for number, change in enumerate(changes):
            self.measures.append(self.past.measure(change))
            self.past.add(change)
            code = [each for each in change.edits if not is_test_name(each.before)]
            is_small = len(code) <= _FIX_FILES and sum(e.deleted for e in code) <= _FIX_LINES
            olds = [self.writers.pop(each.before, []) for each in change.edits]
            for edit, lines in zip(change.edits, olds, strict=True):
                blamed = self._apply(edit, lines, number)
                for each in blamed if change.is_fix and is_small and edit in code else ():
                    self.labels[each] = True

    def _apply(self, edit: Edit, lines: list[int], number: int) -> set[int]:
        replaced: set[int] = set()
        for start, deleted, added in reversed(edit.hunks):
            replaced.update(lines[start : start + deleted])
            lines[start : start + deleted] = [number] * added
        if edit.after:
            self.writers[edit.after] = lines
        return replaced - {-1}
