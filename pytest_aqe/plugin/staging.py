"""Runs the likeliest tests first, and only then collects the files of the others."""

from collections.abc import Generator

import pytest

from pytest_aqe.phrases import count
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.plugin.selection import Selection
from pytest_aqe.plugin.stopping import Stopping


class Staging:
    def __init__(self, orders: Orders, selection: Selection, stopping: Stopping) -> None:
        self._orders, self._selection, self._stopping = orders, selection, stopping
        self._done = 0
        self._is_collecting = False

    def pytest_report_collectionfinish(self, config: pytest.Config) -> str | None:
        files = self._selection.selected.postponed
        said = f"aqe: {count(len(files), 'more file')} will be collected after the likeliest tests"
        return said if files and config.option.verbose >= 0 else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if (selected := self._selection.selected).postponed:
            later = sum(self._orders.postponed[path] for path in selected.postponed)
            session.testscollected = len(selected.to_run) + later  # for the progress figure
            self._go_on(session)
        return (yield)

    # Outermost, so that no plugin takes the collection for a part of the test.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        self._done += 1
        self._go_on(item.session)
        return result

    def _go_on(self, session: pytest.Session) -> None:
        """Before the last test starts, as it must know the next one to tear down rightly."""
        if not self._selection.selected.postponed or len(session.items) - self._done > 1:
            return
        if session.shouldfail or session.shouldstop or self._stopping.reason:
            return
        failed, self._is_collecting = session.testsfailed, True
        with pytest.MonkeyPatch.context() as patch:
            if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
                # Its count of collected tests would overwrite the line of results.
                patch.setattr(terminal, "report_collect", lambda final=False: None)
            session.config.hook.pytest_collection(session=session)
        if session.testsfailed > failed and not session.config.option.continue_on_collection_errors:
            raise session.Interrupted(
                f"{count(session.testsfailed - failed, 'error')} during collection"
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        """Through this hook, so that pytest's warning filters and log capture apply."""
        if not self._is_collecting:
            return None
        items: list[pytest.Item] = []
        self._selection.collect_postponed(session)
        session.config.hook.pytest_collection_modifyitems(
            session=session, config=session.config, items=items
        )
        session.items += items
        session.testscollected = len(session.items)
        return True
