"""Replays the history of runs under other parameters, and finds better ones."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pytest_aqe.learning import logistic
from pytest_aqe.learning.model import SKIPPABLE, Parameters, Record, Signs, features

# How firmly a fit holds to the weights in use, and the powers of cost to try with each.
_PRIORS, _POWERS = (1.0, 30.0, 1000.0), (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
_MOST_ROWS, _SEARCHED = 500_000, 0.7


class Run(NamedTuple):
    tests: Any
    failed: Any
    seconds: Any
    signs: Any
    is_skippable: Any


class Step(NamedTuple):
    """One run, as a policy met it."""

    score: float | None
    """APFDc. None unless it has both passes and failures."""
    features: Any
    failed: Any
    """Of the tests that the policy ran. It never learns of the others."""


def apfdc(seconds: Any, failed: Any) -> float:
    """The mean share of the run's time that is left when each failure is found."""
    left = seconds[::-1].cumsum()[::-1] - seconds / 2
    return float(left @ failed / (seconds.sum() * failed.sum()))


class History:
    def __init__(self, runs: Sequence[Sequence[Sequence[Any]]], share: float) -> None:
        """Each run has rows as the store keeps them. The policy may spend `share` of its time."""
        numbers: dict[str, int] = {}
        self._share, self.runs = share, []
        for rows in runs:
            signs = [row[3] if isinstance(row[3], list) else Signs() for row in rows]
            self.runs.append(
                Run(
                    np.array([numbers.setdefault(row[0], len(numbers)) for row in rows]),
                    np.array([row[1] in ("failed", "error") for row in rows], float),
                    np.array([row[2] for row in rows], float) + 1e-6,
                    np.array(signs, float).T,
                    np.array([row[3] == SKIPPABLE for row in rows]),
                )
            )
        self._tests = len(numbers)
        self.scored = [
            n for n, run in enumerate(self.runs) if 0 < run.failed.sum() < len(run.failed)
        ]

    def later(self) -> list[int]:
        """The scored runs that are kept from a search, to judge it by."""
        return self.scored[int(len(self.scored) * _SEARCHED) :]

    def replay(self, parameters: Parameters, end: int | None = None) -> Iterator[Step]:
        known = np.zeros((len(Record._fields), self._tests))
        for run in self.runs[:end]:
            record = Record(*known[:, run.tests])
            found = features(record, run.signs)
            is_timed = record.runs > 0
            usual = np.median(record.seconds[is_timed]) if is_timed.any() else 1
            urgency = parameters.urgency(
                parameters.chance(found), np.where(is_timed, record.seconds, usual)
            )
            order = np.lexsort((-urgency, run.is_skippable))
            seconds, failed = run.seconds[order], run.failed[order]
            began = seconds.cumsum() - seconds
            allowed = self._share * run.seconds[~run.is_skippable].sum()
            ran = order[(began < allowed) & ~run.is_skippable[order]]
            known[:, run.tests[ran]] = np.array(record.after(run.failed, run.seconds))[:, ran]
            score = apfdc(seconds, failed) if 0 < failed.sum() < len(failed) else None
            yield Step(score, np.array(found)[:, ran], run.failed[ran])

    def score(self, parameters: Parameters, start: int = 0, end: int | None = None) -> float:
        scores = [step.score for step in self.replay(parameters, end)][start:]
        return float(np.mean([each for each in scores if each is not None]))

    def seen(self, parameters: Parameters, start: int, end: int | None) -> tuple[Any, Any]:
        steps = list(self.replay(parameters, end))[start:]
        found, failed = np.hstack([s.features for s in steps]), np.hstack([s.failed for s in steps])
        return found[:, -_MOST_ROWS:], failed[-_MOST_ROWS:]


def search(history: History, current: Parameters, end: int) -> Parameters:
    """The best on the runs before `end`. Only fitted weights are tried, so chances stay true."""
    found, failed = history.seen(current, 0, end)
    fits = [
        logistic.fit(found.T, failed, current.weights, prior).round(3).tolist() for prior in _PRIORS
    ]
    candidates = [Parameters(each, power) for each in (current.weights, *fits) for power in _POWERS]
    return max((current, *candidates), key=lambda each: history.score(each, end=end))
