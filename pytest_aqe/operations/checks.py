"""Offers the built-in checks to the gate. Each is imported only when it is run."""

from functools import partial
from pkgutil import resolve_name

from pytest_aqe.findings import Check, Checked, CheckRequest
from pytest_aqe.hooks import hookimpl

_FUNCTIONS = {
    "security": "security:check",
    "a11y": "pages:check_a11y",
    "visual": "pages:check_visual",
    "mutation": "mutate:check",
    "contracts": "contracts:check",
    "requirements": "requirements:check",
    "chaos": "chaos:check",
    "load": "load:check",
}
EXTRAS = _FUNCTIONS.keys() - {"mutation", "chaos"}
"""Those that need the extra of their name."""


def _run(function: str, request: CheckRequest) -> Checked:
    checked: Checked = resolve_name(f"pytest_aqe.operations.{function}")(request)
    return checked


@hookimpl
def aqe_checks() -> list[Check]:
    return [Check(name, partial(_run, function)) for name, function in _FUNCTIONS.items()]
