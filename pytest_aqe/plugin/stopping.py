"""Ends a run early, in a process that runs tests. What does not run is deferred."""

from collections import deque
from collections.abc import Generator

import pytest

from pytest_aqe import signatures
from pytest_aqe.plugin.arranging import IS_CHOSEN
from pytest_aqe.plugin.context import TEST_ID, Context
from pytest_aqe.plugin.orders import Orders

BUDGET = "the budget was spent"
ONE_CAUSE = "one cause is failing every test"
_IN_A_ROW, _FUNCTIONS = 10, 3
DEFERRED = pytest.StashKey[bool]()


class Stopping:
    def __init__(self, context: Context, orders: Orders) -> None:
        self._context, self._orders = context, orders
        self._latest: deque[tuple[str, str]] = deque(maxlen=_IN_A_ROW)
        self.has_failure = False
        self.ended = ""
        """Why no more tests are run."""
        self._is_confident = False

    @property
    def reason(self) -> str:
        """Why tests were left, if any were."""
        is_confident = self._is_confident or not self.has_failure
        return self.ended or (self._orders.confidence if is_confident else "")

    def defers(self, item: pytest.Item) -> bool:
        """It is decided once, as the test before is torn down."""
        if DEFERRED not in item.stash:
            orders, is_spare = self._orders, not item.stash.get(IS_CHOSEN, True)
            if orders.deadline is not None and not self.ended:
                expected = orders.estimates[item.stash[TEST_ID]][1] if is_spare else 0
                self.ended = BUDGET if self._context.clock() + expected >= orders.deadline else ""
            self._is_confident |= is_spare and bool(orders.confidence) and not self.has_failure
            item.stash[DEFERRED] = bool(self.ended) or (is_spare and self._is_confident)
        return item.stash[DEFERRED]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if not self.defers(item):
            return None
        # An xdist worker is given its tests by their places in this list.
        if not hasattr(item.config, "workerinput"):
            items = item.session.items
            rest = items.index(item) + 1
            items[rest:] = [each for each in items[rest:] if not self.defers(each)]
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        try:
            return (yield)
        finally:
            if nextitem is not None and self.defers(nextitem):
                item.session._setupstate.teardown_exact(None)  # what was kept for it

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self.has_failure |= report.failed
        if report.when == "call" and report.passed:
            self._latest.clear()
        elif report.failed and call.excinfo and report.when != "teardown":
            message = self._context.mask.message(call.excinfo.exconly(tryshort=True))
            self._latest.append((item.nodeid.partition("[")[0], signatures.headline(message)))
            functions, causes = map(set, zip(*self._latest, strict=True))
            # Assertions read alike once their values are gone, whatever their causes.
            if len(self._latest) == _IN_A_ROW and len(causes) == 1 and len(functions) >= _FUNCTIONS:
                if not call.excinfo.errisinstance(AssertionError):
                    self.ended = f"{ONE_CAUSE}: {message.partition(chr(10))[0][:200]}"
        return report
