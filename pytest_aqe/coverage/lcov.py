"""LCOV as every reader takes it. coverage.py's own has branch names that genhtml 1.16 skips."""

from collections.abc import Mapping
from itertools import groupby

from pytest_aqe import bits
from pytest_aqe.coverage.suite import FileCoverage


def to_lcov(files: Mapping[str, FileCoverage]) -> str:
    return "".join(_record(name, each) for name, each in files.items() if each.statements != "0")


def _record(name: str, file: FileCoverage) -> str:
    statements = bits.unpack(int(file.statements, 16))
    covered = set(bits.unpack(int(file.covered, 16)))
    rows = ["SF:" + " ".join(name.splitlines())]
    rows += [f"DA:{line},1" if line in covered else f"DA:{line},0" for line in statements]
    rows += f"LF:{len(statements)}", f"LH:{len(covered)}"
    for line, ways in groupby(file.branches, lambda each: each[0]):
        for number, (_, _, taken) in enumerate(ways):
            rows.append(f"BRDA:{line},0,{number},{1 if taken else 0 if line in covered else '-'}")
    if file.branches:
        rows += f"BRF:{len(file.branches)}", f"BRH:{sum(each[2] for each in file.branches)}"
    return "\n".join(rows) + "\nend_of_record\n"
