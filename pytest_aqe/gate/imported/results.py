"""What other tools' files hold, and how their paths become ours."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import bits, git
from pytest_aqe.coverage.suite import FileCoverage, Files
from pytest_aqe.errors import BadInput
from pytest_aqe.findings import Finding

_LAST_LINE, _ALL_LINES, _LONGEST_PATH = 1_000_000, 100_000_000, 1000


class NoTests(BadInput):
    pass


class Case(NamedTuple):
    id: str
    outcome: str
    seconds: float
    message: str
    path: str
    line: int


@dataclass
class Imported:
    root: Path
    cases: list[Case] = field(default_factory=list)
    started: datetime | None = None
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    lines: dict[str, dict[int, bool]] = field(default_factory=lambda: defaultdict(dict))
    """For each file, whether each of its statements ran."""
    _names: dict[tuple[str, tuple[Path, ...]], str] = field(default_factory=dict)
    _ends: dict[str, int] = field(default_factory=dict)
    _length: int = 0

    def name(self, path: str, near: Path, *sources: Path) -> str:
        """Tools count from their own folder, or from a checkout on another machine."""
        key = path, (near, *sources)
        if len(path) > _LONGEST_PATH:
            raise BadInput(f"it has a path of over {_LONGEST_PATH:,} characters")
        if key not in self._names:
            top = git.top_folder(self.root) or self.root
            given = Path(path.replace("\\", "/"))
            above = (each for each in near.parents if each.is_relative_to(top))
            bases = (*sources, *above, self.root, top)
            whole = [base / given for base in bases]
            tails = (
                base.joinpath(*each.parts[cut:])
                for each in (*(source / given for source in sources), given)
                if each.is_absolute() or ":" in "".join(each.parts[:1])
                for cut in range(1, len(each.parts))
                for base in (top, self.root)
            )
            inside = (each for each in (*whole, *tails) if each.is_relative_to(top))
            found = next(filter(os.path.isfile, inside), self.root / given)
            self._names[key] = Path(os.path.relpath(found, self.root)).as_posix()
        return self._names[key]

    def add_line(self, name: str, line: int, hits: float) -> None:
        if not 0 <= line <= _LAST_LINE:
            raise ValueError(f"line {line} is not between 0 and {_LAST_LINE:,}")
        if line > self._ends.get(name, 0):  # each file's lines become the bits of one number
            self._length += line - self._ends.get(name, 0)
            self._ends[name] = line
            if self._length > _ALL_LINES:
                raise BadInput(f"its files are over {_ALL_LINES:,} lines long in all")
        self.lines[name][line] = hits > 0 or self.lines[name].get(line, False)

    def joined_with(self, own: Files) -> Files:
        """Where we have a file too, our statements count, and either's hits."""
        files = dict(own)
        for name, lines in self.lines.items():
            statements = files[name].statements if name in files else f"{bits.pack(lines):x}"
            covered = bits.pack(n for n, has_run in lines.items() if has_run) & int(statements, 16)
            file = FileCoverage("", statements, f"{covered:x}", f"{covered:x}")
            files[name] = files[name].joined(file) if name in files else file
        return files
