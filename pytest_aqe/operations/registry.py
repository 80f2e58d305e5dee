"""The list of operations. Each interface builds its commands from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable


class Operation(NamedTuple):
    command: str
    """Its words on the command line."""
    function: str
    """Where it is, so that it is imported only when it is used."""
    summary: str

    def load(self) -> "Callable[..., Any]":
        module, _, name = self.function.partition(":")
        return getattr(import_module(f"pytest_aqe.operations.{module}"), name)  # type: ignore[no-any-return]


OPERATIONS = (
    Operation("plan", "selection:plan", "Show which tests are owed, in order, and why."),
    Operation("why", "selection:why", "Explain why a test is owed, or why it is not."),
    Operation("history", "history:history", "Show the time saved beside the failures missed."),
    Operation(
        "history clear-misses",
        "history:clear_misses",
        "Let tests that selection once missed be skipped again.",
    ),
    Operation("coverage", "coverage:coverage", "Show the suite's coverage, and a change's."),
    Operation("coverage gaps", "gaps:gaps", "Rank untested code, or find the tests of a line."),
    Operation("report", "report:report", "Write the last run's results in another format."),
)
