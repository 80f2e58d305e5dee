"""Measure --aqe-confidence and the calibration of the chances, on seeded edits to real suites.

Takes the options of suites.py. The edits of one seed make the history, and those of the next are
the trial. Run it with an interpreter that has pytest-aqe and numpy.
"""

import itertools
import json
import random
import sqlite3
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import edits
import numpy as np
import runs
import suites

from pytest_aqe.learning import logistic
from pytest_aqe.learning.model import Parameters, Record, features
from pytest_aqe.store import runs as stored

BINS = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 1)
TESTS_OF_A_RUN = 100  # or the few edits that owe every test would be all that counts


class Trial:
    def __init__(self, name: str, suite: dict[str, Any], options: Any, saved: Path) -> None:
        self.root, self.python = suites.prepare(name, suite, options)
        self.source, self.options, self.saved = self.root / suite["source"], options, saved
        suites.copy_state("aqe", None, self.root)
        self.patience = 10 + 3 * runs.pytest(self.python, self.root, ["--aqe"]).seconds
        suites.copy_state("aqe", self.root, saved)

    def edits(self, seed: int) -> Iterator[edits.Edit]:
        for kind in edits.HARMLESS + edits.BREAKING:
            yield from itertools.islice(edits.draw(self.source, kind, seed), self.options.edits)

    def run(self, flag: str) -> runs.Run:
        suites.copy_state("aqe", self.saved, self.root)
        return runs.pytest(self.python, self.root, [flag], timeout=self.patience)

    def last(self) -> tuple[dict[str, Any], list[Any]]:
        """The run's summary, and a sample of its tests' features and outcomes."""
        with closing(sqlite3.connect(self.root / ".aqe/state.db")) as db:
            summary = stored.summaries(db)[-1]
            rows = [row for row in stored.results(db, summary["id"]) or () if row[3]]
        rows = random.Random(0).sample(rows, min(len(rows), TESTS_OF_A_RUN))
        failing = ("failed", "error")
        return summary, [(*features(Record(runs=1), row[3]), row[1] in failing) for row in rows]

    def learn(self) -> list[Any]:
        summaries, rows = [], []
        for edit in self.edits(self.options.seed):
            with suites.edited(edit), suppress(subprocess.TimeoutExpired):
                if self.run("--aqe").code < 2:
                    summary, own = self.last()
                    summaries.append((json.dumps(summary),))
                    rows += own
        with closing(sqlite3.connect(self.saved / ".aqe/state.db")) as db, db:
            db.executemany("INSERT INTO runs VALUES (NULL, 1, 2e9, ?, '[]', NULL)", summaries)
        return rows

    def measure(self, found: Counter[str]) -> list[Any]:
        rows = []
        for edit in self.edits(self.options.seed + 1):
            with suites.edited(edit), suppress(subprocess.TimeoutExpired):
                self.run("--aqe-budget=0.001")  # so that neither pays for compiling the edit
                whole = self.run("--aqe")
                found["breaking edits"] += whole.code != 0
                found["edits"] += 1
                if whole.code > 1:
                    continue
                rows += self.last()[1]
                early = self.run(f"--aqe-confidence={self.options.confidence}")
                if self.last()[0]["deferred"] and early.code == 0:
                    found["early exits"] += 1
                    found["early exits that would have failed"] += whole.code != 0
                    found["their seconds"] += early.seconds
                    found["their seconds with selection alone"] += whole.seconds
                    found["their tests"] += len(early.ran)
                    found["their tests with selection alone"] += len(whole.ran)
        return rows


def main() -> None:
    parser = suites.command_line(__doc__)
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--fit", action="store_true", help="only fit weights to the history")
    options, rows = parser.parse_args(), []
    for name, suite in suites.chosen(options):
        with tempfile.TemporaryDirectory() as saved:
            trial, found = Trial(name, suite, options, Path(saved)), Counter[str]()
            learned = trial.learn()
            rows += learned if options.fit else trial.measure(found)
        print(
            name, *(f"{text}: {value:.5g}" for text, value in found.items()), sep="\n  ", flush=True
        )
    table, model = np.array(rows, float).T, Parameters()
    if options.fit:
        model = Parameters(
            logistic.fit(table[:-1].T, table[-1], model.weights, 10).round(3).tolist()
        )
        print(model.to_json())
    chances, failed = model.chance(table[:-1]), table[-1]
    for low, high in itertools.pairwise(BINS):
        if (own := (low < chances) & (chances <= high)).any():
            print(f"{chances[own].mean():.1%} foreseen, {failed[own].mean():.1%} of {own.sum()}")
    print(
        f"Brier score {np.mean((chances - failed) ** 2):.4f}; of the mean alone {failed.var():.4f}"
    )


if __name__ == "__main__":
    main()
