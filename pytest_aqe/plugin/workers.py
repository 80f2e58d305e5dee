"""A process that collects and runs tests, and the two ends of that job under xdist."""

import json
from math import ceil
from typing import Any, NamedTuple

import pytest

from pytest_aqe.plugin import pytest_cov
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.distributing import Distributing
from pytest_aqe.plugin.failures import note_trail
from pytest_aqe.plugin.invocation import Invocation, is_dry
from pytest_aqe.plugin.journal import Journal
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.plugin.recording import Recordist
from pytest_aqe.plugin.retrying import Retrying
from pytest_aqe.plugin.selection import Selected, Selection
from pytest_aqe.plugin.staging import Staging
from pytest_aqe.plugin.stopping import Stopping
from pytest_aqe.record.recording import Recording

_KEY, _RECORDIST = "pytest_aqe", "aqe-recordist"
_HANDED_OUT_IN_PAIRS = 32


class Delivery(NamedTuple):
    selected: Selected
    recording: Recording | None
    notices: list[str]
    stopped: str
    """Why tests were deferred, if any were."""

    @classmethod
    def from_json(cls, data: list[Any]) -> "Delivery":
        selected, recording, notices, stopped = data
        return cls(
            Selected(*selected), recording and Recording.from_json(recording), notices, stopped
        )


class Crew:
    """The plugin objects of a process that runs tests."""

    dead_workers = 0

    def __init__(self, context: Context, invocation: Invocation, orders: Orders) -> None:
        self._context = context
        self.selection = Selection(context, invocation, orders)
        self._journal: Journal | None = None
        plugins = context.config.pluginmanager
        plugins.register(self, "aqe-crew")
        plugins.register(self.selection, "aqe-selection")
        self._stopping = Stopping(context, orders)
        if (retries := context.config.option.aqe_retries) and not is_dry(context.config.option):
            # Each of xdist's workers has its share of the budget.
            workers = getattr(context.config, "workerinput", {}).get("workercount", 1)
            budget = ceil(context.settings.retry_budget / workers)
            plugins.register(
                Retrying(retries, budget, self._stopping, context.read_failure), "aqe-retrying"
            )
        if orders.stops_on_one_cause:
            plugins.register(self._stopping, "aqe-stopping")
        if recorder := context.recorder:
            recorder.state.note_shared(orders.shared_names)
            self._journal = Journal(context, recorder, invocation, self.selection)
            recordist = Recordist(context, recorder, self._journal, self.selection, self._stopping)
            plugins.register(recordist, _RECORDIST)
        if orders.postponed:  # last, which makes its hooks the outermost
            plugins.register(Staging(orders, self.selection, self._stopping), "aqe-staging")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        report = yield
        note_trail(report, call, self._context.places)
        if (nodeid := item.stash.get(TEST_ID, report.nodeid)) != report.nodeid:
            report.aqe_id = nodeid
        return report

    def pytest_collection_finish(self) -> None:
        if self.selection.selected.is_partial:
            pytest_cov.expect_partial_run(self._context)

    def deliver(self) -> list[Delivery]:
        recording = None
        if self._journal:
            with self._context.guard("nothing was recorded"):
                recording = self._journal.finish()
            # With it go its traces, which pytest's last garbage collections would walk.
            self._context.config.pluginmanager.unregister(name=_RECORDIST)
            self._journal = None
        return [
            Delivery(
                self.selection.selected, recording, self._context.notices, self._stopping.reason
            )
        ]


class Worker:
    """Takes frozen orders, so that all workers collect the same ids. It never opens the store."""

    def __init__(self, context: Context) -> None:
        self._context = context
        config: Any = context.config
        sent = config.workerinput.get(_KEY)
        orders = Orders.from_json(sent) if sent else Orders()
        self._crew = Crew(context, Invocation(context), orders)
        if orders.selects:
            # The controller counts the failures, since it alone knows which of them stand.
            config.option.maxfail = 0

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        config: Any = self._context.config
        config.workeroutput[_KEY] = json.dumps(self._crew.deliver()[0])


class Controller:
    def __init__(self, context: Context, orders: Orders) -> None:
        self._context, self._orders = context, json.dumps(orders)
        self._deliveries: list[Delivery] = []
        self.dead_workers = 0
        # The workers record all that matters, each for its own children.
        context.stop_following_children()
        if context.recorder:
            context.recorder.stop()
        context.config.pluginmanager.register(self, "aqe-controller")
        if orders.reorders:
            ahead = max(len(orders.chosen or ()), _HANDED_OUT_IN_PAIRS)
            context.config.pluginmanager.register(
                Distributing(context.config, ahead), "aqe-distributing"
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_KEY] = self._orders

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """A worker that crashed delivers nothing, so its tests leave no evidence."""
        self.dead_workers += error is not None
        if sent := getattr(node, "workeroutput", {}).pop(_KEY, None):
            self._deliveries.append(Delivery.from_json(json.loads(sent)))
            self._context.notices += self._deliveries[-1].notices

    def deliver(self) -> list[Delivery]:
        return self._deliveries
