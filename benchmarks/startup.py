"""Time what the installed plugin adds to a pytest run that does not use it.

pytest's start-up varies by more than that from run to run, so this times the plugin's own share:
its line in the .pth file, finding it, listing its files, importing it and calling its hooks.
"""

import statistics
import subprocess
import sys
import tempfile

PROBE = """
import sys, time, pytest
from _pytest.config import _iter_rewritable_modules, get_config

for name in [each for each in sys.modules if each.startswith("pytest_aqe")]:
    del sys.modules[name]
began = time.perf_counter()
import pytest_aqe.early
early = time.perf_counter() - began

config = get_config()
config.parse(["-p", "no:aqe"])
from importlib.metadata import distribution

began = time.perf_counter() - early
found = distribution("pytest-aqe")
list(_iter_rewritable_modules(str(file) for file in found.files))
(entry,) = found.entry_points.select(group="pytest11")
module = entry.load()
config.pluginmanager.register(module, "ours")
module.pytest_configure(config)
print(time.perf_counter() - began, file=sys.stderr)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", PROBE]
        done = (
            subprocess.run(command, cwd=empty, capture_output=True, check=True) for _ in range(21)
        )
        median = statistics.median(float(each.stderr) for each in done)
    print(f"{median * 1000:.1f} ms")


if __name__ == "__main__":
    main()
