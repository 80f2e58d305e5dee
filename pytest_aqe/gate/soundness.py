"""Finds the reasons why a run's results may not be the whole suite's, on the present code."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_aqe.evidence import UNFINISHED, UNKNOWN
from pytest_aqe.git.repository import Repository
from pytest_aqe.impact.world import World
from pytest_aqe.phrases import count, some
from pytest_aqe.places import is_environment

_EXITS = {
    1: "although no test failed",
    2: "as it was interrupted",
    3: "after an internal error",
    4: "as its command was wrong",
    5: "as it found no tests",
}


def problems(
    report: Mapping[str, Any], world: World, repository: Repository | None
) -> Iterator[str]:
    run, tests = report["run"], report["tests"]
    if stale := changed_since(report["tree"], world, repository, "shards" in run):
        yield f"the results are stale, as these changed after the run began: {some(stale)}"
    has_failure = any("failure" in each and not each.get("quarantined") for each in tests)
    if run["exit_code"] and not (has_failure or report["collection_errors"]):
        why = _EXITS.get(run["exit_code"], "")
        yield f"pytest exited with code {run['exit_code']} {why}".strip()
    elif shard := report["scope"].get("shard"):
        yield f"this is only shard {shard['number']} of {shard['count']}: run `aqe merge`"
    elif not (tests or report["collection_errors"]):
        yield "pytest found no tests"
    if run["dead_workers"]:
        yield f"{count(run['dead_workers'], 'xdist worker')} died"
    if why := report["scope"].get("incomplete"):
        yield f"not the whole suite has a result, as {why}"
    if outside := report["scope"].get("failing_outside"):
        yield f"the command left out tests that failed, and has no --aqe-whole: {some(outside)}"
    if left := unfinished(report):
        yield f"{count(len(left), 'owed test')} did not finish: {some(left)}"


def unfinished(report: Mapping[str, Any]) -> list[str]:
    due = (each for each in report["tests"] if each["status"] != "deferred")
    return [each["id"] for each in due if each.get("outcome", UNFINISHED) == UNFINISHED]


def changed_since(
    tree: Mapping[str, Any], world: World, repository: Repository | None, is_merged: bool
) -> list[str]:
    found = [
        name
        for name, digest in tree["files"].items()
        if digest == UNKNOWN or world.digest(name) != digest
    ]
    for asked, value in tree["looked_at"].items():
        kind, _, key = asked.partition(" ")
        # A job that merges shards need not have the folders and programs that the tests made.
        if value == UNKNOWN or (
            world.value(kind, key) != value and not (is_merged and kind != "glob")
        ):
            found.append(key)
    for folder, known in tree["folders"].items():
        for name in set(world.importable(folder)).difference(known):
            new = _python_in(world.root / folder / name)
            found += (Path(folder, each).as_posix() for each in new)
    # What git ignores is built, and a job that only judges the results need not build it.
    return sorted(set(found) - (repository.ignored(found) if repository else set()))


def _python_in(stem: Path) -> Iterator[Path]:
    """The new module, or one file of the new folder."""
    if stem.with_suffix(".py").is_file():
        yield Path(stem.name + ".py")
    elif stem.is_symlink():  # git knows the link, and nothing beyond it
        yield from (Path(stem.name) for _ in islice(stem.rglob("*.py"), 1))
    elif not is_environment(os.listdir(stem) if stem.is_dir() else ()):
        yield from (each.relative_to(stem.parent) for each in islice(stem.rglob("*.py"), 1))
