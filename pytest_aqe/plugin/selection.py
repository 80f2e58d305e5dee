"""Carries out the orders in a process that collects: skips files, drops fresh tests, reorders."""

import sys
from collections import Counter
from collections.abc import Generator
from typing import NamedTuple

import pytest

from pytest_aqe.evidence import is_within
from pytest_aqe.plugin import items as reading
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.schedule.order import Slot, order
from pytest_aqe.settings import matches

SIGNATURE = pytest.StashKey[str]()
RANK = pytest.StashKey[int]()
_COLLECTED = pytest.StashKey[int]()
_SHUFFLERS = ("failedfirst", "newfirst", "stepwise", "random_order_enabled", "reverse")


class Selected(NamedTuple):
    """What the orders came to, once the tests were collected."""

    to_run: list[str] = []
    fresh: list[str] = []
    """Collected, kept by the filters and found fresh. Under --aqe-all they run as well."""
    skipped_paths: list[str] = []
    in_own_order: bool = True
    """False if another plugin shuffles the tests."""
    is_reordered: bool = False
    gave_up: str = ""
    """Why nothing was left out after all."""
    is_finished: bool = False
    is_partial: bool = False
    """Tests were left out or moved, so some may meet other state than in a plain run."""


class Selection:
    def __init__(self, context: Context, invocation: Invocation, orders: Orders) -> None:
        self._context, self._invocation, self._orders = context, invocation, orders
        self._skipped: list[pytest.Collector] = []
        self._places: dict[pytest.Collector | pytest.Item, int] = {}
        self._gave_up = ""
        self._late: dict[pytest.Item, int] = {}
        self.selected = Selected()
        self.deselected: set[str] = set()
        """By the filters, not by us."""
        self.collected: list[pytest.Item] = []

    def is_skipped(self, collector: pytest.Collector) -> bool:
        if self._gave_up or not isinstance(collector, pytest.File | pytest.Directory):
            return False
        path = self._context.name(collector.path)
        if path not in self._orders.skipped_paths:
            return False
        # pytest walks through a folder to find a path that was named inside it.
        return not any(each != path and is_within(each, path) for each in self._invocation.paths)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        if not self.is_skipped(collector):
            return None
        self._skipped.append(collector)
        self._places[collector] = len(self._places)
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(wrapper=True, specname="pytest_make_collect_report")
    def pytest_retry_collection(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """The file may need what a skipped one does at import, and others may fail as it does."""
        report = yield
        if report.failed and not self._gave_up:
            needed = bool(self._skipped)
            self._give_up("collection failed", collector.session)
            if needed:
                return collector.ihook.pytest_make_collect_report(collector=collector)  # type: ignore[no-any-return]
        return report

    def _give_up(self, reason: str, session: pytest.Session) -> None:
        """Collect all that was skipped so far, and skip nothing more."""
        self._gave_up = reason
        skipped, self._skipped = self._skipped, []
        for collector in skipped:
            session._collection_cache.pop(collector, None)
            self._late |= dict.fromkeys(session.genitems(collector), self._places[collector])

    @pytest.hookimpl(tryfirst=True)
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Now, before xdist adds its group to the id.
        item.stash[TEST_ID] = self._context.test_id(item.nodeid)
        self._places[item] = len(self._places)
        self.collected.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        self._collect_the_rest_if_needed(session, items)
        for place, item in enumerate(items):
            item.stash[_COLLECTED] = place
        yield
        for item in items:
            reading.check_marker(item)
        with self._context.guard("running every collected test"):
            everything = [self._context.test_id(item.nodeid) for item in items]
            self.selected = Selected(everything, skipped_paths=self._skipped_paths())
            self._select(session.config, items)

    def _skipped_paths(self) -> list[str]:
        return list(dict.fromkeys(self._context.name(each.path) for each in self._skipped))

    def _collect_the_rest_if_needed(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        if not self._gave_up and (reason := self._surprise()):
            self._give_up(reason, session)
        if self._late:
            places = {item: self._places[item] for item in items} | self._late
            items[:] = sorted(places, key=places.__getitem__)

    def _surprise(self) -> str:
        """Why the plan does not hold, now that the files are collected."""
        if recorder := self._context.recorder:
            for path in self._orders.must_load:
                if path not in recorder.modules:
                    return f"{path} changed and was not imported"
            for name, path in self._orders.skipped_modules.items():
                file = getattr(sys.modules.get(name), "__file__", None)
                if file and self._context.places.source(file) != path:
                    return f"two modules are named {name}"
        return ""

    def _select(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        orders = self._orders
        for rank, item in enumerate(items):
            item.stash.setdefault(TEST_ID, self._context.test_id(item.nodeid))  # a plugin's own
            item.stash[RANK], item.stash[SIGNATURE] = rank, reading.signature(item)
        counts = Counter(item.stash[TEST_ID] for item in items)
        self.deselected = {item.stash[TEST_ID] for item in self.collected} - counts.keys()
        fresh = {
            nodeid: None
            for item in (() if self._gave_up else items)
            if orders.fresh.get(nodeid := item.stash[TEST_ID]) == item.stash[SIGNATURE]
            if counts[nodeid] == 1
        }
        if orders.only is not None:
            idle = counts.keys() - orders.only
        else:
            idle = {n for n in fresh if orders.selects and not matches(n, self._invocation.named)}
        kept = [item for item in items if item.stash[TEST_ID] not in idle]
        in_own_order = not _is_shuffled(config) and not any(map(reading.has_order_mark, items))
        ordered = self._ordered(kept) if in_own_order and not self._gave_up else kept
        self.selected = Selected(
            [item.stash[TEST_ID] for item in ordered],
            list(fresh),
            self._skipped_paths(),
            in_own_order,
            ordered != kept,
            self._gave_up,
            is_finished=True,
            is_partial=bool(self._skipped) or ordered != items,
        )
        dropped = [item for item in items if item.stash[TEST_ID] in idle]
        items[:] = ordered
        if dropped:
            config.hook.pytest_deselected(items=dropped)

    def _ordered(self, items: list[pytest.Item]) -> list[pytest.Item]:
        if self._orders.estimates is None:
            return items
        with_django = self._context.config.pluginmanager.has_plugin("django")
        slots = []
        for item in items:
            nodeid = item.stash[TEST_ID]
            path, *names = nodeid.partition("[")[0].split("::")
            group = names[0] if len(names) > 1 else nodeid
            is_last = with_django and reading.flushes_database(item)
            slots.append(Slot(nodeid, item.stash.get(_COLLECTED, -1), (path, group), is_last))
        entangled = set(self._orders.entangled)
        # Nothing is known of what a new test shares.
        entangled.update(
            each.nodeid for each in slots if entangled and each.nodeid not in self._orders.estimates
        )
        return [items[place] for place in order(slots, self._orders.estimates, entangled)]


def _is_shuffled(config: pytest.Config) -> bool:
    return any(getattr(config.option, name, False) for name in ("randomly_reorganize", *_SHUFFLERS))
