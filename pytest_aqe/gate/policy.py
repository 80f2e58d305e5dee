"""The `[tool.aqe.gate]` table."""

from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any, NamedTuple

from pytest_aqe import settings
from pytest_aqe.gate.rules import DEFERRED
from pytest_aqe.verdict import GateRule


class Policy(NamedTuple):
    rules: list[GateRule]
    """Those that are on, as the settings have them."""
    checks: list[str]
    results: list[str]
    pytest: bool


def expected(by_name: Mapping[str, GateRule]) -> settings.Expected:
    return {
        **{name: _expected(rule) for name, rule in by_name.items()},
        "warn_only": (
            f"a list out of {', '.join(by_name)}",
            lambda value: settings.is_strings(value) and by_name.keys() >= set(value),
        ),
        "checks": ("a list of names", settings.is_strings),
        "results": ("a list of path patterns", settings.is_strings),
        "allow_deferred": settings.SWITCH,
        "pytest": settings.SWITCH,
    }


def parse(table: Mapping[str, Any], rules: Iterable[GateRule], where: str) -> Policy:
    by_name = {each.name: each for each in rules}
    settings.check(table, expected(by_name), where)
    chosen = [DEFERRED._replace(blocks=not table.get("allow_deferred"))]
    chosen += [
        rule._replace(
            threshold=table.get(name, rule.threshold),
            blocks=(rule.blocks or (name in table and rule.may_block))
            and name not in table.get("warn_only", ()),
        )
        for name, rule in by_name.items()
        if table.get(name) is not False
    ]
    return Policy(
        chosen, table.get("checks", []), table.get("results", []), table.get("pytest", True)
    )


def _expected(rule: GateRule) -> tuple[str, Any]:
    is_share = rule.is_minimum and rule.unit == "%"

    def is_valid(value: Any) -> bool:
        is_number = type(value) in (int, float) and isfinite(value)
        return value is False or (is_number and value >= 0 and not (is_share and value > 100))

    return f"a number from 0{' to 100' if is_share else ' up'}, or false", is_valid
