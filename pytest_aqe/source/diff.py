"""Compares two outlines of a file, statement by statement."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from pytest_aqe import bits
from pytest_aqe.bits import Mover
from pytest_aqe.source.outline import Outline, Unit


class Edit(NamedTuple):
    old: int
    """The unit that changed or went, or -1 for an added one."""
    new: int
    """The unit that changed or came, or -1 for a removed one."""
    reach: int
    """The old lines of which one ran wherever this edit makes a difference."""
    line: int
    """Where the edit is in the new file."""


class Diff:
    def __init__(self, old: Outline, new: Outline) -> None:
        self.old, self.new = old, new
        self.edits: list[Edit] = []
        self.is_reordered = False
        """Plain functions have changed places, which only the import itself can notice."""
        self.kept: dict[int, int] = {}
        self._compare_children(-1, -1)

    def _compare_children(self, old_parent: int, new_parent: int) -> None:
        slots: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for index in self.old.children.get(old_parent, ()):
            slots[self.old.units[index].slot][0].append(index)
        for index in self.new.children.get(new_parent, ()):
            slots[self.new.units[index].slot][1].append(index)
        for olds, news in slots.values():
            self._compare_block(olds, news, old_parent, new_parent)

    def _compare_block(
        self, olds: list[int], news: list[int], old_parent: int, new_parent: int
    ) -> None:
        before = [_key(self.old.units[index]) for index in olds]
        after = [_key(self.new.units[index]) for index in news]
        if before == after:
            for old, new in zip(olds, news, strict=True):
                self._compare_pair(old, new)
            return
        from difflib import SequenceMatcher

        moved = _movable(self.old, olds) & _movable(self.new, news)
        for tag, i1, i2, j1, j2 in SequenceMatcher(None, before, after, False).get_opcodes():
            if tag == "equal":
                for old, new in zip(olds[i1:i2], news[j1:j2], strict=True):
                    self._compare_pair(old, new)
                continue
            beside = news[min(j1, len(news) - 1)] if news else new_parent
            line = self.new.units[beside].first if beside >= 0 else 1
            gap = self._passing(olds, i1, old_parent)
            for old, key in zip(olds[i1:i2], before[i1:i2], strict=True):
                if key in moved:
                    self._compare_pair(old, news[after.index(key)])
                    self.is_reordered = True
                else:
                    self.edits.append(Edit(old, -1, gap | self.old.units[old].extent, line))
            added = (
                new for new, key in zip(news[j1:j2], after[j1:j2], strict=True) if key not in moved
            )
            self.edits += (Edit(-1, new, gap, self.new.units[new].first) for new in added)

    def _passing(self, block: list[int], position: int, parent: int) -> int:
        """Lines of which one ran whenever control came to this position in the block."""
        units = self.old.units
        for index in (*block[position:], *reversed(block[:position])):
            if units[index].kind not in ("silent", "doc"):  # those leave no trace
                return units[index].extent
        return units[parent].extent if parent >= 0 else -1

    def _compare_pair(self, old: int, new: int) -> None:
        before, after = self.old.units[old], self.new.units[new]
        if before.digest != after.digest or _scope_changed(before, after):
            self.edits.append(Edit(old, new, before.extent, after.first))
        else:
            self.kept[old] = new
        if old in self.old.children or new in self.new.children:
            self._compare_children(old, new)

    def rest_of_block(self, edit: Edit) -> int:
        """The old lines after an edit in its block.

        Who runs one has come through the edit, or goes on with a thread or generator that has.
        """
        if edit.old >= 0:
            later = _siblings_from(self.old, edit.old)
        else:
            olds = self._old_of
            later = [olds[each] for each in _siblings_from(self.new, edit.new) if each in olds]
        return (
            bits.span(self.old.units[min(later)].first, self.old.units[max(later)].end)
            if later
            else 0
        )

    @cached_property
    def _old_of(self) -> dict[int, int]:
        return {new: old for old, new in self.kept.items()}

    @cached_property
    def _pairs(self) -> dict[str, list[tuple[int, int]]]:
        """Old and new line numbers of kept statements, by where and how surely they ran."""
        pairs: dict[str, list[tuple[int, int]]] = {"import": [], "function": [], "unsure": []}
        for old, new in self.kept.items():
            before, after = self.old.units[old], self.new.units[new]
            group = "import" if before.function < 0 else "function"
            if before.parent >= 0 and self.old.units[before.parent].kind == "branch":
                was_inline = before.first == self.old.units[before.parent].last
                if was_inline and after.first != self.new.units[after.parent].last:
                    group = "unsure"  # `if x: y` on one line did not tell whether y ran
            olds, news = range(before.first, before.last + 1), range(after.first, after.last + 1)
            if len(olds) == len(news):
                pairs[group] += zip(olds, news, strict=True)
            else:
                pairs[group] += ((line, after.first) for line in olds)
                if before.kind in ("def", "class"):  # each decorator counts as a statement
                    pairs[group] += ((before.first, line) for line in news)
        return pairs

    @cached_property
    def move(self) -> Mover:
        return Mover(self._pairs["import"] + self._pairs["function"])

    @cached_property
    def move_body(self) -> Mover:
        return Mover(self._pairs["import"])

    @cached_property
    def move_unsure(self) -> Mover:
        return Mover(self._pairs["unsure"])

    @cached_property
    def _new_line(self) -> dict[int, int]:
        return dict(reversed(self._pairs["import"] + self._pairs["function"]))

    def move_arc(self, arc: tuple[int, int]) -> tuple[int, int] | None:
        """A negative line is the way in or out of the function that starts there."""
        start, end = (self._new_line.get(abs(line), 0) * (1 if line > 0 else -1) for line in arc)
        end = -1 if arc[1] == -1 and self._leaves_module(arc[0]) else end
        return (start, end) if start and end else None

    def _leaves_module(self, line: int) -> bool:
        """A module starts at line 1, whatever is there."""
        return bool(self.move_body(1 << max(line, 0)))


def _siblings_from(outline: Outline, index: int) -> list[int]:
    unit = outline.units[index]
    found = outline.children[unit.parent]
    return [each for each in found if each >= index and outline.units[each].slot == unit.slot]


def _key(unit: Unit) -> str:
    """Definitions pair up by name, so that a new signature does not hide an unchanged body."""
    return unit.kind + unit.binds[0] if unit.kind in ("def", "class") else unit.digest


def _movable(outline: Outline, block: list[int]) -> set[str]:
    """Top-level functions and methods whose `def` reads nothing, and whose name is theirs alone."""
    units = [outline.units[index] for index in block]
    with_defaults = {
        each.parent for each in outline.units if each.kind == "defaults" and each.tokens
    }
    bound = Counter(name for unit in units for name in unit.binds)
    return {
        _key(unit)
        for index, unit in zip(block, units, strict=True)
        if index not in with_defaults
        if unit.kind == "def" and unit.function < 0 and bound[unit.binds[0]] == 1
        if not any(token.isidentifier() for token in unit.tokens) and "*" not in bound
        # The order of tests is the order in which they run.
        if not unit.binds[0].startswith("test")
    }


def _scope_changed(old: Unit, new: Unit) -> bool:
    """Whether an edit inside a def changed the meaning of its other statements."""
    if old.kind != "def":
        return False
    before, after = set(old.scope), set(new.scope)
    return any(
        name == "<yield>" or "^" + name in (before if name in after else after)
        for name in before ^ after
    )
