"""Offers the built-in checks to the gate. Each is imported only when it is run."""

from functools import partial
from importlib import import_module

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
    module, _, name = function.partition(":")
    checked: Checked = getattr(import_module(f"pytest_aqe.operations.{module}"), name)(request)
    return checked


@hookimpl
def aqe_checks() -> list[Check]:
    return [Check(name, partial(_run, function)) for name, function in _FUNCTIONS.items()]
