"""A test's chance of failing: a logistic model of the change and of the test's record.

It uses arithmetic alone, so `aqe tune` can give it arrays where a run gives it numbers.
"""

from collections.abc import Mapping, Sequence
from math import e
from operator import mul
from typing import Any, NamedTuple

# The weight of the latest run in a test's failure rate and duration.
_LATEST = 0.3
# What pytest and the recorder spend on a test, beside its own time.
OVERHEAD = 0.0005
# In the history of runs, in place of the signs of a test that selection would have skipped.
SKIPPABLE = 0


class Signs(NamedTuple):
    """What the change says about a test, each from 0 to 1. All are 0 where nothing is known."""

    known: float = 0
    ran_edit: float = 0
    statements: float = 0
    """The share of the changed statements that it runs."""
    specific: float = 0
    """The fewer tests are owed for the same reason, the higher."""
    reads_name: float = 0
    """It runs a statement that names something whose definition changed."""
    same_file: float = 0
    name: float = 0
    """How much its id resembles the changed file and function."""
    failed: float = 0
    new: float = 0
    unchanged: float = 0
    """It runs only to be checked again, or for another's sake."""


class Record(NamedTuple):
    runs: Any = 0
    failures: Any = 0
    flakes: Any = 0
    since_failure: Any = 0
    failure_rate: Any = 0.0
    seconds: Any = 0.0

    def after(self, failed: Any, seconds: Any, was_flaky: Any = 0) -> "Record":
        return Record(
            self.runs + 1,
            self.failures + failed,
            self.flakes + was_flaky,
            (self.since_failure + 1) * (1 - failed),
            blend(self.failure_rate, failed),
            blend(self.seconds + (self.runs == 0) * seconds, seconds),
        )

    def following(self, older: "Record") -> "Record":
        if not self.runs:
            return older
        return Record(
            self.runs + older.runs,
            self.failures + older.failures,
            self.flakes + older.flakes,
            self.since_failure + (0 if self.failures else older.since_failure),
            self.failure_rate + older.failure_rate * (1 - _LATEST) ** self.runs,
            self.seconds,
        )


def blend(so_far: Any, latest: Any) -> Any:
    return so_far + _LATEST * (latest - so_far)


FEATURES = ("bias", "failure_rate", "has_failed", "recency", "untried", "flaky", *Signs._fields)


def features(record: Record, signs: Sequence[Any]) -> tuple[Any, ...]:
    has_failed = (record.failures > 0) * 1.0
    return (
        record.runs * 0 + 1.0,
        record.failure_rate,
        has_failed,
        has_failed * (1 + record.since_failure) ** -0.5,
        (1 - signs[0]) / (1 + record.runs),
        record.flakes / (1 + record.runs),
        *signs,
    )


class Parameters(NamedTuple):
    """docs/scheduling.md says where the defaults come from."""

    weights: Sequence[float] = (
        *(-3.5, 4.3, 0.6, 0.1, 2.3, 2.0),
        *(-1.0, 2.2, 0.7, 0.5, 1.1, 0.5, 0.3, 4.0, 3.1, -2.0),
    )
    cost_power: float = 0.75
    """At 1, twice the time needs twice the chance. At 0, time does not count."""

    def chance(self, found: Sequence[Any]) -> Any:
        return 1 / (1 + e ** -sum(map(mul, self.weights, found)))

    def urgency(self, chance: Any, seconds: Any) -> Any:
        return chance / (seconds + OVERHEAD) ** self.cost_power

    def to_json(self) -> dict[str, float]:
        return dict(zip(FEATURES, self.weights, strict=True)) | {"cost_power": self.cost_power}

    @classmethod
    def from_json(cls, stored: Mapping[str, float]) -> "Parameters":
        values = cls().to_json() | dict(stored)
        return cls([values[name] for name in FEATURES], values["cost_power"])
