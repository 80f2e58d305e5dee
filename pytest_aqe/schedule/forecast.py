"""What is expected of each test that is to run, and which of them should go first."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from functools import cached_property

from pytest_aqe.evidence import Effect, path_of
from pytest_aqe.impact import rotation
from pytest_aqe.impact.plan import Plan
from pytest_aqe.learning.model import Parameters, features
from pytest_aqe.schedule import signs
from pytest_aqe.schedule.costs import Costs
from pytest_aqe.store import tunings

# Tests that are owed for these reasons are never deferred for being unlikely to fail.
_DUE_ANYWAY = frozenset(("failed", "unfinished", "new", "miss", "always", "unseen"))
_LEAD, _LEAD_FROM, _LEAD_AMONG, _CHEAP_FIXTURE = 8, 24, 300, 0.05


class Forecast:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.costs = plan, Costs(plan)
        self.parameters = Parameters.from_json(tunings.current(plan.ledger.db))
        tests = sorted(plan.wanted & plan.owed.keys() & plan.history.keys())
        read = signs.read(plan, tests)
        self.signs = {nodeid: each for nodeid, (each, _) in read.items()}
        self.chances = {
            n: self.parameters.chance(features(plan.history[n].record, self.signs[n]))
            for n in tests
        }
        fixtures = {nodeid: self.costs.fixtures(nodeid) for nodeid in tests}
        users = Counter(key for keys in fixtures.values() for key in keys)
        self.seconds = {
            # Cheap phases go first among equals.
            nodeid: self.costs.own(nodeid) * (1 + rotation.phase(plan.history[nodeid]) / 100)
            + sum(self.costs.shared[key] / users[key] for key in keys)
            for nodeid, keys in fixtures.items()
        }
        self.weights = dict(self.chances)
        """A test's chance of being the first to fail: less, the more of its like go before it."""
        before = Counter[Hashable]()
        for nodeid in self._by_urgency(tests):
            before[way := read[nodeid][1]] += 1
            self.weights[nodeid] /= before[way]
        self.ranking = self._by_urgency(tests)

    def _by_urgency(self, tests: Iterable[str]) -> list[str]:
        urgency = self.parameters.urgency
        return sorted(tests, key=lambda n: urgency(self.weights[n], self.seconds[n]), reverse=True)

    @cached_property
    def entangled(self) -> list[str]:
        """The tests that share state with others that run. They keep pytest's order."""
        plan, found = self._plan, set[str]()
        for nodeid in plan.wanted if plan.sharing.writers else ():
            for writer in plan.sharing.writers_seen_by(nodeid, plan.inputs_of(nodeid)):
                if writer.at in plan.wanted and writer.effect == Effect.SET:
                    found |= {nodeid, writer.at}
        for nodeid in plan.wanted:
            if (past := plan.history.get(nodeid)) and (needs := past.needs + past.pending[1:]):
                found.update((nodeid, *needs))
        found.update(nodeid for nodeid, cause in plan.owed.items() if cause.kind == "shared")
        return sorted(found & self.chances.keys(), key=plan.layout.position)

    def likeliest(self) -> list[str]:
        """A few tests that are worth taking out of their files, the likeliest first."""
        if len(self.ranking) < _LEAD_FROM:
            return []
        costs, tied = self.costs, {*self.entangled, *self._plan.sharing.sharers}
        candidates = [
            nodeid
            for nodeid in self.ranking[:_LEAD_AMONG]
            if nodeid not in tied
            # Any but a session's fixture will be set up again for the rest of its tests.
            if all(
                costs.shared[key] < _CHEAP_FIXTURE or key.endswith(" session")
                for key in costs.fixtures(nodeid)
            )
        ]
        chosen: list[str] = []
        paid: set[str] = set()
        while candidates and len(chosen) < _LEAD:
            best = max(
                candidates,
                key=lambda n: self.parameters.urgency(self.weights[n], costs.added(n, paid)),
            )
            candidates.remove(best)
            chosen.append(best)
            paid.update(costs.parts(best))
        return chosen

    def _with_company(self, nodeid: str, chosen: Collection[str]) -> list[str]:
        """An entangled test can only go ahead with all those before it."""
        if nodeid not in self._turns:
            return [nodeid]
        return [n for n in self.entangled[: self._turns[nodeid] + 1] if n not in chosen]

    @cached_property
    def _turns(self) -> dict[str, int]:
        return {nodeid: turn for turn, nodeid in enumerate(self.entangled)}

    def within(self, seconds: float) -> list[str]:
        """The tests on which that much time is best spent."""
        chosen: dict[str, None] = {}
        paid = set(map(path_of, self.ranking))  # all are collected
        too_far = len(self.entangled)
        for nodeid in self.ranking:
            if nodeid in chosen or self._turns.get(nodeid, -1) >= too_far:
                continue
            company = self._with_company(nodeid, chosen)
            parts = {key for each in company for key in self.costs.parts(each)} - paid
            cost = sum(map(self.costs.own, company)) + sum(self.costs.shared[key] for key in parts)
            if cost <= seconds:
                chosen |= dict.fromkeys(company)
                paid, seconds = paid | parts if parts else paid, seconds - cost
            else:
                too_far = self._turns.get(nodeid, too_far)
        return list(chosen)

    @cached_property
    def _risk_before(self) -> dict[str, float]:
        """For each test that may be deferred, the share of their weight that is ranked above it."""
        tests = [n for n in self.ranking if self._plan.owed[n].kind not in _DUE_ANYWAY]
        total, so_far, found = sum(self.weights[n] for n in tests), 0.0, {}
        for nodeid in tests:
            found[nodeid], so_far = so_far / total, so_far + self.weights[nodeid]
        return found

    def up_to(self, risk: float) -> list[str]:
        chosen = dict.fromkeys(n for n in self.ranking if self._risk_before.get(n, 0) <= risk)
        if tied := chosen.keys() & self._turns:
            chosen |= dict.fromkeys(self._with_company(max(tied, key=self._turns.__getitem__), ()))
        return list(chosen)

    def risk_point(self, failed: Collection[str]) -> dict[str, float | None]:
        """What a finished run adds to the record of how far one has to go to meet a failure."""
        if not any(self.signs[n].specific for n in self._risk_before):
            return {}  # no change was put to the test
        points = [self._risk_before.get(nodeid, -1) for nodeid in failed]
        return {"risk_point": round(min(points), 4) if points else None}
