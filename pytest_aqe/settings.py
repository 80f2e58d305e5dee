"""The `[tool.aqe]` table of pyproject.toml."""

import os
import platform
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_aqe import documents
from pytest_aqe.errors import BadInput, hint

TIERS = ("owed", "neighbours", "everything", "repeats")


class Settings(NamedTuple):
    always_run: tuple[str, ...] = ()
    """Patterns of tests that are always owed."""
    inputs: Mapping[str, tuple[str, ...]] = {}
    """For each pattern of tests, the files that they read unseen."""
    ignore_inputs: tuple[str, ...] = ()
    """Patterns of files, environment variables, programs and hosts that no verdict depends on."""
    environment: str = ""
    """A name that keeps this environment's evidence apart from others in the same store."""
    reorder: bool = True
    """With false, owed tests keep pytest's order."""
    miss_limit: int = 3
    """How many missed tests switch skipping off."""
    retention_days: int = 30
    """How long runs stay in the history."""
    rotation_days: float = 7
    """The usual period within which a pass expires."""
    retry_budget: int = 20
    """The most retries in one run."""
    repeat_new: int = 0
    """How many times more new and edited tests run."""
    effort: str = TIERS[0]
    """How much more than the owed tests to run."""
    gate: Mapping[str, Any] = {}
    """The gate's thresholds. It checks them itself, since plugins add rules."""
    checks: Mapping[str, Mapping[str, Any]] = {}
    """Each check reads its own table."""
    suppress: Sequence[Mapping[str, Any]] = ()
    """The findings to set aside."""
    allow_hosts: Sequence[str] = ()
    """The hosts beside loopback that an agent may name."""
    daemon: Mapping[str, Any] = {}
    """For each worker, its minutes or false."""
    generate: Mapping[str, Any] = {}
    """The models that write tests, and their limits."""

    def environment_name(self, variables: Mapping[str, str]) -> str:
        """Evidence and history are kept apart for each of these."""
        parts = [
            f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}",
            f"{sys.platform}-{platform.machine()}",
            variables.get("TOX_ENV_NAME", ""),
            os.path.basename(sys.prefix) if f"{os.sep}.nox{os.sep}" in sys.prefix else "",
            self.environment,
        ]
        return " ".join(filter(None, parts))

    def declared_inputs(self, nodeid: str) -> list[str] | None:
        """None where the user declared nothing, which differs from declaring no inputs."""
        found = [paths for tests, paths in self.inputs.items() if matches(nodeid, [tests])]
        return [path for paths in found for path in paths] if found else None


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def is_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


Expected = Mapping[str, tuple[str, Callable[[Any], bool]]]
TEXT = ("a string", lambda value: isinstance(value, str))
TEXTS = ("a list of strings", is_strings)
SWITCH = ("true or false", lambda value: isinstance(value, bool))
DATE = ("a date such as 2030-01-31, with no quotes", lambda value: type(value) is date)
TABLES = ("a list of tables", lambda value: isinstance(value, list) and _are_tables(value))
COUNT = ("a whole number above 0", _is_count)


def between(lowest: float, highest: float) -> tuple[str, Callable[[Any], bool]]:
    said = f"a number from {lowest:,} to {highest:,}"
    return said, lambda value: type(value) in (int, float) and lowest <= value <= highest


def today() -> date:
    """The same on every machine, for all that expires."""
    return datetime.now(UTC).date()


def _are_tables(values: Iterable[object]) -> bool:
    return all(isinstance(each, dict) for each in values)


EXPECTED: Expected = {
    "always_run": ("a list of test patterns", is_strings),
    "inputs": (
        "a table from test patterns to lists of path patterns",
        lambda value: isinstance(value, dict) and all(map(is_strings, value.values())),
    ),
    "ignore_inputs": ("a list of patterns", is_strings),
    "environment": TEXT,
    "reorder": SWITCH,
    "miss_limit": COUNT,
    "retention_days": COUNT,
    "rotation_days": (
        "a number of days, or 0 for never",
        lambda value: type(value) in (int, float) and 0 <= value < 1e6,
    ),
    "retry_budget": COUNT,
    "repeat_new": ("a whole number", lambda value: type(value) is int and value >= 0),
    "effort": (f"auto or one of {', '.join(TIERS)}", lambda value: value in ("auto", *TIERS)),
    "allow_hosts": TEXTS,
    **dict.fromkeys(("gate", "daemon", "generate"), ("a table", lambda v: isinstance(v, dict))),
    "checks": (
        "a table of tables (to switch a check on, name it in [tool.aqe.gate])",
        lambda value: isinstance(value, dict) and _are_tables(value.values()),
    ),
    "suppress": TABLES,
}


def read_tool_tables(root: Path) -> dict[str, Any]:
    path = root / "pyproject.toml"
    return tool_tables(documents.content(path), str(path)) if path.exists() else {}


def tool_tables(content: bytes, name: str) -> dict[str, Any]:
    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool", {})
    except (ValueError, RecursionError) as error:
        raise BadInput(f"cannot read {name}: {error}") from error
    return tools if isinstance(tools, dict) else {}


def parse(tools: Mapping[str, Any]) -> Settings:
    table = tools.get("aqe", {})
    if not isinstance(table, dict):
        raise BadInput("[tool.aqe] in pyproject.toml must be a table")
    check(table, EXPECTED, "[tool.aqe]")
    return Settings(**table)


def read(root: Path) -> Settings:
    return parse(read_tool_tables(root))


def check(table: Mapping[str, Any], known: Expected, where: str) -> None:
    for key, value in table.items():
        if key not in known:
            raise BadInput(f"unknown setting {key!r} in {where}{hint(key.lower(), known, 0)}")
        expected, is_valid = known[key]
        if not is_valid(value):
            raise BadInput(f"{key} in {where} must be {expected}, not {value!r}")


def matches(text: str, patterns: Iterable[str]) -> bool:
    """`*` stands for any text. A folder, file, class or test also matches all that it holds."""
    return any(_compiled(pattern).match(text) for pattern in patterns)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # Not fnmatch, which would take the brackets of a test id for a set of characters.
    body = ".*".join(map(re.escape, pattern.removeprefix("./").rstrip("/").split("*")))
    return re.compile(body + r"(?:$|/|::|\[)", re.DOTALL)
