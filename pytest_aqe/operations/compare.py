"""What differs between two runs."""

from dataclasses import dataclass
from typing import Annotated, Any

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.evidence import FAILING
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import duration, printable
from pytest_aqe.store import runs

_SHOWN = 20
_FIGURES = {
    "tests": "tests", "ran": "ran", "fresh": "unaffected", "failed": "failed", "seconds": "seconds",
    "seconds_saved": "seconds saved", "lines": "lines", "covered_lines": "covered lines",
}  # fmt: skip


@dataclass(frozen=True)
class Timing:
    id: str
    before: float
    after: float


@dataclass(frozen=True)
class Comparison(Result):
    before: dict[str, Any]
    after: dict[str, Any]
    newly_failing: list[str]
    no_longer_failing: list[str]
    timings: list[Timing]
    """Tests that ran in both, and whose time has doubled or halved, by 0.1 s or more."""

    def text(self) -> str:
        both = self.before, self.after
        lines = [f"{'run':<14}" + "".join(f"{each['id']:>12}" for each in both)]
        for key, title in _FIGURES.items():
            cells = ("not known" if each[key] is None else f"{each[key]:,}" for each in both)
            lines.append(f"{title:<14}" + "".join(f"{cell:>12}" for cell in cells))
        times = [f"{t.id}: {duration(t.before)} to {duration(t.after)}" for t in self.timings]
        for title, entries in (
            ("Newly failing", self.newly_failing),
            ("No longer failing", self.no_longer_failing),
            ("Slower or faster", times),
        ):
            if entries:
                lines += ("", f"{title} ({len(entries):,})", *(f"- {e}" for e in entries[:_SHOWN]))
        return "\n".join(map(printable, lines))


def compare(
    project: Project,
    before: Annotated[
        int | None, "A run's number in `aqe history`. Default: the last but one."
    ] = None,
    after: Annotated[int | None, "Another. Default: the last."] = None,
) -> Comparison:
    """Compare two runs: their figures, their failures and their tests' times."""
    with project.store() as db:
        known = {each["id"]: each for each in runs.own_summaries(db)}
        if len(known) < 2:
            raise AqeError("it takes two runs to compare")
        numbers = (
            [*known][-2] if before is None else before,
            [*known][-1] if after is None else after,
        )
        results = []
        for number in numbers:
            if number not in known:
                raise BadInput(f"there is no run {number}: there are {min(known)} to {max(known)}")
            if (rows := runs.results(db, number)) is None:
                raise AqeError(f"only the summary of run {number} is still kept")
            results.append({nodeid: (outcome, seconds) for nodeid, outcome, seconds, *_ in rows})
    old, new = results
    failed, failing = (
        {n for n, (outcome, _) in each.items() if outcome in FAILING} for each in results
    )
    timings = [
        Timing(nodeid, *pair)
        for nodeid in old.keys() & new.keys()
        for pair in [(old[nodeid][1], new[nodeid][1])]
        if max(pair) >= max(2 * min(pair), min(pair) + 0.1)
    ]
    return Comparison(
        known[numbers[0]],
        known[numbers[1]],
        sorted(failing - failed),
        sorted(failed - failing),
        sorted(timings, key=lambda each: each.before - each.after),
    )
