"""Says how long pytest took to configure its plugins, which is when pytest-aqe decides."""

import time

_times = []


def pytest_load_initial_conftests():
    _times.append(time.perf_counter())


def pytest_sessionstart():
    print(f"deciding {time.perf_counter() - _times[0]:.2f} s")
