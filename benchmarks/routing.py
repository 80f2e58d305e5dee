"""How often `aqe route` is right on model-labelled tasks, and how long it takes once loaded."""

import argparse
import csv
import tempfile
import time
from pathlib import Path

from pytest_aqe.agents.routing import route
from pytest_aqe.operations.base import Project


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", type=Path, nargs="?", default=Path(__file__).with_name("tasks.tsv")
    )
    rows = list(
        csv.reader(
            parser.parse_args().tasks.read_text().splitlines(),
            delimiter="\t",
            quoting=csv.QUOTE_NONE,
        )
    )
    right, listed, times = 0, 0, []
    with tempfile.TemporaryDirectory() as scratch:
        route(project := Project.find(Path(scratch)), "run the tests")
        for label, task in rows:
            start = time.perf_counter()
            found = route(project, task)
            times.append(time.perf_counter() - start)
            chosen = found.choice.command if found.choice else "none"
            right += chosen == label
            listed += label in (chosen, *(each.command for each in found.alternatives))
            if chosen != label:
                print(f"{label} -> {chosen}: {task}")
    print(
        f"{right} of {len(rows)} right, {listed} with the alternatives; slowest"
        f" {1000 * max(times):.0f} ms"
    )


if __name__ == "__main__":
    main()
