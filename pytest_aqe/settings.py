"""The `[tool.aqe]` table of pyproject.toml."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_aqe.errors import BadInput


class Settings(NamedTuple):
    always_run: tuple[str, ...] = ()
    inputs: Mapping[str, tuple[str, ...]] = {}
    ignore_inputs: tuple[str, ...] = ()
    environment: str = ""
    reorder: bool = True
    miss_limit: int = 3

    def declared_inputs(self, nodeid: str) -> list[str] | None:
        """None where the user declared nothing, which differs from declaring no inputs."""
        found = [paths for tests, paths in self.inputs.items() if matches(nodeid, [tests])]
        return [path for paths in found for path in paths] if found else None


def _strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


_EXPECTED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "always_run": ("a list of test patterns", _strings),
    "inputs": (
        "a table from test patterns to lists of path patterns",
        lambda value: isinstance(value, dict) and all(map(_strings, value.values())),
    ),
    "ignore_inputs": ("a list of patterns", _strings),
    "environment": ("a string", lambda value: isinstance(value, str)),
    "reorder": ("true or false", lambda value: isinstance(value, bool)),
    "miss_limit": ("a whole number above 0", lambda value: type(value) is int and value > 0),
}


def read_tool_tables(root: Path) -> dict[str, Any]:
    path = root / "pyproject.toml"
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: {error}") from error
    return tools if isinstance(tools, dict) else {}


def parse(tools: Mapping[str, Any]) -> Settings:
    table = tools.get("aqe", {})
    if not isinstance(table, dict):
        raise BadInput("[tool.aqe] in pyproject.toml must be a table")
    for key, value in table.items():
        if key not in _EXPECTED:
            from difflib import get_close_matches

            nearest = get_close_matches(key.lower(), _EXPECTED, n=1, cutoff=0)[0]
            raise BadInput(f"unknown setting {key!r} in [tool.aqe]: did you mean {nearest!r}?")
        expected, is_valid = _EXPECTED[key]
        if not is_valid(value):
            raise BadInput(f"{key} in [tool.aqe] must be {expected}, not {value!r}")
    return Settings(**table)


def matches(text: str, patterns: Iterable[str]) -> bool:
    """`*` stands for any text. A folder, file, class or test also matches all that it holds."""
    return any(_compiled(pattern).match(text) for pattern in patterns)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # Not fnmatch, which would take the brackets of a test id for a set of characters.
    body = ".*".join(map(re.escape, pattern.removeprefix("./").rstrip("/").split("*")))
    return re.compile(body + r"(?:$|/|::|\[)", re.DOTALL)
