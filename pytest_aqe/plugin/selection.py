"""Carries out the orders in a process that collects: skips files, drops fresh tests, reorders."""

import sys
from collections import Counter
from collections.abc import Generator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_aqe.evidence import is_within
from pytest_aqe.plugin import items as reading
from pytest_aqe.plugin.arranging import COLLECTED, IS_CHOSEN, arranged
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.settings import matches

SIGNATURE = pytest.StashKey[str]()
RANK = pytest.StashKey[int]()
_PLACES_IN_A_FILE = 10**7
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
    postponed: list[str] = []
    """Files with tests to run that have not been collected yet."""
    files_in_order: bool = True
    """False if a plugin or a fixture mixes the tests of several files."""


class Selection:
    def __init__(self, context: Context, invocation: Invocation, orders: Orders) -> None:
        self._context, self._invocation, self._orders = context, invocation, orders
        self._skipped: list[pytest.Collector] = []
        self._places: dict[pytest.Collector | pytest.Item, int] = {}
        self._gave_up = ""
        self._late: dict[pytest.Item, int] = {}
        self._postponed = set(orders.postponed)
        self._first_lot: list[pytest.Item] = []
        self._started: dict[pytest.Item, None] = {}
        """Those of the first lot that run before the second is collected."""
        self.selected = Selected()
        self.deselected: set[str] = set()
        """By the filters, not by us."""
        self.collected: list[pytest.Item] = []

    def is_skipped(self, collector: pytest.Collector) -> bool:
        if self._gave_up or not isinstance(collector, pytest.File | pytest.Directory):
            return False
        path = self._context.name(collector.path)
        if path not in self._orders.skipped_paths and path not in self._postponed:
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
        self._collect(self._skipped, session)

    def collect_postponed(self, session: pytest.Session) -> None:
        paths, self._postponed = self._postponed, set()
        self._collect([c for c in self._skipped if self._context.name(c.path) in paths], session)

    def _collect(self, collectors: list[pytest.Collector], session: pytest.Session) -> None:
        taken = set(collectors)
        self._skipped = [each for each in self._skipped if each not in taken]
        for collector in collectors:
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
        files: dict[Path, int] = {}
        for place, item in enumerate(items):
            # By the place of its file, so that the places of two lots can be compared.
            first = files.setdefault(item.path, self._late.get(item, self._places.get(item, 0)))
            item.stash[COLLECTED] = place + first * _PLACES_IN_A_FILE * bool(self._orders.postponed)
        yield
        for item in items:
            reading.check_marker(item)
        with self._context.guard("running every collected test"):
            both = [*self._first_lot, *items]
            if self._first_lot:
                both.sort(key=lambda each: each.stash.get(COLLECTED, 0) // _PLACES_IN_A_FILE)
            items[:] = [each for each in both if each not in self._started]
            self._first_lot = []
            everything = [self._context.test_id(item.nodeid) for item in both]
            self.selected = Selected(
                everything,
                skipped_paths=self._skipped_paths(),
                postponed=self._skipped_paths(postponed=True),
                is_partial=bool(self._skipped),
            )
            items[:] = self._select(session.config, both)

    def _skipped_paths(self, postponed: bool = False) -> list[str]:
        paths = dict.fromkeys(self._context.name(each.path) for each in self._skipped)
        return [each for each in paths if (each in self._postponed) == postponed]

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

    def _select(self, config: pytest.Config, items: list[pytest.Item]) -> list[pytest.Item]:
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
        if orders.share and orders.only is None:
            idle |= {nodeid for nodeid in counts if not orders.share.owns(nodeid)}
            idle.difference_update(orders.borrowed)
        kept = [item for item in items if item.stash[TEST_ID] not in idle]
        in_own_order = not is_shuffled(config) and not any(map(reading.has_order_mark, items))
        ordered = [each for each in kept if each not in self._started]
        if orders.reorders and in_own_order and not self._gave_up:
            ordered = arranged(ordered, orders, config.pluginmanager.has_plugin("django"))
        whole = [*self._started, *ordered]
        files = [
            next(own).stash.get(COLLECTED, 0) for _, own in groupby(items, lambda each: each.path)
        ]
        self.selected = Selected(
            [item.stash[TEST_ID] for item in whole],
            list(fresh),
            self._skipped_paths(),
            in_own_order,
            whole != kept,
            self._gave_up,
            is_finished=True,
            is_partial=bool(self._skipped) or whole != items,
            postponed=self._skipped_paths(postponed=True),
            files_in_order=files == sorted(files)
            and len(files) == len({each.path for each in items}),
        )
        if self.selected.postponed:
            self._first_lot = items
            self._started = dict.fromkeys(filter(self._goes_ahead, ordered if in_own_order else ()))
            return list(self._started)
        if dropped := [item for item in items if item.stash[TEST_ID] in idle]:
            config.hook.pytest_deselected(items=dropped)
        return ordered

    def _goes_ahead(self, item: pytest.Item) -> bool:
        if self._orders.confidence:
            return item.stash.get(IS_CHOSEN, True)
        return item.stash[TEST_ID] in self._orders.lead


def is_shuffled(config: pytest.Config) -> bool:
    return any(getattr(config.option, name, False) for name in ("randomly_reorganize", *_SHUFFLERS))
