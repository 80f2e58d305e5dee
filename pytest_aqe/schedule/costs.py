"""What tests cost: their own time, and that of the files and wide fixtures which they share."""

from collections.abc import Container
from functools import cached_property

from pytest_aqe.evidence import Kind, path_of
from pytest_aqe.impact.plan import Plan
from pytest_aqe.learning.model import OVERHEAD


class Costs:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.shared = plan.ledger.shared_seconds()

    @cached_property
    def _fixtures(self) -> dict[int, str]:
        inputs = self._plan.ledger.inputs
        return {inputs[Kind.STATE, key]: key for key in self.shared if (Kind.STATE, key) in inputs}

    def own(self, nodeid: str) -> float:
        return self._plan.history[nodeid].seconds + OVERHEAD

    def fixtures(self, nodeid: str) -> list[str]:
        evidence, known = self._plan.evidence.get(nodeid), self._fixtures
        return [known[n] for n in known.keys() & evidence[0].inputs] if evidence and known else []

    def parts(self, nodeid: str) -> list[str]:
        """The keys in `shared` of what has to be done for it."""
        return [key for key in (path_of(nodeid), *self.fixtures(nodeid)) if key in self.shared]

    def added(self, nodeid: str, paid: Container[str]) -> float:
        unpaid = (self.shared[key] for key in self.parts(nodeid) if key not in paid)
        return self.own(nodeid) + sum(unpaid)
