"""A pytest plugin that prints how long a run takes to feed the bank."""

import time

import pytest

from pytest_aqe.plugin.reporting import Reporting


def pytest_configure(config) -> None:
    feed = Reporting.feed_bank

    def timed(self, report) -> None:
        start = time.perf_counter()
        feed(self, report)
        each = (time.perf_counter() - start) * 1000 / len(report["tests"])
        print(f"\nfeeding the bank: {each:.4f} ms a test")

    (patch := pytest.MonkeyPatch()).setattr(Reporting, "feed_bank", timed)
    config.add_cleanup(patch.undo)
