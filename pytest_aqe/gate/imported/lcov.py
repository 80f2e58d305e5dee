"""The lines of an LCOV trace file."""

from collections.abc import Iterable
from pathlib import Path

from pytest_aqe.errors import BadInput
from pytest_aqe.gate.imported.results import Imported


def read(rows: Iterable[str], file: Path, into: Imported) -> None:
    name, records = "", 0
    for row in rows:  # files that were joined can each bring a byte-order mark
        kind, _, rest = row.strip("\ufeff \t\n").partition(":")
        kind = kind.upper()
        if kind == "SF":
            name = into.name(rest.strip(), file)
        elif kind == "DA" and name:
            line, hits, *_ = rest.split(",")
            into.add_line(name, int(line), float(hits))
        elif kind == "END_OF_RECORD":
            name, records = "", records + 1
    if name:
        raise ValueError(f"the record of {name} has no end")
    if not records:
        raise BadInput("it is not JUnit XML, LCOV, Cobertura or SARIF")
