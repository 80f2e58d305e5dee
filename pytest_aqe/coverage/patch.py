"""The coverage of the statements that a change adds or edits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_aqe import bits
from pytest_aqe.coverage.suite import FileCoverage, Files, counting
from pytest_aqe.git.changes import Patch
from pytest_aqe.testfiles import is_test_file


@dataclass(frozen=True)
class PatchFile:
    path: str
    lines: int
    covered_lines: int
    missing: list[tuple[int, int]]
    """The first and last line of each run of changed statements that no test ran."""
    statements: list[int]
    """The first line of each changed statement."""


def changed_statements(file: FileCoverage, patch: Patch) -> int:
    continued = int(file.continued, 16)
    # A cut changes a statement only if that goes on below it.
    lines = patch.added | (patch.cuts << 1 & continued)
    for line in bits.unpack(lines & continued):
        lines |= 1 << (~continued & bits.span(0, line)).bit_length() - 1
    return lines & int(file.statements, 16)


def unmeasured(root: Path, changed: Iterable[str], files: Files) -> list[str]:
    """The changed Python files that are neither tests nor part of the coverage."""
    return [
        name
        for name in sorted({*changed} - counting(files).keys())
        if name.endswith(".py") and not name.startswith("../") and not is_test_file(name, [name])
        if (root / name).exists()
    ]


def patch_coverage(
    files: Mapping[str, FileCoverage], patches: Mapping[str, Patch]
) -> list[PatchFile]:
    found = []
    for name in sorted(patches.keys() & files.keys()):
        file = files[name]
        if changed := changed_statements(file, patches[name]):
            missing = changed & file.missing
            runs = bits.ranges(bits.unpack(missing), int(file.statements, 16))
            counts = changed.bit_count(), (changed ^ missing).bit_count()
            found.append(PatchFile(name, *counts, runs, bits.unpack(changed)))
    return found
