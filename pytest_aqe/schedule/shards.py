"""Splits a frozen plan into shards. The same plan gives the same split on any machine."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import documents, fingerprints
from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import Share, path_of
from pytest_aqe.impact.plan import Plan
from pytest_aqe.schedule.costs import Costs

VERSION, MOST_SHARDS = 1, 200
# Files stay whole if they can. Else those above each share of a shard's time are broken up in turn.
_GRAINS, _EVEN_ENOUGH = (1, 0.3, 0.1, 0.03), 1.01
_FINER: tuple[Callable[[str], str], ...] = (
    path_of,
    lambda nodeid: "::".join(nodeid.partition("[")[0].split("::")[:2]),
    lambda nodeid: nodeid.partition("[")[0],
    lambda nodeid: nodeid,
)


_MAX_BYTES = 200_000_000


class FrozenPlan(NamedTuple):
    owed: dict[str, tuple[float, list[str]]] = {}
    """Each test's own seconds, and the keys of what it shares."""
    shared: dict[str, float] = {}
    fresh: list[str] = []
    is_timed: bool = False
    """If not, nothing is known of what the tests share, and files stay whole."""
    files: dict[str, str] = {}
    """Hashes of the files that it was made for."""

    @property
    def id(self) -> str:
        return fingerprints.of_text(
            json.dumps((self.owed, self.shared, self.fresh), sort_keys=True)
        )

    def to_json(self) -> str:
        return json.dumps({"version": VERSION} | self._asdict(), separators=(",", ":"))

    @classmethod
    def read(cls, file: Path) -> "FrozenPlan":
        try:
            data = json.loads(documents.content(file, _MAX_BYTES))
            if data.pop("version") != VERSION:
                raise ValueError("it is from another release")
            plan = cls(**data)
            owed = {n: (float(own), [*parts]) for n, (own, parts) in plan.owed.items()}
            if unknown := {key for _, parts in owed.values() for key in parts} - plan.shared.keys():
                raise ValueError(f"it has no time for {min(unknown)}")
        except (
            OSError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            RecursionError,
        ) as error:
            raise BadInput(f"{file} is not a plan from `aqe plan -o`: {error}") from error
        return plan._replace(owed=owed)

    def seconds(self, tests: Iterable[str]) -> float:
        own = [self.owed[each] for each in tests]
        parts = sorted({key for _, keys in own for key in keys})
        return sum(each for each, _ in own) + sum(self.shared[key] for key in parts)


def freeze(plan: Plan, owed: list[str], fresh: list[str], files: dict[str, str]) -> FrozenPlan:
    from statistics import median  # every run imports this module, and few freeze a plan

    costs = Costs(plan)
    timed = {nodeid: costs.own(nodeid) for nodeid in owed if nodeid in plan.history}
    usual = median(timed.values()) if timed else 0.1
    tests, shared = {}, dict(costs.shared)
    for nodeid in sorted(owed):
        # A shard runs what its tests need, whoever else does too.
        needs = sorted({each for each in plan.needs_of(nodeid) if each in plan.history})
        shared |= {each: costs.own(each) for each in needs}
        tests[nodeid] = round(timed.get(nodeid, usual), 4), [*sorted(costs.parts(nodeid)), *needs]
    used = {key: round(shared[key], 4) for _, keys in tests.values() for key in keys}
    return FrozenPlan(tests, used, sorted(fresh), plan.latest is not None, files)


def _units(
    plan: FrozenPlan, tests: list[str], largest: float, depth: int = 0
) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for nodeid in tests:
        groups[_FINER[depth](nodeid)].append(nodeid)
    for group in groups.values():
        own = sum(plan.owed[each][0] for each in group)
        if plan.is_timed and depth + 1 < len(_FINER) and own > largest:
            yield from _units(plan, group, largest, depth + 1)
        else:
            yield group


def _packed(plan: FrozenPlan, units: Iterable[list[str]], count: int) -> list[list[str]]:
    """The longest first, each to the shard that would then end soonest."""
    shards: list[list[str]] = [[] for _ in range(count)]
    loads, paid = [0.0] * count, [set[str]() for _ in range(count)]
    for unit in sorted(units, key=lambda each: (-plan.seconds(each), each[0])):
        own = sum(plan.owed[each][0] for each in unit)
        parts = sorted({key for each in unit for key in plan.owed[each][1]})
        load, best = min(
            (loads[n] + own + sum(plan.shared[key] for key in parts if key not in paid[n]), n)
            for n in range(count)
        )
        loads[best] = load
        shards[best] += unit
        paid[best].update(parts)
    return shards


def split(plan: FrozenPlan, count: int) -> list[list[str]]:
    tests, tried = sorted(plan.owed), []
    even = plan.seconds(tests) / count
    for grain in _GRAINS:
        shards = _packed(plan, _units(plan, tests, even * grain), count)
        tried.append((slowest := max(map(plan.seconds, shards)), shards))
        if slowest <= even * _EVEN_ENOUGH:
            break
    best = min(each for each, _ in tried)
    return next(shards for slowest, shards in tried if slowest <= best * _EVEN_ENOUGH)


def share(plan: FrozenPlan, number: int, count: int) -> Share:
    owners = {n: place for place, tests in enumerate(split(plan, count), 1) for n in tests}
    planned = [nodeid for nodeid, place in owners.items() if place == number]
    # For the cases of a test whose ids are other ones in each run.
    owners = {n.partition("[")[0]: place for n, place in owners.items()} | owners
    return Share(number, count, owners, planned)


def suggest(plan: FrozenPlan, seconds: float) -> int:
    """The fewest shards that end within that time, or beyond which more would not help."""
    longest = max((plan.seconds([each]) for each in plan.owed), default=0)
    seconds = max(seconds, longest * 1.05, 0.001)
    count = max(int(plan.seconds(plan.owed) / seconds), 1)
    while count < MOST_SHARDS and max(map(plan.seconds, split(plan, count))) > seconds:
        count += 1 + count // 10
    return min(count, MOST_SHARDS)
