"""Score the order of tests on recorded CI histories, before and after tuning.

Each CSV file has the columns cycle, test, duration and failed. Needs pytest-aqe and numpy.
"""

import csv
import sys
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_aqe.learning import tuning
from pytest_aqe.learning.model import FEATURES, Parameters


class FailureRate(Parameters):
    """A baseline: the decayed failure rate over the duration."""

    def chance(self, found: Any) -> Any:
        return found[FEATURES.index("failure_rate")] + 0.001


class Recency(Parameters):
    """Another: the cycles since the last failure, times the duration."""

    def chance(self, found: Any) -> Any:
        return found[FEATURES.index("recency")] ** 2 + 0.001


def main() -> None:
    for file in map(Path, sys.argv[1:]):
        cycles = groupby(csv.DictReader(file.read_text().splitlines()), lambda row: row["cycle"])
        outcomes = {"0": "passed", "1": "failed"}
        runs = [
            [(row["test"], outcomes[row["failed"]], float(row["duration"]), None) for row in rows]
            for _, rows in cycles
        ]
        history = tuning.History(runs, share=1)
        later = history.later()[0]
        for name, each in {
            "failure rate over duration": FailureRate(cost_power=1),
            "recency over duration": Recency(cost_power=1),
            "defaults": Parameters(),
            "tuned": tuning.search(history, Parameters(), later),
        }.items():
            print(
                f"{file.stem} {name}: APFDc {history.score(each):.4f} on all cycles,"
                f" {history.score(each, start=later):.4f} on those that the search did not see"
            )


if __name__ == "__main__":
    main()
