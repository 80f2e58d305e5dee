"""What a coding agent is told."""

import sys
from pathlib import Path
from typing import Any

GUIDE = """\
## Tests, through the aqe tools

1. After each edit call `qe_tests_execute` with no arguments. It runs only the tests that the edit
   can reach, and its verdict is that of the whole suite. Do not narrow it to save time.
2. If it is red, read `causes` first: one suspect line often explains every failure. If one
   makes no sense, `qe_tests_investigate` tells a regression from a flaky or polluted test.
3. Before you finish, call `qe_quality_evaluate` with the base branch. `block` must be mended.
   `qe_coverage_gaps` and `qe_mutate` show what still needs a test.
4. "Not measured" never means fine. Do not skip, delete or weaken a test to make it pass.

Long results have `more`: give one of its keys to `qe_more`. `qe_route` finds the tool for a task.
"""


def server(root: Path, manager: str) -> dict[str, Any]:
    """It must run in the environment of the tests, and the file is shared with others."""
    if manager in ("uv", "poetry", "pdm"):
        return {"command": manager, "args": ["run", "aqe", "mcp"]}
    python = Path(sys.executable)
    own = python.relative_to(root).as_posix() if python.is_relative_to(root) else "python"
    return {"command": own, "args": ["-m", "pytest_aqe", "mcp"]}
