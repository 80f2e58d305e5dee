"""The packages that an environment or a lock file pins."""

import json
import re
import tomllib
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_aqe import documents
from pytest_aqe.errors import BadInput

# Code from a folder is the user's own, and not the release of that name.
_FROM_A_FOLDER = frozenset(("editable", "virtual", "directory", "path"))


class Pin(NamedTuple):
    name: str
    version: str
    """Empty where none is pinned."""
    path: str = ""
    line: int = 0


def installed() -> list[Pin]:
    """conda-forge builds from a folder too, and says so."""
    found = {
        Pin(canonicalize_name(each.name), each.version)
        for each in distributions()
        if each.read_text("METADATA")
        if "dir_info" not in (each.read_text("direct_url.json") or "")
        or "conda" in (each.read_text("INSTALLER") or "")
    }
    return sorted(found)


def locked(root: Path, name: str, seen: set[str] | None = None) -> list[Pin]:
    """`seen` has the files that have been read on the way to one that is included."""
    text = documents.text(documents.content(root / name))
    try:
        if seen or name.lower().endswith((".txt", ".in")) or "requirements" in Path(name).name:
            return list(_requirements(root, name, text, seen or {name}))
        pairs = _pipfile(text) if text.lstrip().startswith("{") else _toml(text)
        rows = enumerate(text.splitlines(), 1)
        named = ((re.match(r'\s*(?:name = )?"([\w.-]+)"(?:: \{|\s*$)', row), n) for n, row in rows)
        lines = {found[1]: number for found, number in reversed(list(named)) if found}
        return [Pin(canonicalize_name(n), v, name, lines.get(n, 1)) for n, v in pairs]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadInput(f"{name} is not a lock file that can be read: {error}") from error


def _toml(text: str) -> Iterator[tuple[str, str]]:
    """That of uv, Poetry or PDM, or pylock.toml."""
    table = tomllib.loads(text)
    if not table.keys() & {"package", "packages"}:
        raise ValueError("it lists no packages")
    for each in table.get("package") or table.get("packages") or ():
        source = each.get("source", {})
        if _FROM_A_FOLDER.isdisjoint((*each, *source, source.get("type"))):
            yield each["name"], each.get("version", "")


def _pipfile(text: str) -> Iterator[tuple[str, str]]:
    groups = json.loads(text)
    del groups["_meta"]
    for name, each in (pair for group in groups.values() for pair in group.items()):
        if _FROM_A_FOLDER.isdisjoint(each):
            yield name, each.get("version", "").lstrip("=")


def _requirements(root: Path, name: str, text: str, seen: set[str]) -> Iterator[Pin]:
    for number, row in enumerate(text.splitlines(), 1):
        line = re.split(r"(?:^|\s)#|^--hash|\s--\w", row.strip())[0].rstrip("\\ ")
        if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)", line):
            other = (root / name).parent.joinpath(included[1].strip("\"'")).resolve()
            if (own := other.relative_to(root.resolve()).as_posix()) not in seen:
                seen.add(own)
                yield from locked(root, own, seen)
        elif re.match(r"(-e +)?[\w+]+://", line):
            yield Pin(line.rpartition("/")[2], "", name, number)
        elif line[:1].isalnum() and not re.match(r"[\w.-]+/", line):  # which is a folder
            wanted = Requirement(line)
            exact = [e.version for e in wanted.specifier if e.operator in ("==", "===")]
            version = exact[0] if exact and "*" not in exact[0] else ""
            yield Pin(canonicalize_name(wanted.name), version, name, number)
