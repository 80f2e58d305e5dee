"""Scores each test by what has been measured."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated

from pytest_aqe.evidence import Kind, path_of
from pytest_aqe.operations.base import Project, Result, at_least
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.phrases import printable
from pytest_aqe.testfiles import is_test_name

_PARTS = ("faults", "coverage", "mutants", "stability", "simplicity", "speed")


@dataclass(frozen=True)
class Score:
    id: str
    score: float
    """The mean of the parts that are measured."""
    parts: dict[str, float | None]
    """Each from 0 to 1, or None where it is not measured."""


@dataclass(frozen=True)
class Scores(Result):
    tests: list[Score]
    total: int

    def text(self) -> str:
        def cell(value: float | None) -> str:
            return f"{'-' if value is None else f'{value:.2f}':>11}"

        rows = (
            f"{e.score:.2f} {''.join(map(cell, e.parts.values()))}  {printable(e.id)}"
            for e in self.tests
        )
        return "\n".join(
            (f"score{''.join(f'{each:>11}' for each in _PARTS)}  test (-: not measured)", *rows)
        )


def _ranks(values: Mapping[str, float]) -> dict[str, float]:
    """The share of the others that each one equals or exceeds."""
    ordered = sorted(values.values())
    return {name: bisect(ordered, each) / len(ordered) for name, each in values.items()}


def _lines_run(run: LastRun) -> dict[str, float]:
    ledger, snapshots = run.ledger, run.ledger.snapshot_ids()
    if not snapshots:
        return {}
    sizes = {
        number: each.lines.bit_count()
        for path, digest in ledger.snapshot(snapshots[0]).sources.items()
        if not is_test_name(path)
        for number, each in ledger.versions.get(path, digest).slices.items()
        if each.kind != Kind.BODY
    }
    tests = ledger.evidence_at(snapshots[0], False).items()
    return {nodeid: sum(sizes.get(number, 0) for number in inputs) for nodeid, (inputs, _) in tests}


def _kills(run: LastRun) -> dict[str, float]:
    """A mutant's trial ends at its first killer, so a test that never was one is not measured."""
    cache = run.ledger.cache
    fates = (each for name in cache.keys("mutants") for each in cache.get("mutants", name).values())
    return _ranks(Counter(killer for _, killer, _ in fates if killer))


def quality(
    project: Project,
    *,
    best: Annotated[bool, "List the best first, and not the worst."] = False,
    limit: Annotated[int, "How many to list."] = 20,
) -> Scores:
    """Score each test by faults and mutants caught, coverage, stability, simplicity and speed."""
    at_least(0, limit=limit)
    with last_run(project) as run:
        history, coverage = run.ledger.history(), _ranks(_lines_run(run))
        kills = _kills(run)
        outlines = {path: run.world.outline(path) for path in set(map(path_of, history))}
    decisions = {
        f"{path}::{each.name.replace('.', '::')}": each.decisions
        for path, outline in outlines.items()
        for each in (outline.functions if outline else ())
    }
    speed, scores = _ranks({nodeid: -past.seconds for nodeid, past in history.items()}), []
    has_faults = any(past.failures > past.flakes for past in history.values())
    for nodeid, past in history.items():
        caught, own = max(past.failures - past.flakes, 0), decisions.get(nodeid.partition("[")[0])
        parts = (
            caught / (caught + 1) if has_faults else None,
            coverage.get(nodeid),
            kills.get(nodeid),
            1 - past.flakes / past.runs if past.runs > 1 else None,
            None if own is None else 1 / (1 + own / 3),
            speed[nodeid],
        )
        rounded = {name: each and round(each, 3) for name, each in zip(_PARTS, parts, strict=True)}
        scores.append(
            Score(nodeid, round(fmean(each for each in parts if each is not None), 3), rounded)
        )
    scores.sort(key=lambda each: (each.score, each.id), reverse=best)
    return Scores(scores[:limit], len(scores))
