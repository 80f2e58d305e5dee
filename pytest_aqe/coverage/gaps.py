"""Finds the code that no test runs, and ranks it by the chance that it hides a fault."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from math import log2, sqrt
from typing import NamedTuple

from pytest_aqe import bits
from pytest_aqe.coverage.suite import FileCoverage, Files
from pytest_aqe.source.outline import Function, Outline

RECENT_DAYS = 30
_COMPLEX, _WIDELY_USED = 5, 3


class Signals(NamedTuple):
    """What is known of each file, apart from its coverage."""

    recent_lines: Mapping[str, int]
    fixes: Mapping[str, int]
    failures: Mapping[str, int]
    """Runs in which a test's traceback ended there."""
    chances: Mapping[str, float]
    """Of a defect, where the history has been read."""


class Region(NamedTuple):
    """Statements in a row, in one function, that no test runs."""

    path: str
    first: int
    last: int
    statements: int
    function: Function | None
    risk: float = 0.0
    reasons: list[str] = []


def regions(name: str, file: FileCoverage, outline: Outline | None) -> Iterator[Region]:
    owners: dict[int, Function] = {}
    missing, statements = file.missing, int(file.statements, 16)
    for function in outline.functions if outline else ():
        if own := missing & bits.span(function.first, function.last):
            owners |= dict.fromkeys(bits.unpack(own), function)
    for owner, lines in groupby(bits.unpack(missing), owners.get):
        for first, last in bits.ranges(lines, statements):
            yield Region(name, first, last, (missing & bits.span(first, last)).bit_count(), owner)


def ranked(
    files: Files, outlines: Mapping[str, Outline], signals: Signals, wanted: list[str]
) -> list[Region]:
    """`outlines` has those of all the project's files, to see where a name is used."""
    found = [each for name in wanted for each in regions(name, files[name], outlines.get(name))]
    names = {_short_name(each) for each in found}
    tokens = {*names, *("." + name for name in names)}
    users = Counter(
        name for each in outlines.values() for name in {t.lstrip(".") for t in tokens & each.tokens}
    )
    # A name that many functions have, such as `get`, is shared out among them.
    namesakes = Counter(f.name.rpartition(".")[2] for o in outlines.values() for f in o.functions)
    reach = {name: count // max(namesakes[name], 1) for name, count in users.items()}
    rated = (_rated(each, signals, reach.get(_short_name(each), 0)) for each in found)
    return sorted(rated, key=lambda each: (-each.risk, each.path, each.first))


def _short_name(region: Region) -> str:
    return region.function.name.rpartition(".")[2] if region.function else ""


def _rated(region: Region, signals: Signals, users: int) -> Region:
    """Each sign multiplies the risk, and counts for less the more there is of it."""
    path, decisions = region.path, region.function.decisions if region.function else 0
    fixes, failures = signals.fixes.get(path, 0), signals.failures.get(path, 0)
    is_recent = bool(signals.recent_lines.get(path, 0) & bits.span(region.first, region.last))
    risk = sqrt(region.statements) * (4 if is_recent else 1)
    for amount, weight in ((decisions, 0.4), (users, 0.4), (fixes + failures, 0.5)):
        risk *= 1 + weight * log2(1 + amount)
    risk *= 1 + (chance := signals.chances.get(path, 0))
    signs = (
        (chance >= 0.3, f"its file has a {chance:.0%} chance of a defect"),
        (is_recent, f"changed in the last {RECENT_DAYS} days"),
        (decisions >= _COMPLEX, f"its function makes {decisions} decisions"),
        (users >= _WIDELY_USED, f"its function is used in about {users} files"),
        (fixes, f"commits that fixed its file: {fixes}"),
        (failures, f"runs with a failure in its file: {failures}"),
    )
    return region._replace(risk=risk, reasons=[text for holds, text in signs if holds])


def approaches(region: Region, file: FileCoverage, outline: Outline | None) -> list[int]:
    """Sets of lines whose tests come close to the region, the closest first."""
    covered = int(file.covered, 16)
    functions = outline.functions if outline else []
    bodies = sorted(
        (abs(each.first - region.first), lines)
        for each in functions
        if (lines := _body(covered & bits.span(each.first, each.last), each))
    )
    found = [lines for _, lines in bodies[:3]]
    if function := region.function:
        before = _body(covered & bits.span(function.first, region.first), function)
        found[:0] = [1 << before.bit_length() - 1] if before else []
    return found


def _body(lines: int, function: Function) -> int:
    """Its header runs at import, which says nothing of who calls it."""
    return lines & ~bits.span(function.first, function.header)
