"""A scratch copy of the project, and workers that can reach nothing outside it."""

import os
from collections.abc import Collection, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

from pytest_aqe import masking
from pytest_aqe.diagnosis.laboratory import Copy
from pytest_aqe.listing import project_files
from pytest_aqe.mutation.bench import Suite, Worker, own_paths

_NEEDED = (
    "PATH",
    "LANG",
    "LC_",
    "TZ",
    "PYTHON",
    "PYTEST_",
    "DJANGO_SETTINGS_MODULE",
    "LD_LIBRARY_PATH",
)


class Sandbox:
    def __init__(
        self, root: Path, scratch: Path, roots: Sequence[str], read: Collection[str]
    ) -> None:
        """`roots`: the folders that hold packages. `read`: the variables that the tests read."""
        self.folder, self._numbers = scratch.resolve(), count()
        hidden = dict.fromkeys(
            each.relative_to(root).as_posix() for each in root.glob(".env*") if each.is_file()
        )
        hidden |= dict.fromkeys(
            n for n in project_files(root) if n.rpartition("/")[2].startswith(".env")
        )
        copy = Copy(root, root, self.folder / "copy" / root.name, hidden)
        copy.refresh()
        self.root, self._kept = copy.root, own_paths(copy.root)
        (home := self.folder / "home").mkdir()
        paths = (*(str(self.root / each) for each in roots), os.environ.get("PYTHONPATH"))
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if (name in read or name.startswith(_NEEDED)) and not masking.is_secret(name)
            if masking.without_passwords(value) == value
        } | {
            **dict.fromkeys(("HOME", "TMPDIR", "HYPOTHESIS_STORAGE_DIRECTORY"), str(home)),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }

    def worker(
        self, file: str, names: Sequence[str], module: str, seed: int = 0
    ) -> "closing[Worker]":
        """For the tests of one file, which it knows by their places in `names`."""
        suite = Suite(
            self.root,
            [file, f"--rootdir={self.root}"],
            self._environment | {"PYTHONHASHSEED": str(seed)},
            [f"{file}::{each}" for each in names],
            [0.0] * len(names),
            [str(self.root / module)],
            self._kept,
            str(self.folder),
            ["-q", file][:seed],
        )
        tests = [*range(len(names))]
        return closing(Worker(suite, self.folder / f"worker-{next(self._numbers)}", tests))

    def write(self, file: str, text: str) -> None:
        (path := self.root / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        for each in path.parent.glob(f"__pycache__/{path.stem}.*"):  # it goes by whole seconds
            each.unlink()
