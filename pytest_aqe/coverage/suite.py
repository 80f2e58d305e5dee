"""Adds up what ran now and what fresh evidence says, file by file."""

from collections.abc import Collection, Container, Iterable
from typing import NamedTuple

from pytest_aqe import bits, fingerprints
from pytest_aqe.coverage.catalogue import Catalogue
from pytest_aqe.coverage.shapes import Shape
from pytest_aqe.evidence import Arc, Kind, Snapshot
from pytest_aqe.store.ledger import Ledger
from pytest_aqe.store.versions import Version, pack_ids

_TOTALS = (
    "lines", "covered_lines", "measured_lines", "carried_lines", "unknown_lines", "branches",
    "covered_branches",
)  # fmt: skip


class FileCoverage(NamedTuple):
    """Sets of lines are bits in hexadecimal, and hold only the first lines of statements."""

    digest: str
    statements: str
    covered: str
    measured: str
    """The covered lines that ran in this run. The others are carried."""
    unknown: str
    """Lines that a fresh test may have run, where its evidence cannot tell."""
    branches: list[tuple[int, int, bool]]
    """From which line to which, and whether it was taken."""
    basis: str
    """A hash of the evidence behind it."""


def suite_coverage(
    ledger: Ledger,
    catalogue: Catalogue,
    snapshot: Snapshot,
    test_files: Collection[str],
    counted: set[int],
    measured: set[int],
    earlier: dict[str, FileCoverage],
) -> dict[str, FileCoverage]:
    """`counted` has the ids of all slices that count, and `measured` of those that ran now."""
    slice_ids = ledger.versions.slice_ids()
    found, result = set(catalogue.found), {}
    for name, (digest, counts, is_named) in sorted(catalogue.files.items()):
        if not counts or (not is_named and is_test_file(name, test_files)):
            continue
        source = snapshot.sources.get(name)
        own = sorted(counted.intersection(slice_ids.get((name, source or ""), ())))
        if not own and name not in found:
            continue
        basis = fingerprints.of_bytes(f"{catalogue.settings}{digest}".encode() + pack_ids(own))
        now = measured.intersection(own)
        if name in earlier and earlier[name].basis == basis and not now:
            result[name] = earlier[name]._replace(measured="0")
        else:
            version = ledger.versions.get(name, source or "")
            own = counted_slices(version, counted, catalogue.follows_children)
            result[name] = _add_up(catalogue.shape(name), version, own, now & {*own}, digest, basis)
    return result


def is_test_file(name: str, test_files: Collection[str]) -> bool:
    *folders, file = name.split("/")
    if file == "conftest.py" or "tests" in folders or folders[:1] == ["test"]:
        return True
    # With --doctest-modules, pytest collects the code under test as well.
    return name in test_files and "test" in file


def counted_slices(version: Version, counted: Container[int], with_children: bool) -> list[int]:
    """coverage.py measures child processes only if its settings say so."""
    slices = version.slices.items()
    return [n for n, each in slices if n in counted and (with_children or each.kind != Kind.CHILD)]


def union(version: Version, numbers: Iterable[int]) -> tuple[int, list[Arc], int]:
    """The lines, arcs and unsure lines of the slices."""
    lines = arcs = unsure = 0
    for number in numbers:
        each = version.slices[number]
        lines, arcs, unsure = lines | each.lines, arcs | each.arcs, unsure | each.unsure
    # An arc to a line that never ran was cut short by an error.
    found = (version.arcs[place] for place in bits.unpack(arcs))
    return lines, [arc for arc in found if arc[1] < 0 or lines >> arc[1] & 1], unsure


def _add_up(
    shape: Shape, version: Version, own: list[int], now: set[int], digest: str, basis: str
) -> FileCoverage:
    lines, arcs, unsure = union(version, own)
    covered, taken = shape.covered(lines), set(shape.taken(arcs))
    return FileCoverage(
        digest,
        shape.statements,
        f"{covered:x}",
        f"{covered if len(now) == len(own) else shape.covered(union(version, now)[0]):x}",
        f"{shape.covered(unsure) & ~covered:x}",
        [(start, end, (start, end) in taken) for start, end, _ in shape.branches],
        basis,
    )


def totals(files: Iterable[FileCoverage]) -> dict[str, int]:
    found = dict.fromkeys(_TOTALS, 0)
    for each in files:
        found["lines"] += int(each.statements, 16).bit_count()
        found["covered_lines"] += int(each.covered, 16).bit_count()
        found["measured_lines"] += int(each.measured, 16).bit_count()
        found["unknown_lines"] += int(each.unknown, 16).bit_count()
        found["branches"] += len(each.branches)
        found["covered_branches"] += sum(taken for *_, taken in each.branches)
    found["carried_lines"] = found["covered_lines"] - found["measured_lines"]
    return found
