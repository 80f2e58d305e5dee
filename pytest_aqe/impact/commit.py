"""Stores what a run recorded, and moves the evidence that still holds to the new snapshot."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib.util import cache_from_source
from pathlib import Path

from pytest_aqe.bits import Mover
from pytest_aqe.evidence import (
    FINGERPRINTED,
    SLICES,
    UNKNOWN,
    Evidence,
    Kind,
    Module,
    Slice,
    Snapshot,
)
from pytest_aqe.fingerprints import ABSENT
from pytest_aqe.impact.callbacks import note_repeats
from pytest_aqe.impact.changes import NATIVE_GATES, Changes
from pytest_aqe.impact.layout import Layout, Listing
from pytest_aqe.impact.plan import Plan
from pytest_aqe.impact.setters import Setters
from pytest_aqe.record.recording import Recording


class Commit:
    """Make it inside the write transaction."""

    def __init__(self, plan: Plan, recordings: list[Recording], passed: set[str], started: int):
        self.plan, self.ledger, self.world = plan, plan.ledger, plan.world.again(started)
        self._passed = passed
        self.sources: dict[str, str] = {}
        self._last_slice = self.ledger.counter("slice")
        self._unsettled: set[int] = set()
        # Another run has written since we read, and may have removed what we would build on.
        is_alone = self.ledger.counter("generation") == plan.generation
        if not is_alone:
            self.ledger.reload()
        self._loaded = {path for each in recordings for path in each.modules}
        self._carried = {
            number: changes
            for number, changes in plan.changes.items()
            if is_alone and not changes.marks.everything and self._loaded >= set(changes.to_load())
        }
        for each in recordings:
            for kind, key, first in each.first_seen:
                if kind == Kind.FILE:
                    self.world.trust(key, first)
            paths = (key for kind, key, *_ in each.items if kind in SLICES)
            for path in {*each.modules, *paths}:
                self._add_source(path)
            if len(each.tests) > 1:
                note_repeats(each, self.world)
        for changes in self._carried.values():
            self._carry_slices(changes)
        self.recordings = [self._renumber(each) for each in recordings]
        self.tests: dict[str, Iterable[int]] = {}
        """The inputs of each test that has evidence at the new snapshot."""
        self.paths: dict[str, Iterable[int]] = {}
        self.listings = dict(plan.layout.listings)
        self._save()

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.listings)

    @cached_property
    def users(self) -> dict[int, list[str]]:
        """The tests that have each input."""
        users = defaultdict(list)
        for nodeid, inputs in self.tests.items():
            for number in inputs:
                users[number].append(nodeid)
        return users

    def _add_source(self, path: str) -> str:
        if path not in self.sources:
            digest = self.world.digest(path)
            if digest not in (self.plan.world.digest(path), ABSENT) or self._ran_old_bytecode(path):
                digest = UNKNOWN
            self.sources[path] = UNKNOWN if digest == ABSENT else digest
        return self.sources[path]

    def _ran_old_bytecode(self, path: str) -> bool:
        """Python misses an edit that keeps a file's size and falls in the same second."""
        latest = self.plan.changes.get(self.plan.latest or 0)
        if not latest or path not in self._loaded or ("source", path) not in latest.differences:
            return False
        source = Path(self.world.path(path))
        status, is_old = source.stat(), False
        stamp = b"".join(
            (n & 0xFFFFFFFF).to_bytes(4, "little") for n in (int(status.st_mtime), status.st_size)
        )
        cached = Path(cache_from_source(str(source)))
        for each in cached.parent.glob(f"{cached.stem}*.pyc"):
            if each.stat().st_mtime_ns < status.st_ctime_ns and each.read_bytes()[8:16] == stamp:
                is_old = True
                each.unlink(missing_ok=True)
        return is_old

    def _carry_slices(self, changes: Changes) -> None:
        """Move the slices that still hold to today's line numbers, under the same ids."""
        versions, stale = self.ledger.versions, changes.marks.stale_at_import
        for path, before in changes.snapshot.sources.items():
            if self.plan.world.digest(path) == ABSENT or (now := self._add_source(path)) == before:
                continue
            old, new = versions.get(path, before), versions.get(path, now)
            if now == UNKNOWN:  # all its slices will count as changed, whatever lines they hold
                for number, each in old.slices.items():
                    new.put(number, each._replace(arcs=0))
            elif diff := changes.diffs.get(path):
                move_arcs = new.adopt_arcs(map(diff.move_arc, old.arcs))
                for number, (lines, arcs, kind, unsure) in old.slices.items():
                    if number not in stale:
                        move = diff.move_body if kind == Kind.BODY else diff.move
                        unsure = diff.move(unsure) | diff.move_unsure(lines | unsure)
                        new.put(number, Slice(move(lines), move_arcs(arcs), kind, unsure))

    def _renumber(self, recording: Recording) -> Recording:
        """Replace the positions of its items with the store's ids."""
        ledger, ids = self.ledger, []
        movers: dict[str, Mover] = {}
        setters = Setters(self.world, {each.name for each in recording.modules.values()})
        for position, (kind, key, lines, arcs) in enumerate(recording.items):
            if not lines:
                ids.append(ledger.input_id(kind, key))
                continue
            version = ledger.versions.get(key, self.sources[key])
            if key not in movers:
                movers[key] = version.adopt_arcs(recording.arcs.get(key, ()))
            found = Slice(int(lines, 16), movers[key](int(arcs, 16)), kind)
            if (number := version.find(found)) is None:
                number = self._last_slice = self._last_slice - 1
                version.put(number, found)
            ids.append(number)
            if kind != Kind.CHILD:
                setters.note(position, key, found.lines)
        for kind, key, first in recording.first_seen:
            if (kind, key) in ledger.inputs and self.world.value(kind, key) != first:
                self._unsettled.add(ledger.inputs[kind, key])
        recording = setters.added_to(recording)

        def renumbered(positions: list[int]) -> list[int]:
            return sorted({ids[position] for position in positions})

        return recording._replace(
            tests={k: v._replace(inputs=renumbered(v.inputs)) for k, v in recording.tests.items()},
            paths={k: v._replace(inputs=renumbered(v.inputs)) for k, v in recording.paths.items()},
            modules={
                k: v._replace(inputs=renumbered(v.inputs)) for k, v in recording.modules.items()
            },
            session=renumbered(recording.session),
        )

    def _still_good(self, holding: Mapping[str, Evidence]) -> dict[str, Evidence]:
        return {key: each for key, each in holding.items() if each.snapshot in self._carried}

    def _save(self) -> None:
        plan, ledger = self.plan, self.ledger
        tests = {
            nodeid: each
            for recording in self.recordings
            for nodeid, each in recording.tests.items()
            if nodeid in self._passed
        }
        paths = {path: each for r in self.recordings for path, each in r.paths.items()}
        for path, each in paths.items():
            members = each.members if each.is_folder else [m[len(path) :] for m in each.members]
            left_out = set(each.deselected)
            places = [place for place, member in enumerate(each.members) if member in left_out]
            listing = Listing(members, each.is_folder, {plan.request.filters: places})
            known = path in plan.holding_paths
            self.listings[path] = listing.remembering(self.listings[path]) if known else listing
        kept, kept_paths = self._still_good(plan.holding), self._still_good(plan.holding_paths)
        for inputs, old, new in ((self.tests, kept, tests), (self.paths, kept_paths, paths)):
            inputs.update((key, each.inputs) for part in (old, new) for key, each in part.items())
        self.snapshot = self._snapshot()
        self.number = ledger.add_snapshot(self.snapshot)
        self.generation = ledger.counter("generation")
        moving = (*kept.values(), *kept_paths.values())
        ledger.move_evidence(
            (each.row for each in moving if each.snapshot != self.number), self.number
        )
        ledger.add_evidence(
            False, self.number, ((k, v.inputs, v.signature) for k, v in tests.items())
        )
        ledger.add_evidence(
            True,
            self.number,
            ((k, v.inputs, json.dumps(self.listings[k])) for k, v in paths.items()),
        )
        ledger.set_counter("slice", self._last_slice)
        ledger.versions.save()

    def _modules(self) -> dict[str, Module]:
        """An import runs less when a cache is warm, so each run adds to what is known of it."""
        modules: dict[str, Module] = {}
        for recording in self.recordings:
            for path, module in recording.modules.items():
                other = modules.get(path, module)
                modules[path] = module._replace(inputs=sorted({*module.inputs, *other.inputs}))
        for changes in self._carried.values():
            marks = changes.marks
            for path, old in changes.snapshot.modules.items():
                if path in marks.spoilt or path in marks.touched or path not in self.sources:
                    continue
                new = modules.get(path, old)
                inputs = sorted({*old.inputs, *new.inputs})
                modules[path] = new._replace(inputs=inputs, writes=old.writes | new.writes)
        return modules

    def _snapshot(self) -> Snapshot:
        world, recordings = self.world, self.recordings
        earlier = [changes.snapshot for changes in self._carried.values()]
        modules = self._modules()
        both: list[Recording | Snapshot] = [*recordings, *earlier]
        session = {number for each in both for number in each.session}
        used = session.union(
            *self.tests.values(),
            *(each for path, each in self.paths.items() if not self.listings[path].is_folder),
            *(each.inputs for each in modules.values()),
            # Those of failed tests too, to tell later whether they pass on the same.
            *(t.inputs for r in recordings for n, t in r.tests.items() if n not in self._passed),
        )
        inputs = self.ledger.inputs.items()
        # Unlike the folders that only pytest lists, where nothing but modules matters.
        listed = [key for (kind, key), number in inputs if kind == Kind.FOLDER and number in used]
        self.ledger.cache.put("listed", str(self.ledger.environment), listed)
        used.update(*(each for path, each in self.paths.items() if self.listings[path].is_folder))
        self.used = used
        values = {
            number: self._value(number, kind, key)
            for (kind, key), number in self.ledger.inputs.items()
            if kind in FINGERPRINTED and number in used
        }
        users: dict[str, set[str]] = defaultdict(set)
        for each in both:
            for package, found in each.package_users.items():
                users[package].update(found)
        package_users = {package: sorted(found) for package, found in users.items()}
        roots = sorted({root for each in both for root in each.roots})
        folders = {*roots, *(os.path.dirname(path) or "." for path in self.sources)}
        for path in self.sources:
            world.outline(path)
        native = world.packages.native_modules(package_users) | NATIVE_GATES
        return Snapshot(
            self.sources,
            values,
            modules,
            sorted(session),
            sorted({path for each in both for path in each.plugins} & modules.keys()),
            world.settings,
            world.packages.installed.fingerprints,
            package_users,
            roots,
            {folder: self.plan.world.importable(folder) for folder in folders},
            {"": ""} | world.data_files if self._uses(native, earlier) else {},
        )

    def _value(self, number: int, kind: str, key: str) -> str:
        value = self.world.value(kind, key)
        is_unsettled = number in self._unsettled or any(
            # Carried evidence was judged by the value at the start.
            number in changes.snapshot.values and self.plan.world.value(kind, key) != value
            for changes in self._carried.values()
        )
        return UNKNOWN if is_unsettled else value

    def _uses(self, native: set[str], earlier: list[Snapshot]) -> bool:
        if any(each.data for each in earlier):
            return True
        for path, digest in self.sources.items():
            if not path.endswith(".py"):
                return True
            is_known = any(each.sources.get(path) == digest for each in earlier)
            if not is_known and (outline := self.world.outline(path)):
                if any(each.module.partition(".")[0] in native for each in outline.imports):
                    return True
        inputs = self.ledger.inputs.items()
        return any(
            kind in (Kind.IMPORT, Kind.PACKAGE) and key in native and number in self.used
            for (kind, key), number in inputs
        )
