"""Statements such as `random.seed(1)`, which change state in a module that we cannot look into."""

from collections import defaultdict

from pytest_aqe.evidence import EMPTY, RESET, Effect, Kind, Sharer, Write, Writes
from pytest_aqe.impact.world import World
from pytest_aqe.record.recording import Recording
from pytest_aqe.source.outline import ANY_ATTRIBUTE, OWN_GLOBALS, string_token


class Setters:
    """Counts each that ran as a weak write, whose value is the statement itself."""

    def __init__(self, world: World, project_modules: set[str]) -> None:
        self._world = world
        self._ours = {name.partition(".")[0] for name in project_modules}
        self._by_path: dict[str, list[tuple[int, str, str]]] = {}
        self._by_item: dict[int, list[tuple[str, str]]] = {}
        self._lines: dict[int, tuple[str, int]] = {}
        self._memos: set[str] = set()

    def note(self, item: int, path: str, lines: int) -> None:
        self._lines[item] = path, lines
        if (setters := self._by_path.get(path)) is None:
            outline = self._world.outline(path)
            self._memos.update(outline.memos if outline else ())
            setters = self._by_path[path] = [
                (1 << line, state, digest)
                for module, line, state, digest in (outline.setters if outline else ())
                if module.partition(".")[0] not in self._ours
            ]
        if ran := [(state, digest) for line, state, digest in setters if line & lines]:
            self._by_item[item] = ran

    def _changes_any(self, items: list[int], names: list[str]) -> bool:
        """Whether a statement among these lines changes one of the names, or could."""
        tokens = [ANY_ATTRIBUTE, OWN_GLOBALS, "reload", ".reload", *("!" + each for each in names)]
        tokens += map(string_token, names)
        for path, lines in (self._lines[item] for item in items if item in self._lines):
            outline = self._world.outline(path)
            if outline is None or any(
                unit.lines & lines and (token != ANY_ATTRIBUTE or "setattr" in unit.tokens)
                for token in tokens
                for unit in map(outline.units.__getitem__, outline.using(token))
            ):
                return True
        return False

    def _confirmed(self, seen: Writes, items: list[int]) -> Writes:
        """The writes that were seen, less a framework's own, and with memos told apart."""
        writes = {}
        for cell, write in seen.items():
            if write.authors and not self._changes_any(items, write.authors):
                continue
            if write.memos and self._memos.issuperset(write.memos):
                filled = {RESET if v in EMPTY else k: v for k, v in write.facts.items()}
                write = write._replace(effect=Effect.FILL, facts=filled)
            writes[cell] = write._replace(memos=[], authors=[])
        return writes

    def _implied(self, items: list[int]) -> Writes:
        writes = {}
        facts: dict[str, dict[str, str]] = defaultdict(dict)
        for item in self._by_item.keys() & items:
            for state, digest in self._by_item[item]:
                facts[state][digest] = ""
        for state, ran in facts.items():
            writes[f"the settings of {state}"] = Write(
                Effect.WEAK, [(Kind.STATE, state), (Kind.PACKAGE, state)], ran, []
            )
        return writes

    def added_to(self, recording: Recording) -> Recording:
        sharers = {}
        for name, (at, seen) in recording.sharers.items():
            if test := recording.tests.get(name):
                writes = self._confirmed(seen, test.inputs) | self._implied(test.inputs)
            else:
                writes = self._confirmed(seen, recording.fixtures.get(name, []))
            sharers[name] = Sharer(at, writes)
        modules = {
            path: each._replace(
                writes=self._confirmed(each.writes, each.inputs) | self._implied(each.inputs)
            )
            for path, each in recording.modules.items()
        }
        return recording._replace(sharers=sharers, modules=modules)
