"""What selection has saved, and what it has missed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pytest_aqe.errors import BadInput
from pytest_aqe.operations.base import Project, Result, at_least
from pytest_aqe.phrases import count, duration, printable
from pytest_aqe.settings import matches
from pytest_aqe.store import database, runs


@dataclass(frozen=True)
class Doubt:
    id: str
    environment: str
    kind: str
    """Is "miss", or "unexplained" until the test has run again."""


@dataclass(frozen=True)
class History(Result):
    runs: int
    seconds_spent: float
    seconds_saved: float
    audits: int
    """Runs of everything, in which selection was scored."""
    audited_skips: int
    """Tests in those that selection would have skipped."""
    audited_failures: int
    misses: int
    miss_rate: float | None
    """The share of the audits' failures that selection would have missed, if there were any."""
    flaky: int
    doubts: list[Doubt]
    recent: list[dict[str, Any]]
    """The latest runs, as in the `run` object of report.json."""

    def text(self) -> str:
        lines = [
            f"{count(self.runs, 'run')} took {duration(self.seconds_spent)}"
            f" and saved about {duration(self.seconds_saved)} of tests."
        ]
        if not self.audits:
            lines.append("Miss rate: not measured. Run `pytest --aqe-all` after a change.")
        else:
            rate = (
                "not measured, as nothing failed"
                if self.miss_rate is None
                else f"{self.miss_rate:.1%}"
            )
            lines.append(
                f"Miss rate: {rate} ({self.misses:,} of {count(self.audited_failures, 'failure')}"
                f" in {count(self.audits, 'audit')},"
                f" which checked {count(self.audited_skips, 'skip')})."
            )
        lines += (f"  {each.kind}: {printable(each.id)}" for each in self.doubts)
        if any(each.kind == "miss" for each in self.doubts):
            lines.append("Missed tests always run, until `aqe history clear-misses`.")
        lines += (
            "",
            f"{'run':>5}  {'started':<21}{'mode':<8}"
            f"{'ran':>8}{'fresh':>8}{'failed':>8}{'took':>9}{'saved':>9}",
        )
        lines += (
            f"{run['id']:>5}  {run['started']:<21}{run['mode']:<8}"
            f"{run['ran']:>8,}{run['fresh']:>8,}{run['failed']:>8,}"
            f"{duration(run['seconds']):>9}{duration(run['seconds_saved']):>9}"
            for run in self.recent
        )
        return "\n".join(lines)


def history(
    project: Project, *, last: Annotated[int, "How many of the latest runs to list."] = 10
) -> History:
    """Show the time that selection has saved, beside the share of failures that it missed."""
    at_least(0, last=last)
    with project.store() as db:
        found, doubts = runs.own_summaries(db), runs.doubted(db)
    audits = [run for run in found if "would_skip" in run]
    misses = sum(run["misses"] for run in found)
    flaky = sum(run["flaky"] for run in found)
    # Outside audits, a fresh test fails only where rotation or a higher effort runs it.
    rechecked = sum(run["unexplained"] for run in found if "would_skip" not in run)
    # A flaky test's failure counted as unexplained only if the test was fresh.
    chance = min(flaky, sum(run["unexplained"] for run in found))
    failures = max(
        rechecked + sum(run["failed"] - run["failed_again"] for run in audits) - chance, misses
    )
    return History(
        len(found),
        round(sum(run["seconds"] for run in found), 3),
        round(sum(run["seconds_saved"] for run in found), 3),
        len(audits),
        sum(run["would_skip"] for run in audits),
        failures,
        misses,
        misses / failures if failures else None,
        flaky,
        [Doubt(nodeid, environment, kind) for environment, nodeid, kind in doubts],
        found[len(found) - last :] if last < len(found) else found,
    )


@dataclass(frozen=True)
class Cleared(Result):
    tests: list[str]

    def text(self) -> str:
        return "\n".join(
            (f"Cleared {count(len(self.tests), 'miss', 'misses')}.", *map(printable, self.tests))
        )


def clear_misses(
    project: Project,
    nodeids: Annotated[Sequence[str], "The tests to clear. Default: all."] = (),
) -> Cleared:
    """Let tests that selection once missed be skipped again, once you have dealt with the cause."""
    with project.store() as db, database.transaction(db):
        missed = sorted({nodeid for _, nodeid, kind in runs.doubted(db) if kind == "miss"})
        for each in nodeids:
            if not any(matches(nodeid, [each]) for nodeid in missed):
                raise BadInput(f"selection has not missed {each}")
        cleared = [each for each in missed if not nodeids or matches(each, nodeids)]
        runs.clear_misses(db, cleared)
    return Cleared(cleared)
