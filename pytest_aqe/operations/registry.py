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
    Operation("history compare", "compare:compare", "Compare two runs."),
    Operation("history import", "importing:import_history", "Seed the history from JUnit files."),
    Operation("tune", "tune:tune", "Fit the order of tests to this project's history."),
    Operation("merge", "merge:merge", "Join the state and the results of shards."),
    Operation("coverage", "coverage:coverage", "Show the suite's coverage, and a change's."),
    Operation("coverage gaps", "gaps:gaps", "Rank untested code, or find the tests of a line."),
    Operation("report", "report:report", "Write the last run's results in another format."),
    Operation("gate", "gate:gate", "Decide whether a change may go on: deploy, warn or block."),
    Operation("comment", "comment:comment", "Post the verdict on a pull or merge request."),
    Operation("flaky", "flaky:flaky", "Rank the flaky tests."),
    Operation("quarantine", "quarantine:listing", "List the tests in quarantine."),
    Operation("quarantine add", "quarantine:add", "Let a test's known failure stop blocking."),
    Operation("quarantine release", "quarantine:release", "Take a test out of quarantine."),
    Operation("investigate", "investigate:investigate", "Find by experiment why a test fails."),
    Operation("brain search", "brain:search", "Find what has happened before, and what helped."),
    Operation("brain tests", "quality:quality", "Score each test by what has been measured."),
    Operation("brain export", "portable:export", "Write all that was learned into one file."),
    Operation("brain import", "portable:import_brain", "Add what another project has learned."),
    Operation("brain info", "portable:info", "Show an export's manifest."),
    Operation("brain verify", "portable:verify", "Check an export's hashes and signature."),
    Operation(
        "security audit", "security:audit", "Find security faults in code, packages and sites."
    ),
    Operation("security controls", "security:controls", "Show findings by SOC 2 and GDPR control."),
    Operation("security install", "security:install", "Install semgrep in a place of its own."),
    Operation("a11y", "pages:a11y", "Audit the accessibility of pages."),
    Operation("visual", "pages:visual", "Compare pages with their baseline pictures."),
    Operation("init", "init:init", "Propose settings and a CI workflow."),
    Operation("ci prepare", "ci:prepare", "Find the base, and decide which state to use."),
    Operation("ci extras", "ci:extras", "Name the extras that the gate's checks need."),
    Operation("ci plan", "ci:plan", "Freeze the plan for the shards."),
    Operation("ci test", "ci:run_tests", "Run pytest."),
    Operation("ci judge", "ci:judge", "Run the gate, and write all that the platform shows."),
)
# Words that only lead to other commands.
GROUPS = {
    "brain": "The ReasoningBank: what happened, and what helped.",
    "security": "Static analysis, vulnerable packages and a site's headers.",
    "ci": "The steps of the GitHub Action and the GitLab template.",
}
