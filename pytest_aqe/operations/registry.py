"""The list of operations. Each interface builds its commands from it."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable


class Operation(NamedTuple):
    command: str
    """Its words on the command line."""
    function: str
    """Where it is, so that it is imported only when it is used."""
    summary: str
    access: Literal["read", "run", ""] = "run"
    """The scope for an agent. Reading runs none of the user's code. With none, it is for people."""
    name: str = ""

    @property
    def tool(self) -> str:
        return "qe_" + (self.name or self.command.replace(" ", "_").replace("-", "_"))

    @property
    def location(self) -> str:
        return f"pytest_aqe.{'' if '.' in self.function else 'operations.'}{self.function}"

    def load(self) -> "Callable[..., Any]":
        return resolve_name(self.location)  # type: ignore[no-any-return]


OPERATIONS = (
    Operation(
        "test",
        "execute:execute",
        "Run the owed tests, and show failures by cause.",
        "run",
        "tests_execute",
    ),
    Operation(
        "plan",
        "selection:plan",
        "Show which tests are owed, in order, and why.",
        "run",
        "tests_plan",
    ),
    Operation(
        "why", "selection:why", "Explain why a test is owed, or why it is not.", "run", "tests_why"
    ),
    Operation(
        "investigate",
        "investigate:investigate",
        "Find by experiment why a test fails.",
        "run",
        "tests_investigate",
    ),
    Operation("flaky", "flaky:flaky", "Rank the flaky tests.", "read"),
    Operation("quarantine", "quarantine:listing", "List the tests in quarantine.", "read"),
    Operation("quarantine add", "quarantine:add", "Let a test's known failure stop blocking.", ""),
    Operation("quarantine release", "quarantine:release", "Take a test out of quarantine.", ""),
    Operation(
        "history", "history:history", "Show the time saved beside the failures missed.", "read"
    ),
    Operation(
        "history clear-misses", "history:clear_misses", "Let missed tests be skipped again.", ""
    ),
    Operation("history compare", "compare:compare", "Compare two runs.", "read"),
    Operation(
        "history import", "importing:import_history", "Seed the history from JUnit files.", ""
    ),
    Operation(
        "tune",
        "tune:tune",
        "Fit the order of tests to this project's history.",
        "run",
        "learning_optimize",
    ),
    Operation("merge", "merge:merge", "Join the state and the results of shards.", ""),
    Operation(
        "coverage",
        "coverage:coverage",
        "Show the suite's coverage, and a change's.",
        "read",
        "coverage_analyze",
    ),
    Operation(
        "coverage gaps", "gaps:gaps", "Rank untested code, or find the tests of a line.", "read"
    ),
    Operation("mutate", "mutate:mutate", "List the small faults that no test would notice."),
    Operation(
        "gate", "gate:gate", "Decide on a change: deploy, warn or block.", "run", "quality_evaluate"
    ),
    Operation("report", "report:report", "Write the last run's results in another format.", ""),
    Operation("comment", "comment:comment", "Post the verdict on a pull or merge request.", ""),
    Operation(
        "brain search", "brain:search", "Find what has happened before, and what helped.", "read"
    ),
    Operation(
        "brain tests", "quality:quality", "Score each test by what has been measured.", "read"
    ),
    Operation("brain consolidate", "upkeep:consolidate", "Forget what has not helped."),
    Operation("brain export", "portable:export", "Write all that was learned into one file.", ""),
    Operation("brain import", "portable:import_brain", "Add what another project has learned.", ""),
    Operation("brain info", "portable:info", "Show an export's manifest.", ""),
    Operation("brain verify", "portable:verify", "Check an export's hashes and signature.", ""),
    Operation(
        "security audit",
        "security:audit",
        "Find faults in code, packages and sites.",
        "run",
        "security_scan",
    ),
    Operation("security controls", "security:controls", "Show findings by SOC 2 and GDPR control."),
    Operation("security install", "security:install", "Install semgrep in a place of its own.", ""),
    Operation("a11y", "pages:a11y", "Audit the accessibility of pages.", "run", "a11y_audit"),
    Operation(
        "visual",
        "pages:visual",
        "Compare pages with their baseline pictures.",
        "run",
        "visual_compare",
    ),
    Operation(
        "contracts", "contracts:contracts", "Find what breaks an API.", "run", "contracts_validate"
    ),
    Operation(
        "requirements",
        "requirements:requirements",
        "Show requirements beside their tests.",
        "run",
        "requirements_validate",
    ),
    Operation(
        "chaos",
        "chaos:chaos",
        "Rerun tests with faults in files and sockets.",
        "run",
        "chaos_inject",
    ),
    Operation("load", "load:load", "Run a Locust file, and compare it with earlier runs."),
    Operation(
        "generate",
        "generate:generate",
        "Write tests, and keep those that prove useful.",
        "run",
        "tests_generate",
    ),
    Operation(
        "tokens", "tokens:tokens", "Show what models have used and cost.", "read", "token_usage"
    ),
    Operation("kg index", "graph:index", "Bring the graph of the code up to date.", "read"),
    Operation(
        "kg impact", "graph:impact", "List the code and tests that a change reaches.", "read"
    ),
    Operation("kg search", "graph:search", "Find code and tests by what they do.", "read"),
    Operation(
        "kg structure", "graph:structure", "Show import cycles and untested boundaries.", "read"
    ),
    Operation("kg export", "graph:export", "Write the graph as JSON or GraphML.", ""),
    Operation(
        "analyze complexity",
        "complexity:complexity",
        "Rank code by complexity.",
        "read",
        "code_analyze",
    ),
    Operation(
        "analyze diff",
        "risk:diff",
        "Estimate a change's chance of a defect.",
        "read",
        "defects_predict",
    ),
    Operation(
        "analyze files", "risk:files", "Rank files by the chance that they hold a defect.", "read"
    ),
    Operation("analyze imports", "layers:imports", "Check the project's import-linter contracts."),
    Operation("claims", "claims:listing", "List the work that can be claimed.", "read"),
    Operation("claims take", "claims:take", "Claim an item for a time."),
    Operation("claims hand-over", "claims:hand_over", "Give a claim to another."),
    Operation("claims release", "claims:release", "Give a claim up."),
    Operation(
        "orchestrate",
        "agents.orchestrating:orchestrate",
        "Run a protocol, which is a graph of operations.",
    ),
    Operation("route", "agents.routing:route", "Pick the command for a task in plain words."),
    Operation("protocols", "agents.orchestrating:listing", "List the protocols.", "read"),
    Operation("events", "events:log", "List or replay what has happened.", ""),
    Operation("mcp", "agents.serving:mcp", "Serve the operations to a coding agent.", ""),
    Operation(
        "daemon start", "agents.supervising:start", "Start the daemon in the background.", ""
    ),
    Operation("daemon stop", "agents.supervising:stop", "Stop it.", ""),
    Operation(
        "daemon status",
        "agents.supervising:status",
        "Show its workers' health and results.",
        "read",
    ),
    Operation("daemon run", "agents.supervising:run", "Run it in the foreground.", ""),
    Operation("init", "init:init", "Propose settings and a CI workflow.", ""),
    Operation("ci prepare", "ci:prepare", "Find the base, and decide which state to use.", ""),
    Operation("ci extras", "ci:extras", "Name the extras that the gate's checks need.", ""),
    Operation("ci plan", "ci:plan", "Freeze the plan for the shards.", ""),
    Operation("ci test", "ci:run_tests", "Run pytest.", ""),
    Operation("ci judge", "ci:judge", "Run the gate, and write all that the platform shows.", ""),
)
BY_COMMAND = {each.command: each for each in OPERATIONS}
# Words that only lead to other commands.
GROUPS = {
    "brain": "The ReasoningBank: what happened, and what helped.",
    "security": "Static analysis, vulnerable packages and a site's headers.",
    "kg": "The graph of the code: what calls, imports and tests what.",
    "analyze": "Complexity, the risk of defects, and import contracts.",
    "daemon": "Keep results current in the background.",
    "ci": "The steps of the GitHub Action and the GitLab template.",
}
