"""Counts coverage by the base's settings, where a change has others."""

import re
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

from pytest_aqe import bits, settings
from pytest_aqe.coverage.suite import FileCoverage, Files
from pytest_aqe.errors import AqeError
from pytest_aqe.gate.base import Base
from pytest_aqe.git.changes import Patch
from pytest_aqe.places import Places
from pytest_aqe.testfiles import is_test_file

_LINES = ("report:exclude_lines", "report:exclude_also")
_FILES = (
    "run:source", "run:source_dirs", "run:source_pkgs", "run:include", "run:omit",
    "report:include", "report:omit", "report:include_namespace_packages",
)  # fmt: skip
_PRAGMA = re.compile(rb"#\s*pragma[:\s]?\s*no\s*cover", re.IGNORECASE)


def _may_differ(base: Base) -> bool:
    root = base.repository.root
    if base.tools().get("coverage") != settings.read_tool_tables(root).get("coverage"):
        return True
    return any(
        base.files.get(name) != ((root / name).read_bytes() if (root / name).is_file() else None)
        for name in base.coverage_names[:-1]
        if not Path(base.repository.from_top(name)).is_relative_to("..")
    )


def by_the_bases_settings(base: Base, files: Files, roots: list[str]) -> Files | None:
    """None if they choose the same files and lines. `files` must have the omitted ones too."""
    if not _may_differ(base):
        return None
    from coverage import Coverage
    from coverage.exceptions import CoverageException

    from pytest_aqe.coverage.analysis import Analysis

    root = base.repository.root
    try:
        with chdir(root), warnings.catch_warnings(action="ignore"):
            ours = Coverage(data_file=None)
            with tempfile.TemporaryDirectory(prefix="aqe-") as scratch, chdir(scratch):
                for name in base.files.keys() & base.coverage_names:
                    Path(Path(name).name).write_bytes(base.files[name])
                first = Path(base.coverage_names[0]).name
                theirs = Coverage(
                    data_file=None, config_file=first if Path(first).exists() else True
                )
            differing = {n for n in _LINES + _FILES if ours.get_option(n) != theirs.get_option(n)}
            if not differing:
                return None
            analysis, found = Analysis(Places(root), roots, theirs), Files()
            others = (name for name in analysis.discover() if not is_test_file(name, [name]))
            for name in filter(analysis.is_measured, sorted({*files, *others})):
                file = files.get(name, FileCoverage("", "0", "0", is_omitted=True))
                if not file.is_omitted and differing.isdisjoint(_LINES):
                    found[name] = file
                elif shape := analysis.shape(name):
                    covered, continued = shape.covered(int(file.ran, 16)), shape.continued
                    found[name] = FileCoverage(
                        file.digest, shape.statements, f"{covered:x}", continued=f"{continued:x}"
                    )
            return found
    except CoverageException as error:
        raise AqeError(f"coverage.py says of the base's settings: {error}") from error


def new_pragmas(root: Path, patches: dict[str, Patch]) -> list[str]:
    """The changed lines that take themselves out of coverage."""
    found = []
    for name, patch in patches.items():
        if (root / name).is_file() and _PRAGMA.search(source := (root / name).read_bytes()):
            lines = dict(enumerate(source.split(b"\n"), 1))
            changed = bits.unpack(patch.added)
            found += [f"{name}:{n}" for n in changed if _PRAGMA.search(lines.get(n, b""))]
    return found
