"""The plan, frozen as plain data for each process that collects and runs tests."""

import json
from typing import NamedTuple

from pytest_aqe.evidence import Kind, Share, path_of
from pytest_aqe.impact.plan import Plan


class Orders(NamedTuple):
    """The defaults run every test in pytest's own order."""

    skipped_paths: dict[str, int] = {}
    """The files and folders not to collect, with the number of tests in each."""
    fresh: dict[str, str] = {}
    """The tests to leave out, each with the signature that it must still have."""
    only: list[str] | None = None
    must_load: list[str] = []
    shared_names: list[str] = []
    selects: bool = False
    """If not, the fresh tests are only named, and run all the same."""
    skipped_modules: dict[str, str] = {}
    """The files not to collect by their module names, which no other file may take."""
    share: Share | None = None
    borrowed: list[str] = []
    """Other shards' tests that this one's need."""
    estimates: dict[str, tuple[float, float]] = {}
    """The weight and the seconds of each known test that is to run."""
    reorders: bool = False
    cost_power: float = 1.0
    entangled: list[str] = []
    lead: list[str] = []
    """The tests to run before all others, in this order."""
    chosen: list[str] | None = None
    """If not all may get their turn: those to run ahead of the rest, as are new tests."""
    postponed: dict[str, int] = {}
    """The files to collect only after the lead, or the chosen, with their tests to run."""
    confidence: str = ""
    """If set, the reason for stopping once the chosen tests have passed."""
    deadline: float | None = None
    stops_on_one_cause: bool = False

    @classmethod
    def from_json(cls, text: str | bytes) -> "Orders":
        raw = cls(*json.loads(text))
        return raw._replace(share=raw.share and Share(*raw.share))


def orders_for(plan: Plan, selects: bool) -> Orders:
    """What to run. `pacing` adds in which order, and for how long."""
    skipped, share = plan.collecting.skipped if selects else {}, plan.request.share
    modules = plan.changes[plan.latest].snapshot.modules if plan.latest else {}
    fresh = {} if selects and plan.is_idle else plan.fresh
    return Orders(
        {path: len(tests) for path, tests in skipped.items()},
        {n: each.detail for n, each in fresh.items() if path_of(n) not in skipped},
        None if plan.request.only is None else sorted(plan.wanted),
        sorted(plan.collecting.must_load),
        [key for kind, key in plan.sharing.writers if kind == Kind.STATE],
        selects,
        {modules[path].name: path for path in skipped if path in modules},
        share,
        [each for each in plan.wanted if not share.owns(each)] if share else [],
    )
