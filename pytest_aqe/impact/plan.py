"""Decides which tests are owed, and which others must run before them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from pytest_aqe.evidence import (
    ALL_EARLIER,
    ALONE,
    FAILING,
    PASSING,
    SUBCLASSES,
    Cause,
    Effect,
    Evidence,
    Input,
    Share,
    Write,
    is_within,
    path_of,
)
from pytest_aqe.impact import effort, rotation
from pytest_aqe.impact.changes import Changes
from pytest_aqe.impact.collecting import Collecting
from pytest_aqe.impact.layout import Layout, Listing
from pytest_aqe.impact.sharing import IMPORT, Sharing, import_sharers
from pytest_aqe.impact.world import World
from pytest_aqe.settings import Settings, matches
from pytest_aqe.store.ledger import OF_FAILURES, Ledger

NEW = Cause("new", "it has no recorded pass")
_FAILED = Cause("failed", "it failed when it last ran")
_UNFINISHED = Cause("unfinished", "it did not finish when it last ran")
_MISS = Cause("miss", "it once failed although nothing that it was seen to use had changed")
_ALWAYS = Cause("always", "the always_run setting names it")
_QUARANTINED = Cause("always", "it is in quarantine")
_PLANNED = Cause("planned", "the frozen plan has it run")
_NEIGHBOUR = Cause("effort", "it is a neighbour of the change")


def reads_changed_state(pending: list[str]) -> Cause:
    return Cause("shared", "it reads {}, which another test or an import changed", pending[0])


class Request(NamedTuple):
    """What the pytest command asks for."""

    paths: list[str]
    filters: str
    """A hash of all else that decides which tests are collected and kept."""
    must_collect: list[str]
    """Files of which a test is named, or "." if another plugin has to see every file."""
    now: float
    effort: str
    quarantined: frozenset[str]
    share: Share | None = None
    only: dict[str, list[str]] | None = None
    """Run just these tests, each after those listed for it and those that it is known to need."""

    def covers(self, path: str) -> bool:
        return any(is_within(path, each) for each in self.paths)


class Plan:
    def __init__(self, ledger: Ledger, world: World, settings: Settings, request: Request) -> None:
        self.ledger, self.world, self.settings, self.request = ledger, world, settings, request
        self.generation = ledger.counter("generation")
        self.history = ledger.history()
        self.evidence, self.path_evidence = ledger.evidence(False), ledger.evidence(True)
        self.layout = Layout(
            {path: Listing.of(each[0]) for path, each in self.path_evidence.items()}
        )
        self.latest = next(iter(ledger.snapshot_ids()), None)
        self.changes: dict[int, Changes] = {}
        """By snapshot, for those that had to be compared with the present."""
        self._candidates: dict[int, Changes] = {}
        self.collecting = Collecting(self)
        self.holding: dict[str, Evidence] = {}
        """For each test, the evidence that nothing has spoilt. It can be owed even so."""
        self.holding_paths: dict[str, Evidence] = {}
        self.owed: dict[str, Cause] = {}
        self.why_not_holding: dict[str, Cause] = {}
        """What has changed since each test last passed."""
        self.failure_evidence = {n: each[0] for n, each in ledger.evidence(OF_FAILURES).items()}
        self.failing_alike: set[str] = set()
        """Tests that failed last time, and for which nothing has changed since."""
        sharers = ledger.sharers(with_fills=False)
        if self.latest is not None:
            sharers |= import_sharers(self._analysed(self.latest).snapshot)
        self.sharing = Sharing(sharers, self.layout)
        self._judge_paths()
        self._judge()
        self.clock, self.effort = rotation.clock(ledger, request.now), effort.Effort()
        self.rechecked: set[str] = set()
        """Tests that are owed although their evidence holds. A failure of one is unexplained."""
        if request.only is None:
            self._recheck()
        self.collecting.choose(self._add_prerequisites())

    @cached_property
    def fresh(self) -> dict[str, Evidence]:
        return {nodeid: each for nodeid, each in self.holding.items() if nodeid not in self.owed}

    @property
    def is_standstill(self) -> bool:
        """Nothing has changed since the last run, and nothing has to be collected."""
        if list(self.changes) != [self.latest] or any(c.differences for c in self.changes.values()):
            return False
        return self.is_idle

    @property
    def is_idle(self) -> bool:
        return all(path in self.collecting.skipped for path in self.request.paths)

    def close(self) -> None:
        """Let go of the evidence, which pytest's last garbage collections would walk five times."""
        for each in (
            self.history,
            self.evidence,
            self.holding,
            self.fresh,
            self.collecting.skipped,
        ):
            each.clear()

    @cached_property
    def _inputs(self) -> dict[int, Input]:
        return {number: found for found, number in self.ledger.inputs.items()}

    def inputs_of(self, nodeid: str) -> set[Input]:
        """What the test touched when it last passed, lines aside."""
        latest = self.evidence.get(nodeid)
        return (
            {self._inputs[n] for n in self._inputs.keys() & latest[0].inputs} if latest else set()
        )

    def _candidate(self, snapshot: int) -> Changes:
        if snapshot not in self._candidates:
            self._candidates[snapshot] = Changes(
                self.ledger.snapshot(snapshot),
                self.world,
                self.ledger,
                self.settings,
                self.layout.files,
            )
        return self._candidates[snapshot]

    def _analysed(self, snapshot: int) -> Changes:
        if (changes := self.changes.get(snapshot)) is None:
            changes = self.changes[snapshot] = self._candidate(snapshot)
            changes.analyse()
            for path in changes.to_load():
                if (
                    path not in changes.marks.spoilt
                    and self.collecting.loaders(path, changes) == []
                ):
                    changes.spoil(path)
        return changes

    def _worth_trying(self, versions: list[Evidence]) -> Iterable[tuple[Changes, Evidence]]:
        """The newest evidence, and older where the project has gone back towards it."""
        newest = self._analysed(versions[0].snapshot)
        yield newest, versions[0]
        for older in versions[1:]:
            if self._has_gone_back(versions[0].snapshot, older.snapshot):
                yield self._analysed(older.snapshot), older

    def _has_gone_back(self, newer: int, older: int) -> bool:
        return not self._candidate(newer).differences <= self._candidate(older).differences

    def _judge_paths(self) -> None:
        for path, versions in self.path_evidence.items():
            for changes, evidence in self._worth_trying(versions):
                if changes.holds_for_path(path, evidence):
                    self.holding_paths[path] = evidence
                    if evidence is not versions[0]:
                        self.layout.listings[path] = Listing.of(evidence)
                    break

    def _is_pending(self, pending: list[str]) -> bool:
        return any(map(self.is_wanted, pending[1:])) if pending[:1] == [ALONE] else bool(pending)

    def _judge(self) -> None:
        always = self.settings.always_run
        for nodeid, history in self.history.items():
            cause: Cause | None = NEW
            if versions := self.evidence.get(nodeid):
                causes = []
                for changes, evidence in self._worth_trying(versions):
                    causes.append(changes.judge_test(nodeid, evidence))
                    if causes[-1] is None:
                        self.holding[nodeid] = evidence
                        break
                cause = causes[-1] and causes[0]
            if cause:
                self.why_not_holding[nodeid] = cause
            if failure := self.failure_evidence.get(nodeid):
                if self._analysed(failure.snapshot).judge_test(nodeid, failure) is None:
                    self.failing_alike.add(nodeid)
            if history.outcome not in PASSING:
                cause = _FAILED if history.outcome in FAILING else _UNFINISHED
            elif cause is None and history.pending and self._is_pending(history.pending):
                cause = reads_changed_state(history.pending)
            elif cause is None and history.doubt:
                cause = _MISS
            elif cause is None and always and matches(nodeid, always):
                cause = _ALWAYS
            elif cause is None and nodeid in self.request.quarantined:
                cause = _QUARANTINED
            if cause:
                self.owed[nodeid] = cause

    def _recheck(self) -> None:
        changes, share = self.changes.get(self.latest or 0), self.request.share
        fresh = {nodeid: each for nodeid, each in self.holding.items() if nodeid not in self.owed}
        self.effort = effort.choose(self.request.effort, changes, self.history, self.ledger)
        causes = dict.fromkeys(share.planned if share else (), _PLANNED)
        if self.effort.reaches("everything"):
            causes |= dict.fromkeys(fresh, Cause("effort", "the effort is {}", self.effort.tier))
        elif changes and self.effort.reaches("neighbours"):
            reached = [
                n for n, cause in self.owed.items() if cause.kind in ("edit", "import", "input")
            ]
            causes |= dict.fromkeys(
                effort.neighbours(changes, self.ledger, fresh, reached), _NEIGHBOUR
            )
        for nodeid, phase in rotation.expired(
            self.history, self.settings.rotation_days, self.clock
        ).items():
            causes[nodeid] = Cause("expired", "its pass has expired, in the {} phase", phase)
        self.rechecked = causes.keys() & fresh.keys()
        self.owed |= {nodeid: causes[nodeid] for nodeid in self.rechecked}

    def is_ours(self, nodeid: str) -> bool:
        return self.request.share is None or self.request.share.owns(nodeid)

    def needs_of(self, nodeid: str) -> list[str]:
        """The tests and imports that must come before it."""
        history, inputs = self.history.get(nodeid), self.inputs_of(nodeid)
        writers = [each.at or each.name for each in self.sharing.prerequisites(nodeid, inputs)]
        if self.request.only is not None and not all(e.startswith(IMPORT) for e in writers):
            # This run has the last word, so its caches too must be as before that state was set.
            position = self.layout.position
            fillers = {at for each in inputs & self._fillers.keys() for at in self._fillers[each]}
            writers += sorted(at for at in fillers if position(at) < position(nodeid))
        return [*history.needs, *history.pending[1:], *writers] if history else [*writers]

    @cached_property
    def fills(self) -> list[tuple[str, str, Write]]:
        """Each stored filling of a cache, after its test and the cache's name."""
        return [
            (at, cell, write)
            for at, writes in self.ledger.sharers(with_fills=True).values()
            for cell, write in writes.items()
            if write.effect == Effect.FILL
        ]

    @cached_property
    def _fillers(self) -> dict[Input, list[str]]:
        found = defaultdict(list)
        for at, _, write in self.fills:
            for reader in write.readers:
                found[reader].append(at)
        return found

    def is_wanted(self, nodeid: str) -> bool:
        path = path_of(nodeid)
        if path not in self.selected:
            return self.request.covers(path)
        return nodeid in self.selected[path]

    @cached_property
    def selected(self) -> dict[str, dict[str, None]]:
        """The tests that the filters keep, for each file in which that is known."""
        listings, filters = self.layout.listings, self.request.filters
        return {
            path: dict.fromkeys(listings[path].selected(path, filters))
            for path in self.holding_paths
            if filters in listings[path].deselected and self.request.covers(path)
        }

    def _add_prerequisites(self) -> set[str]:
        """Returns the modules that must be imported before the tests that run."""
        only, modules = self.request.only, set()
        queue = (
            [n for n in self.owed if self.is_wanted(n) and self.is_ours(n)]
            if only is None
            else [*only]
        )
        subclasses = self.ledger.inputs.get(SUBCLASSES)
        self.wanted = set(queue)
        """The known tests that will run."""
        self.collect_all = False
        everything_before = ""
        for nodeid in queue:
            if subclasses and nodeid in self.evidence:
                self.collect_all |= subclasses in self.evidence[nodeid][0].inputs
            for each in (*self.needs_of(nodeid), *(only or {}).get(nodeid, ())):
                if each == ALL_EARLIER:
                    everything_before = max(everything_before, nodeid, key=self.layout.position)
                elif each.startswith(IMPORT):
                    modules.add(each.removeprefix(IMPORT))
                elif each in self.history and each not in self.wanted:
                    self._want(each, nodeid)
                    queue.append(each)
        self.keeps_order = bool(everything_before)
        if everything_before:
            self.collect_all, last = True, self.layout.position(everything_before)
            for each in self.history:
                if self.layout.position(each) < last:
                    self._want(each, everything_before)
        return modules

    def _want(self, nodeid: str, needed_by: str) -> None:
        self.wanted.add(nodeid)
        self.owed.setdefault(nodeid, Cause("needed", "it must run before {}", needed_by))
