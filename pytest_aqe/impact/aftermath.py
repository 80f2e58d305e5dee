"""After a run: finds the tests that would have met other shared state in a full run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from pytest_aqe.evidence import (
    ALL_EARLIER,
    ALONE,
    RESET,
    SUBCLASSES,
    UNKNOWN,
    Effect,
    Input,
    Kind,
    Sharer,
    Write,
    Writes,
)
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.graph import Graph
from pytest_aqe.impact.layout import Listing, Position
from pytest_aqe.impact.sharing import IMPORT, SOMEONE, Sharing, import_sharers
from pytest_aqe.impact.upkeep import Place, Upkeep, facts_of
from pytest_aqe.record.recording import Recording


class _Left(NamedTuple):
    """A value that a stored writer left in a place."""

    position: Position
    value: str
    at: str
    effect: str
    writer: str


class Aftermath:
    def __init__(self, commit: Commit, passed: set[str], gone: list[str]) -> None:
        self._commit, self._plan, self._passed = commit, commit.plan, passed
        self._layout = commit.layout
        self._before = commit.ledger.sharers(with_fills=True)
        if (latest := self._plan.changes.get(self._plan.latest or 0)) is not None:
            self._before |= import_sharers(latest.snapshot)
        upkeep = Upkeep(commit, self._before, passed, gone)
        self.sharers, self._moved = upkeep.sharers, upkeep.moved
        self._ranks = {n: each.rank for r in commit.recordings for n, each in r.tests.items()}
        self._sharing = Sharing(
            self._before | self.sharers | import_sharers(commit.snapshot), self._layout
        )
        self.pending: dict[str, list[str]] = {}
        """The tests that are owed after all, each with the state at issue and its writers."""
        self.alone: dict[str, list[str]] = {}
        """Those that passed without the writers listed, which this command leaves out."""
        self.outdated: set[str] = set()
        """Those whose older evidence goes with other values in the shared state than today's."""
        self._gone = set(gone)
        self._first_filled: dict[Place, Position] = {}

    def find(self, skipped_files: bool) -> None:
        plan = self._plan
        if plan.latest is None:
            return  # a first run is a full one, in pytest's own order
        for recording in self._commit.recordings:
            self._compare(recording)
            if skipped_files or self._sharing.writers:
                self._check_prerequisites(recording, skipped_files)
        for name, at in (*self._moved, *self._in_reordered_files()):
            for cell, write in self._before[name].writes.items():
                if write.effect == Effect.SET:
                    self._disturb(name, at, cell, write, None)
        for name, (at, writes) in self._before.items():
            is_left_out = name in plan.owed and name not in plan.holding and not plan.is_wanted(at)
            if at in self._gone or (is_left_out and name not in self._ranks):
                for cell, write in writes.items():
                    # One that is only filtered out still has its turn, and is compared then.
                    if write.effect == Effect.FILL or at in self._gone:
                        self._disturb("", at, cell, write, None, only_wanted=at not in self._gone)

    def _in_reordered_files(self) -> Iterator[tuple[str, str]]:
        """The writers in each file whose tests have changed places, with its first test."""
        for path in {path for each in self._commit.recordings for path in each.paths}:
            if versions := self._plan.path_evidence.get(path):
                old, new = (
                    Listing.of(versions[0]).tests(path),
                    self._layout.listings[path].tests(path),
                )
                both = {*old} & {*new}
                if [each for each in old if each in both] != [each for each in new if each in both]:
                    yield from (
                        (name, new[0]) for name, (at, _) in self._before.items() if at in both
                    )

    def _may_differ(self, name: str, at: str) -> bool:
        plan = self._plan
        if name.startswith(IMPORT):
            path, latest = name.removeprefix(IMPORT), plan.changes.get(plan.latest or 0)
            if latest is None or path not in latest.snapshot.modules:
                return True
            return path in latest.marks.touched or path in latest.marks.spoilt
        if plan.request.only is not None:
            return at in self._only
        return at not in plan.holding or bool(plan.history[at].pending)

    @cached_property
    def _only(self) -> set[str]:
        return set(self._plan.request.only or ())

    def _compare(self, recording: Recording) -> None:
        """Replay the process's writes beside the stored ones."""
        actual: dict[Place, str] = {}
        self._first_filled = {}
        imports = {
            IMPORT + path: Sharer("", each.writes) for path, each in recording.modules.items()
        }
        for name, (at, writes) in (imports | recording.sharers).items():
            actual.update(facts := facts_of(writes))
            for place in facts.keys() - self._first_filled.keys():
                self._first_filled[place] = self._layout.position(at)
            former = self._before[name].writes if name in self._before else {}
            if not (writes or former) or (
                name in self._sharing.sharers and not self._may_differ(name, at)
            ):
                continue
            for cell, write in (former | writes).items():
                if self._differs(name, at, cell, former, writes, actual):
                    self._disturb(name, at, cell, write, recording)
                if write.effect == Effect.FILL and cell in writes:
                    self._follow_first_fillers(at, cell, write, recording)

    def _new_values(self, cell: str, write: Write) -> list[str]:
        """The places of a cache that hold what they never held.

        If nobody filled a place before, then nobody has relied on what was in it.
        """
        return [
            place
            for place, value in write.facts.items()
            if place != RESET and (known := self._values(cell, place))
            if value == UNKNOWN or value not in known
        ]

    def _first_fillers(self, at: str, cell: str, place: str) -> dict[str, str]:
        """The tests left out that would have filled the place before this one, and with what."""
        position = self._layout.position(at)
        return {
            other: value
            for where, value, other, *_ in self._stored[cell, place]
            if other and where < position
            if other not in self._ranks and self._plan.is_wanted(other)
        }

    def _follow_first_fillers(self, at: str, cell: str, write: Write, recording: Recording) -> None:
        """In a full run, those who read here would have found an earlier test's value."""
        if first := {
            other
            for place in self._new_values(cell, write)
            for other, value in self._first_fillers(at, cell, place).items()
            if value != write.facts[place]
        }:
            for reader in {at, *self._readers(write)} & self._passed & recording.tests.keys():
                if self._turns[reader] >= self._turns.get(at, 0):
                    self.pending.setdefault(reader, [cell]).extend(sorted(first))

    def _differs(
        self, name: str, at: str, cell: str, former: Writes, now: Writes, actual: dict[Place, str]
    ) -> bool:
        old, new = (each[cell].facts if cell in each else {} for each in (former, now))
        effect = (now.get(cell) or former[cell]).effect
        if effect == Effect.WEAK:
            if name in self._plan.history or name in self._before:
                if at and at not in self._passed:
                    old = {place: old[place] for place in old.keys() & new}  # it stopped early
                return old != new or UNKNOWN in new.values()
            return any(value not in self._values(cell, place) for place, value in new.items())
        if effect == Effect.SET and cell in self._sharing.busy:
            # What is added to it depends on the order, so that is news only from a new writer.
            is_added = old and new and (old.keys() != new.keys() or UNKNOWN in new.values())
            if is_added or self._sharing.is_tally(cell, now.get(cell) or former[cell]):
                return False
        undone = [p for p, value in old.items() if p not in new and actual.get((cell, p)) != value]
        if effect == Effect.SET:
            return bool(undone) or any(
                value == UNKNOWN or value != self._expected(cell, place, at, old)
                for place, value in new.items()
            )
        # What an earlier test has filled has been judged with that test.
        position = self._layout.position(at)
        unfilled = {
            p for p in undone if self._first_filled.get((cell, p), position) >= position
        } - {RESET}
        if unfilled and self._others_must_fill(at, cell, former[cell]):
            return True
        return any(
            self._values(cell, RESET) or not self._is_filled_as_before(at, cell, place)
            for place in (self._new_values(cell, now[cell]) if cell in now else ())
        )

    def _is_filled_as_before(self, at: str, cell: str, place: str) -> bool:
        """What an unchanged test or import fills first is what all after it find."""
        if not self._plan.fresh.keys().isdisjoint(self._first_fillers(at, cell, place)):
            return True
        imports = (each.writer for each in self._stored[cell, place] if not each.at)
        return bool(at) and any(
            # One that a test makes may come later.
            self._plan.collecting.can_load(each.removeprefix(IMPORT))
            for each in imports
            if not self._may_differ(each, "")
        )

    def _others_must_fill(self, at: str, cell: str, write: Write) -> bool:
        """Whether it matters that a test no longer fills a cache as it did."""
        if at in self._raised_through:
            # It failed, and stays owed with its old writes. Did filling the cache raise?
            return any(name in self._raised_through[at] for _, name in write.readers)
        # Who fills a cache that tests also empty depends on which of them ran.
        return not self._values(cell, RESET)

    @cached_property
    def _raised_through(self) -> dict[str, list[str]]:
        tests = (each for recording in self._commit.recordings for each in recording.tests.items())
        return {nodeid: test.raised_through for nodeid, test in tests if nodeid not in self._passed}

    @cached_property
    def _stored(self) -> dict[Place, list[_Left]]:
        stored = defaultdict(list)
        for name, (at, writes) in self._before.items():
            position = self._layout.position(at)
            for cell, write in writes.items():
                for place, value in write.facts.items():
                    stored[cell, place].append(_Left(position, value, at, write.effect, name))
        return stored

    def _values(self, cell: str, place: str) -> set[str]:
        return {each.value for each in self._stored.get((cell, place), ())}

    def _expected(self, cell: str, place: str, at: str, own: dict[str, str]) -> str | None:
        """What later tests found there when their evidence was recorded."""
        if place in own:
            return own[place]
        position = self._layout.position(at)
        lasting = (
            each for each in self._stored.get((cell, place), ()) if each.effect != Effect.WEAK
        )
        earlier = [each for each in lasting if each.position <= position]
        return max(earlier).value if earlier else None

    def _disturb(
        self,
        name: str,
        at: str,
        cell: str,
        write: Write,
        recording: Recording | None,
        only_wanted: bool = False,
    ) -> None:
        position = self._layout.position(at)
        fixture = self._commit.ledger.inputs.get((Kind.STATE, name))
        own_order = all(each.in_own_order for each in self._commit.recordings)
        readers = self._readers(write)
        self.outdated.update([at], readers, self._commit.users.get(fixture or 0, ()))
        is_old_writer = name in self._before and cell in self._before[name].writes
        end = self._overwritten_at(cell, write, position) if is_old_writer else None
        for reader in readers:
            if end and self._layout.position(reader) > end:
                continue
            if reader == at or (only_wanted and not self._plan.is_wanted(reader)):
                continue
            if fixture and fixture in self._commit.tests[reader]:
                continue  # it sets the fixture up for itself
            if reader in self._ranks:
                # It saw the change, unless we moved it ahead of the writer.
                if not (recording and self._was_moved_ahead(reader, at, recording)):
                    continue
            elif write.effect != Effect.FILL and own_order:
                if self._layout.position(reader) < position:
                    continue
            if not self._sharing.is_indifferent(reader, cell, write.effect):
                writers = self.pending.setdefault(reader, [cell])
                writer = ALL_EARLIER if name.startswith(SOMEONE) else at or name
                if name and writer not in writers:
                    writers.append(writer)

    def _overwritten_at(self, cell: str, write: Write, position: Position) -> Position | None:
        """For busy state, where the next test comes that sets all the same places."""
        if write.effect != Effect.SET or cell not in self._sharing.busy:
            return None
        later = [
            [
                each.position
                for each in left
                if each.effect == Effect.SET and each.position > position
            ]
            for left in (self._stored.get((cell, place), ()) for place in write.facts)
        ]
        return max(map(min, later)) if later and all(later) else None

    def _was_moved_ahead(self, one: str, of: str, recording: Recording) -> bool:
        turns = self._turns
        if one not in recording.tests or of not in recording.tests:
            return False
        return self._ranks[one] > self._ranks[of] and turns[one] < turns[of]

    @cached_property
    def _turns(self) -> dict[str, int]:
        return {n: turn for r in self._commit.recordings for turn, n in enumerate(r.tests)}

    def _readers(self, write: Write) -> Iterable[str]:
        inputs = self._commit.ledger.inputs
        numbers = {inputs[each] for each in write.readers if each in inputs}
        for each in write.readers if write.effect != Effect.FILL else ():
            # Tests note the shared state that they mention only once it is known to be shared.
            if each[0] == Kind.STATE:
                numbers.update(self._slices_that_mention(each[1]))
            elif each[0] == Kind.PACKAGE:
                for path in {path for path, _ in self._graph.imports_of.get(each[1], ())}:
                    version = self._commit.ledger.versions.get(path, self._commit.sources[path])
                    numbers.update(version.hit_by(-1))
        return {nodeid for number in numbers for nodeid in self._commit.users.get(number, ())}

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._commit.snapshot, self._commit.world)

    def _slices_that_mention(self, name: str) -> list[int]:
        commit, masks = self._commit, defaultdict[str, int](int)
        for token in (name, "." + name):
            for path, outline, index in self._graph.using(token):
                masks[path] |= outline.units[index].lines
        versions = commit.ledger.versions
        return [
            n
            for path, mask in masks.items()
            for n in versions.get(path, commit.sources[path]).hit_by(mask)
        ]

    def _check_prerequisites(self, recording: Recording, skipped_files: bool) -> None:
        """A new or changed test may read state that the plan did not know it to read."""
        named: dict[int, Input] = {n: each for each, n in self._commit.ledger.inputs.items()}
        for nodeid, test in recording.tests.items():
            if nodeid not in self._passed or nodeid in self._plan.fresh:
                continue
            inputs = {named[number] for number in named.keys() & test.inputs}
            if skipped_files and SUBCLASSES in inputs:
                self.pending.setdefault(nodeid, [SUBCLASSES[1]])
            for writer in self._sharing.writers_seen_by(nodeid, inputs):
                # It may have passed only on what a later test has left.
                if writer.effect == Effect.SET and self._was_moved_ahead(
                    writer.at, nodeid, recording
                ):
                    self.pending.setdefault(nodeid, [writer.cell])
            for writer in self._sharing.prerequisites(nodeid, inputs):
                if writer.at:
                    is_missed = writer.at not in self._ranks
                    if is_missed and not self._plan.is_wanted(writer.at):
                        self.alone.setdefault(nodeid, [ALONE]).append(writer.at)
                        continue
                else:
                    path = writer.name.removeprefix(IMPORT)
                    is_missed = path not in recording.modules and self._plan.collecting.can_load(
                        path
                    )
                if is_missed:
                    self.pending.setdefault(nodeid, [writer.cell]).append(writer.at or writer.name)
