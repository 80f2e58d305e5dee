"""The commit that a change is meant for, whose settings judge the change."""

import ast
import posixpath
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_aqe import settings
from pytest_aqe.coverage import config
from pytest_aqe.errors import BadInput
from pytest_aqe.git.changes import changed_files
from pytest_aqe.git.repository import Repository
from pytest_aqe.quarantine import FILENAME, Quarantine
from pytest_aqe.settings import Settings, matches
from pytest_aqe.source.parse import tree_of

_PROJECT = "pyproject.toml"


def _places(repository: Repository | None) -> list[str]:
    """Going up, so that a change cannot leave the settings behind by moving the rootdir down."""
    depth = len(Path(repository.prefix).parts) if repository else 0
    return ["../" * up + _PROJECT for up in range(depth + 1)]


def own_gate_table(root: Path, repository: Repository | None) -> Mapping[str, Any]:
    folders = (root / posixpath.dirname(each) for each in _places(repository))
    tables = (settings.read(each).gate for each in folders)
    return next(filter(None, tables), {})


class Base:
    def __init__(self, repository: Repository, ref: str, coverage_file: str | None) -> None:
        self.repository = repository
        self.merge_base = repository.merge_base(ref)
        self.changed = changed_files(repository, self.merge_base)
        self.coverage_names = [*filter(None, [coverage_file]), *config.FILES, _PROJECT]
        # From its tip, or branching off an old commit would bring back that commit's settings.
        names = {*_places(repository), *self.coverage_names, FILENAME}
        self.files = repository.contents(repository.commit(ref), names)

    def tools(self, name: str = _PROJECT) -> dict[str, Any]:
        return settings.tool_tables(self.files.get(name, b""), f"the base's {name}")

    def _settings(self, name: str = _PROJECT) -> Settings:
        try:
            return settings.parse(self.tools(name))
        except BadInput as error:
            raise BadInput(f"on the base: {error}") from error

    @cached_property
    def gate_table(self) -> Mapping[str, Any]:
        return next(filter(None, (self._settings(n).gate for n in _places(self.repository))), {})

    @cached_property
    def check_tables(self) -> Mapping[str, Mapping[str, Any]]:
        return self._settings().checks

    def quarantine(self) -> Quarantine:
        return Quarantine(self.files.get(FILENAME, b""), f"the base's {FILENAME}")

    def loosened(self, fresh: list[str] | None = None) -> Iterator[str]:
        """What the change declares, under which tests may be skipped that the base would run."""
        theirs = self._settings()
        ours = settings.read(self.repository.root)
        if set(ours.ignore_inputs) - set(theirs.ignore_inputs):
            yield "ignore_inputs"
        if ours.inputs != theirs.inputs:
            yield "inputs"
        if dropped := set(theirs.always_run) - set(ours.always_run):
            if fresh is None or any(matches(each, dropped) for each in fresh):
                yield "always_run"
        edited = {new: old for new, old in self.changed.items() if new.endswith(".py")}
        before = self.repository.contents(self.merge_base, [*filter(None, edited.values())])
        for name, old in edited.items():
            path = self.repository.root / name
            if path.is_file() and _markers(path.read_bytes()) != _markers(
                before.get(old or "", b"")
            ):
                yield f"the aqe markers in {name}"


def _markers(source: bytes) -> list[str]:
    if b".aqe" not in source:
        return []
    try:
        nodes = ast.walk(tree_of(source))
    except (SyntaxError, ValueError, RecursionError):
        return []
    calls = (each for each in nodes if isinstance(each, ast.Call))
    return sorted(ast.dump(each) for each in calls if getattr(each.func, "attr", "") == "aqe")
