"""Hands the suite's coverage to coverage.py, which writes its own formats."""

import os
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from coverage import Coverage, CoverageData
from coverage.exceptions import CoverageException

from pytest_aqe import bits, git
from pytest_aqe.coverage.suite import FileCoverage, Files
from pytest_aqe.errors import AqeError

# The files are already chosen and mapped, and paths must count from the top of the repository.
_SETTLED = (
    "run:source", "run:source_dirs", "run:source_pkgs", "run:plugins", "run:include", "run:omit",
    "report:include", "report:omit",
)  # fmt: skip


@contextmanager
def _settings(root: Path) -> Iterator[Coverage]:
    try:
        with chdir(root), warnings.catch_warnings(action="ignore"):
            yield Coverage(data_file=None)
    except CoverageException as error:
        raise AqeError(f"coverage.py says: {error}") from error


def _add(data: CoverageData, files: dict[str, FileCoverage], with_branches: bool) -> None:
    """coverage.py's contexts tell the lines that ran in this run from the carried ones."""
    for context in ("measured", "carried"):
        data.set_context(context)
        lines = {}
        for path, file in files.items():
            measured = int(file.measured, 16)
            rest = (
                int(file.ran, 16) & ~int(file.continued, 16) | int(file.covered, 16)
            ) & ~measured
            lines[path] = bits.unpack(measured if context == "measured" else rest)
        if with_branches:
            data.add_arcs({path: _arcs(files[path], own) for path, own in lines.items()})
        else:
            data.add_lines(lines)
    data.touch_files(list(files))


def _arcs(file: FileCoverage, lines: list[int]) -> list[tuple[int, int]]:
    covered, own = int(file.covered, 16), set(lines)
    # An arc from a line to itself is how coverage.py notes that the line ran.
    return [(line, line) for line in lines] + [
        (start, end)
        for start, end, is_taken in file.branches
        if is_taken and start in own and (end < 0 or covered >> end & 1)
    ]


def _has_branches(files: Files) -> bool:
    return any(each.branches for each in files.values())


def write_data(files: Files, root: Path, output: Path) -> None:
    with _settings(root) as coverage:
        base = "" if coverage.get_option("run:relative_files") else root.resolve()
        data = CoverageData(str(output))
        data.erase()
        named = {os.path.normpath(os.path.join(base, n)): each for n, each in files.items()}
        _add(data, named, bool(coverage.get_option("run:branch")) or _has_branches(files))
        data.close()


@contextmanager
def _loaded(files: Files, root: Path, base: Path) -> Iterator[Coverage]:
    with _settings(root) as coverage, chdir(base):
        for option in _SETTLED:
            coverage.set_option(option, [])
        coverage.set_option("paths", {})
        coverage.set_option("run:relative_files", False)
        named = {str((root / name).resolve()): each for name, each in files.items()}
        data = coverage.get_data()
        _add(data, named, bool(coverage.get_option("run:branch")) or _has_branches(files))
        try:
            yield coverage
        finally:
            data.close(force=True)


def write_cobertura(files: Files, root: Path, output: Path) -> None:
    with _loaded(files, root, git.top_folder(root) or root) as coverage:
        coverage.xml_report(outfile=str(output))


def write_json(files: Files, root: Path, output: Path) -> None:
    with _loaded(files, root, root) as coverage:
        coverage.json_report(outfile=str(output), show_contexts=True)


def write_html(files: Files, root: Path, output: Path) -> None:
    with _loaded(files, root, root) as coverage:
        coverage.html_report(directory=str(output), show_contexts=True)
