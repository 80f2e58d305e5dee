"""The growing record of what a change can reach in one snapshot."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from pytest_aqe.evidence import Cause, Input, Kind, Snapshot
from pytest_aqe.store.ledger import Ledger
from pytest_aqe.store.versions import Version

Lines = Iterable[tuple[str, int]]


class Marks:
    def __init__(self, snapshot: Snapshot, ledger: Ledger) -> None:
        self.snapshot, self._ledger = snapshot, ledger
        self.stale: dict[int, Cause] = {}
        """Inputs that no longer hold for a test."""
        self.stale_at_import: dict[int, Cause] = {}
        """Those of them that also spoil the import of a module."""
        self.pairs: list[tuple[set[int], set[int], Cause]] = []
        """Evidence with an input from each set no longer holds."""
        self.everything: Cause | None = None
        self.globals: dict[str, dict[str, Cause]] = defaultdict(dict)
        """By file, the globals whose values may differ."""
        self.methods: dict[str, dict[str, Cause]] = defaultdict(dict)
        """By file, the methods of its classes, inherited ones too, whose headers may differ."""
        self.filled: dict[str, Cause] = {}
        """The names of state, such as a registry, that imports may fill differently."""
        self.touched: dict[str, Cause] = {}
        """Modules whose import runs differently, and must be seen to succeed."""
        self.spoilt: dict[str, Cause] = {}
        """Modules whose import could have any effect on their users."""
        self._lines: dict[tuple[str, Cause, bool], int] = defaultdict(int)

    def lines(self, path: str, mask: int, cause: Cause, at_import: bool = True) -> None:
        self._lines[path, cause, at_import] |= mask

    def widen(self, reach: Callable[[str, int], int]) -> None:
        for key, mask in self._lines.items():
            self._lines[key] = mask | reach(key[0], mask)

    def both(self, one: Lines, other: Lines, cause: Cause) -> None:
        """Mark the tests that ran some of each."""
        first, second = (
            {number for path, mask in each for number in self._version(path).hit_by(mask)}
            for each in (one, other)
        )
        # What an import has made, any test may hold.
        if any(not second.isdisjoint(module.inputs) for module in self.snapshot.modules.values()):
            self.numbers(first, cause, at_import=False)
        else:
            self.pairs.append((first, second, cause))

    def _version(self, path: str) -> Version:
        return self._ledger.versions.get(path, self.snapshot.sources.get(path, ""))

    def keys_of(self, kind: str) -> list[str]:
        """Of the inputs that have a fingerprint in the snapshot."""
        inputs, values = self._ledger.inputs.items(), self.snapshot.values
        return [key for (own, key), number in inputs if own == kind and number in values]

    def imports_with(self, found: Input) -> list[str]:
        """The modules whose import has this input, and "" if pytest's own start has."""
        number = self._ledger.inputs.get(found)
        scopes = {path: each.inputs for path, each in self.snapshot.modules.items()}
        return [
            path
            for path, inputs in (scopes | {"": self.snapshot.session}).items()
            if number in inputs
        ]

    def whole_runs(self, path: str, cause: Cause) -> None:
        """Mark what ran the whole file as its own work, as a child process or runpy does."""
        self.input((Kind.SCRIPT, path), cause)

    def apply_lines(self) -> None:
        """In bulk, since each pass reads all slices of a file."""
        for (path, cause, at_import), mask in self._lines.items():
            self.numbers(self._version(path).hit_by(mask), cause, at_import)
        self._lines.clear()

    def numbers(self, numbers: Iterable[int], cause: Cause, at_import: bool = True) -> None:
        for number in numbers:
            self.stale.setdefault(number, cause)
            if at_import:
                self.stale_at_import.setdefault(number, cause)

    def input(self, found: Input, cause: Cause, at_import: bool = True) -> None:
        if (number := self._ledger.inputs.get(found)) is not None:
            self.numbers([number], cause, at_import)

    def imports_by_name(self, module: str, cause: Cause) -> None:
        """All that imported the module, or one inside it, by a computed name."""
        self.input((Kind.WORD, module.rpartition(".")[2]), cause)
        for (kind, key), number in self._ledger.inputs.items():
            if kind in (Kind.IMPORT, Kind.PACKAGE) and f"{key}.".startswith(module + "."):
                self.numbers([number], cause)

    def holders(self) -> None:
        """Mark the readers of state in which a test has left something that has changed."""
        changed = self.filled | {"/" + path: cause for path, cause in self.spoilt.items()}
        for path, names in self.globals.items():
            changed |= names
            if names and (module := self.snapshot.modules.get(path)):
                changed["=" + module.name] = min(names.values())
        for sharer in self._ledger.sharers(with_fills=True).values() if changed else ():
            for write in sharer.writes.values():
                for name in sorted(changed.keys() & write.holds):
                    for reader in write.readers:
                        self.input(reader, changed[name], at_import=False)

    def body(self, path: str) -> int:
        """The lines outside functions that the module's import ran. All, if that is not known."""
        module = self.snapshot.modules.get(path)
        if module is None or not module.traced:
            return -1
        slices = self._version(path).slices
        ran = (slices[number] for number in module.inputs if number in slices)
        return next((each.lines | each.unsure for each in ran if each.is_body), -1)

    def ran_after_import(self, path: str, lines: int) -> bool:
        """In pytest's own process, as a child keeps nothing for later tests."""
        version = self._version(path)
        found = (each for each in version.hit_by(lines) if each not in self._of_imports)
        return any(version.slices[each].kind == Kind.LINES for each in found)

    @cached_property
    def _of_imports(self) -> set[int]:
        return {number for each in self.snapshot.modules.values() for number in each.inputs}

    def called_at_import(self, path: str, within: str) -> int:
        """The lines of `within` that the import of `path` ran in functions."""
        module, mask = self.snapshot.modules.get(path), 0
        slices = self._version(within).slices
        for number in module.inputs if module else ():
            if number in slices and not slices[number].is_body:
                mask |= slices[number].lines
        return mask


def first_cause(stale: dict[int, Cause], inputs: Iterable[int]) -> Cause | None:
    """The most direct reason why evidence with these inputs no longer holds."""
    if not stale or not (hit := stale.keys() & inputs):
        return None
    return min((stale[number] for number in hit), key=lambda cause: (cause.kind != "edit", cause))
