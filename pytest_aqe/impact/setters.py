"""Statements such as `random.seed(1)`, which change state in a module that we cannot look into."""

from collections import defaultdict

from pytest_aqe.evidence import Effect, Kind, Sharer, Write, Writes
from pytest_aqe.impact.world import World
from pytest_aqe.record.recording import Recording


class Setters:
    """Counts each that ran as a weak write, whose value is the statement itself."""

    def __init__(self, world: World, project_modules: set[str]) -> None:
        self._world = world
        self._ours = {name.partition(".")[0] for name in project_modules}
        self._by_path: dict[str, list[tuple[int, str, str]]] = {}
        self._by_item: dict[int, list[tuple[str, str]]] = {}
        self._memos: set[str] = set()

    def note(self, item: int, path: str, lines: int) -> None:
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

    def _writes(self, seen: Writes, items: list[int]) -> Writes:
        """The writes that were seen, with memos told apart, and those that statements imply."""
        writes = {}
        for cell, write in seen.items():
            is_memo = write.memos and self._memos.issuperset(write.memos)
            writes[cell] = write._replace(effect=Effect.FILL if is_memo else write.effect, memos=[])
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
            test = recording.tests.get(name)
            sharers[name] = Sharer(at, self._writes(seen, test.inputs if test else []))
        modules = {
            path: each._replace(writes=self._writes(each.writes, each.inputs))
            for path, each in recording.modules.items()
        }
        return recording._replace(sharers=sharers, modules=modules)
