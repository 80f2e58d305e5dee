"""Adds up what ran now and what fresh evidence says, file by file."""

from collections.abc import Collection, Container, Iterable
from typing import NamedTuple

from pytest_aqe import bits, fingerprints
from pytest_aqe.coverage.catalogue import Catalogue
from pytest_aqe.coverage.shapes import Shape
from pytest_aqe.evidence import Arc, Kind, Snapshot
from pytest_aqe.store.ledger import Ledger
from pytest_aqe.store.versions import Version, pack_ids
from pytest_aqe.testfiles import is_test_file

_TOTALS = (
    "lines", "covered_lines", "measured_lines", "carried_lines", "unknown_lines", "branches",
    "covered_branches",
)  # fmt: skip


class FileCoverage(NamedTuple):
    """Sets of lines are bits in hexadecimal, and hold only the first lines of statements."""

    digest: str
    statements: str
    covered: str
    measured: str = "0"
    """The covered lines that ran in this run. The others are carried."""
    unknown: str = "0"
    """Lines that a fresh test may have run, where its evidence cannot tell."""
    branches: list[tuple[int, int, bool]] = []
    """From which line to which, and whether it was taken."""
    continued: str = "0"
    """The lines that go on with the statement above them."""
    ran: str = "0"
    """Every line that ran, whether or not it counts."""
    sources: list[str] = []
    """The names under which it ran: its own, and those of installed copies."""
    is_omitted: bool = False
    """The settings leave it out, so only `ran` is known."""
    basis: str = ""
    """A hash of the evidence behind it."""

    @property
    def missing(self) -> int:
        return int(self.statements, 16) & ~int(self.covered, 16)

    def joined(self, other: "FileCoverage") -> "FileCoverage":
        """With what else ran of the same file."""
        if self.is_omitted != other.is_omitted:
            return other if self.is_omitted else self
        covered, measured, unknown, ran = (
            int(getattr(self, field), 16) | int(getattr(other, field), 16)
            for field in ("covered", "measured", "unknown", "ran")
        )
        taken = {(start, end) for start, end, is_taken in other.branches if is_taken}
        return self._replace(
            covered=f"{covered:x}",
            measured=f"{measured:x}",
            unknown=f"{unknown & ~covered:x}",
            ran=f"{ran:x}",
            branches=[(a, b, is_taken or (a, b) in taken) for a, b, is_taken in self.branches],
            sources=sorted({*self.sources, *other.sources}),
            basis="",
        )


Files = dict[str, FileCoverage]


def stored_files(ledger: Ledger) -> Files:
    stored = ledger.cache.get("coverage", str(ledger.environment)) or {}
    return {name: FileCoverage(*each) for name, each in stored.items()}


def store_files(ledger: Ledger, files: Files) -> None:
    ledger.cache.put("coverage", str(ledger.environment), files)


def counting(files: Files) -> Files:
    return {name: each for name, each in files.items() if not each.is_omitted}


def suite_coverage(
    ledger: Ledger,
    catalogue: Catalogue,
    snapshot: Snapshot,
    test_files: Collection[str],
    counted: set[int],
    measured: set[int],
) -> Files:
    """`counted` has the ids of all slices that count, and `measured` of those that ran now."""
    slice_ids, earlier = ledger.versions.slice_ids(), stored_files(ledger)
    found, result = set(catalogue.found), Files()
    for name, (digest, counts, is_named, home) in catalogue.files.items():
        if not is_named and (is_test_file(name, test_files) or is_test_file(home, test_files)):
            continue
        source = snapshot.sources.get(name)
        own = sorted(counted.intersection(slice_ids.get((name, source or ""), ())))
        if not own and not (counts and name in found):
            continue
        basis = fingerprints.of_bytes(
            f"{catalogue.settings}{name}{digest}".encode() + pack_ids(own)
        )
        now = measured.intersection(own)
        if home in earlier and earlier[home].basis == basis and not now:
            file = earlier[home]._replace(measured="0")
        else:
            version = ledger.versions.get(name, source or "")
            own = counted_slices(version, counted, catalogue.follows_children)
            file = _add_up(catalogue.shape(name) if counts else None, version, own, now & {*own})
            file = file._replace(digest=digest, sources=[name], basis=basis)
        result[home] = result[home].joined(file) if home in result else file
    return dict(sorted(result.items()))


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


def _add_up(shape: Shape | None, version: Version, own: list[int], now: set[int]) -> FileCoverage:
    lines, arcs, unsure = union(version, own)
    if shape is None:
        return FileCoverage("", "0", "0", ran=f"{lines:x}", is_omitted=True)
    covered, taken = shape.covered(lines), set(shape.taken(arcs))
    return FileCoverage(
        "",
        shape.statements,
        f"{covered:x}",
        f"{covered if len(now) == len(own) else shape.covered(union(version, now)[0]):x}",
        f"{shape.covered(unsure) & ~covered:x}",
        [(start, end, (start, end) in taken) for start, end, _ in shape.branches],
        f"{shape.continued:x}",
        f"{lines:x}",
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
