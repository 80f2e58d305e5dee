"""The plan, frozen into plain data for each process that collects and runs tests."""

from typing import NamedTuple

from pytest_aqe.evidence import Effect, Kind, path_of
from pytest_aqe.impact.plan import Plan
from pytest_aqe.schedule.order import estimates


class Orders(NamedTuple):
    """The defaults run every test in pytest's own order."""

    skipped_paths: dict[str, int] = {}
    """The files and folders not to collect, with the number of tests in each."""
    fresh: dict[str, str] = {}
    """The tests to leave out, each with the signature that it must still have."""
    only: list[str] | None = None
    must_load: list[str] = []
    estimates: dict[str, tuple[float, float]] | None = None
    """None keeps pytest's order."""
    entangled: list[str] = []
    shared_names: list[str] = []
    selects: bool = False
    """If not, the fresh tests are only named, and run all the same."""
    skipped_modules: dict[str, str] = {}
    """The files not to collect by their module names, which no other file may take."""


def orders_for(plan: Plan, selects: bool) -> Orders:
    skipped = plan.skipped if selects else {}
    writers = plan.sharing.writers
    entangled = set()
    for nodeid in plan.wanted if writers else ():
        for writer in plan.sharing.writers_seen_by(nodeid, plan.inputs_of(nodeid)):
            if writer.at in plan.wanted and writer.effect == Effect.SET:
                entangled |= {nodeid, writer.at}
    for nodeid in plan.wanted:
        if (past := plan.history.get(nodeid)) and (needs := past.needs + past.pending[1:]):
            entangled.update((nodeid, *needs))
    modules = plan.changes[plan.latest].snapshot.modules if plan.latest else {}
    fresh = {} if selects and plan.is_idle else plan.fresh
    only = plan.request.only
    reorders = selects and plan.settings.reorder and only is None and not plan.keeps_order
    wanted = {nodeid: plan.owed[nodeid] for nodeid in plan.wanted if nodeid in plan.owed}
    return Orders(
        {path: len(tests) for path, tests in skipped.items()},
        {n: each.detail for n, each in fresh.items() if path_of(n) not in skipped},
        None if only is None else sorted(plan.wanted),
        sorted(plan.must_load),
        estimates(wanted, plan.history) if reorders and plan.latest is not None else None,
        sorted(entangled),
        [key for kind, key in writers if kind == Kind.STATE],
        selects,
        {modules[path].name: path for path in skipped if path in modules},
    )
