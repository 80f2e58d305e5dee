"""The coverage of the whole suite, and of a change."""

from dataclasses import dataclass

from pytest_aqe import bits
from pytest_aqe.coverage.patch import PatchFile, patch_coverage, unmeasured
from pytest_aqe.coverage.suite import FileCoverage, Files, totals
from pytest_aqe.git.changes import changed_files, changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.operations.base import Base, Project, Result
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import count, line_ranges, percent, printable

_SHOWN = 20


@dataclass(frozen=True)
class Figures:
    lines: int
    covered_lines: int
    measured_lines: int
    """Covered by what ran in the last run."""
    carried_lines: int
    """Covered by the evidence of tests that did not have to run."""
    unknown_lines: int
    """Perhaps covered by such a test. They count as not covered."""
    branches: int
    covered_branches: int


@dataclass(frozen=True)
class FileFigures(Figures):
    path: str
    missing: list[tuple[int, int]]


@dataclass(frozen=True)
class PatchFigures:
    base: str
    """The merge base."""
    lines: int
    covered_lines: int
    percent: float | None
    """None if the change has no statements."""
    files: list[PatchFile]
    not_measured: list[str]
    """Changed Python files that are neither tests nor part of the coverage."""

    def text(self) -> list[str]:
        if self.lines:
            share = percent(self.covered_lines, self.lines)
            said = f"{share} ({self.covered_lines:,} of {count(self.lines, 'changed statement')})"
        else:
            said = "no statement that counts has changed"
        return [
            f"Patch coverage since {self.base[:10]}: {said}.",
            *(
                f"  {f.path}: not covered: {line_ranges(f.missing)}"
                for f in self.files
                if f.missing
            ),
            *(f"  {path}: not measured" for path in self.not_measured),
        ]


@dataclass(frozen=True)
class Coverage(Result):
    total: Figures
    files: list[FileFigures]
    patch: PatchFigures | None

    def text(self) -> str:
        total = self.total
        lines = [] if self.patch else self._table()
        lines.append(
            f"Lines: {percent(total.covered_lines, total.lines)}"
            f" ({total.covered_lines:,} of {total.lines:,}; {total.measured_lines:,} measured in"
            f" the last run, {total.carried_lines:,} carried, {total.unknown_lines:,} unknown)."
        )
        if total.branches:
            share = percent(total.covered_branches, total.branches)
            lines.append(f"Branches: {share} ({total.covered_branches:,} of {total.branches:,}).")
        return "\n".join(map(printable, lines + (self.patch.text() if self.patch else [])))

    def _table(self) -> list[str]:
        worst = sorted(
            (f for f in self.files if f.missing), key=lambda f: f.covered_lines - f.lines
        )
        rows = [
            f"{percent(each.covered_lines, each.lines):>7}{each.lines - each.covered_lines:>8,}"
            f"  {each.path}  {line_ranges(each.missing, 6)}"
            for each in worst[:_SHOWN]
        ]
        if len(worst) > _SHOWN:
            rows.append(f"and {count(len(worst) - _SHOWN, 'more file')} (--json lists all)")
        return ["covered  missed  file", *rows, ""] if rows else []


def coverage(project: Project, *, base: Base = None) -> Coverage:
    """Show the whole suite's coverage after the last run, however few tests that ran.

    With --base, also show the coverage of the statements changed since the merge base.
    """
    with last_run(project) as run:
        files = run.files
        patch = _patch(Repository.needed(project.root), base, run.all_files) if base else None
    rows = [_row(name, each) for name, each in files.items()]
    return Coverage(Figures(**totals(files.values())), rows, patch)


def _row(name: str, file: FileCoverage) -> FileFigures:
    missing = bits.ranges(bits.unpack(file.missing), int(file.statements, 16))
    return FileFigures(**totals([file]), path=name, missing=missing)


def _patch(repository: Repository, base: str, files: Files) -> PatchFigures:
    commit = repository.merge_base(base)
    changed = changed_files(repository, commit)
    found = patch_coverage(files, changed_lines(repository, commit, changed.keys() & files.keys()))
    lines, covered = sum(f.lines for f in found), sum(f.covered_lines for f in found)
    share = 100 * covered / lines if lines else None
    return PatchFigures(
        commit, lines, covered, share, found, unmeasured(repository.root, changed, files)
    )
