"""Ranks the flaky tests."""

from dataclasses import dataclass
from math import sqrt
from typing import Annotated, Literal

from pytest_aqe.operations.base import Project, Result, at_least
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import duration, printable
from pytest_aqe.quarantine import Quarantine

_Z = 1.96


@dataclass(frozen=True)
class FlakyTest:
    id: str
    flakes: int
    """Its failures that a pass on the same code followed."""
    runs: int
    rate: float
    low: float
    high: float
    """Wilson's 95% interval."""
    seconds_lost: float
    """On those failed runs of the test alone."""
    is_quarantined: bool


@dataclass(frozen=True)
class Flaky(Result):
    tests: list[FlakyTest]
    total: int

    def text(self) -> str:
        rows = (
            f"{each.rate:>5.0%}  {each.low:>4.0%} to {each.high:>4.0%}"
            f"{f'{each.flakes}/{each.runs}':>9}{duration(each.seconds_lost):>9}"
            f"  {printable(each.id)}{' (in quarantine)' * each.is_quarantined}"
            for each in self.tests
        )
        head = f"{'rate':>5}  {'95% interval':<12}{'failed':>9}{'lost':>9}  test"
        more = [f"and {self.total - len(self.tests):,} more"] * (self.total > len(self.tests))
        return (
            "\n".join((head, *rows, *more)) if self.total else "No test has been seen to be flaky."
        )


def interval(failures: int, runs: int) -> tuple[float, float]:
    middle, spread = (
        failures + _Z**2 / 2,
        _Z * sqrt(failures * (runs - failures) / runs + _Z**2 / 4),
    )
    return round((middle - spread) / (runs + _Z**2), 4), round(
        (middle + spread) / (runs + _Z**2), 4
    )


def flaky(
    project: Project,
    *,
    by: Annotated[
        Literal["rate", "cost"], "The rate goes by the low end of its interval."
    ] = "rate",
    limit: Annotated[int, "How many to list."] = 30,
) -> Flaky:
    """Rank the tests that have failed and then passed on the same code."""
    at_least(0, limit=limit)
    with last_run(project) as run:
        history, quarantined = run.ledger.history(), Quarantine.read(project.root).ids
    tests = [
        FlakyTest(
            *(
                nodeid,
                past.flakes,
                runs,
                round(past.flakes / runs, 4),
                *interval(past.flakes, runs),
            ),
            *(round(past.flakes * past.seconds, 3), nodeid in quarantined),
        )
        for nodeid, past in history.items()
        # Failures with a cause say nothing about chance.
        if past.flakes and (runs := max(past.runs - past.failures, 0) + past.flakes)
    ]
    tests.sort(key=lambda each: (-(each.low if by == "rate" else each.seconds_lost), each.id))
    return Flaky(tests[:limit], len(tests))
