"""Time coverage, gaps, the gate, the comment and shards on one suite, such as networkx.

Takes the options of suites.py. Run it from the top of the checkout, for the tests' mock of GitHub.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import edits
import runs
import suites

sys.path.append(str(runs.HERE.parent))
from tests.support.forge import WRITE, Forge

SHARDS = 8


def timed(python: str, root: Path, *args: str, env: dict[str, str] | None = None) -> float:
    """The median of three runs of the aqe command."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        command = [python, "-m", "pytest_aqe", *args]
        done = subprocess.run(command, cwd=root, env=os.environ | (env or {}), capture_output=True)
        seconds.append(time.perf_counter() - start)
        assert done.returncode < 2, done.stderr
    return statistics.median(seconds)


def after_edits(python: str, root: Path, source: str, options: Any, saved: Path) -> None:
    for edit in itertools.islice(
        edits.draw(root / source, "statement", options.seed), options.edits
    ):
        with suites.edited(edit), closing(Forge()) as forge:
            suites.copy_state("aqe", saved, root)
            run = runs.pytest(python, root, ["--aqe"])
            assert (root / ".aqe/reports/coverage.lcov").exists()
            github = {"GITHUB_API_URL": forge.url + "/api/v3", "GITHUB_TOKEN": WRITE}
            github["GITHUB_REPOSITORY"] = "team/shop"
            print(
                f"{edit.path.name}: LCOV after {run.seconds:.2f} s and {len(run.ran)} tests;"
                f" gaps {timed(python, root, 'coverage', 'gaps'):.2f} s;"
                f" gate {timed(python, root, 'gate', '--base=HEAD'):.2f} s;"
                f" comment {timed(python, root, 'comment', '--request=1', env=github):.2f} s",
                flush=True,
            )


def shards(python: str, root: Path, saved: Path) -> None:
    """Each shard runs alone, in turn. All tests are run, as pytest-split cannot select."""
    stored = f"--durations-path={saved / 'durations'}"
    runs.pytest(python, root, ["--store-durations", stored])
    plain = json.loads((saved / "durations").read_bytes())
    suites.copy_state("aqe", saved, root)
    command = [python, "-m", "pytest_aqe", "plan", "-o", saved / "plan", "--", "--aqe-all"]
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    flags = {
        "aqe": ["--aqe-effort=everything", f"--aqe-plan={saved / 'plan'}", "--aqe-shard={}/8"],
        "pytest-split": [
            stored,
            "--splits=8",
            "--group={}",
            "--splitting-algorithm=least_duration",
        ],
    }
    got: dict[str, list[runs.Run]] = {tool: [] for tool in flags}
    for number, tool in itertools.product(range(1, SHARDS + 1), flags):
        suites.copy_state("aqe", saved, root)
        got[tool].append(runs.pytest(python, root, [each.format(number) for each in flags[tool]]))
    for tool, own in got.items():
        wall = [each.seconds for each in own]
        tests = [sum(plain.get(nodeid, 0) for nodeid in each.ran) for each in own]
        print(
            f"{tool}: slowest shard {max(wall):.1f} s, mean {statistics.mean(wall):.1f} s;"
            f" by plain times {max(tests):.2f} s, mean {statistics.mean(tests):.2f} s;"
            f" {sum(len(each.ran) for each in own)} tests, exit codes {[each.code for each in own]}"
        )


def main() -> None:
    options = suites.command_line(__doc__).parse_args()
    for name, suite in suites.chosen(options):
        root, python = suites.prepare(name, suite, options, "pytest-split")
        with tempfile.TemporaryDirectory() as scratch:
            saved = Path(scratch)
            suites.copy_state("aqe", None, root)
            runs.pytest(python, root, ["--collect-only"])
            print(f"first run {runs.pytest(python, root, ['--aqe']).seconds:.1f} s")
            suites.copy_state("aqe", root, saved)
            unchanged = [runs.pytest(python, root, ["--aqe"]).seconds for _ in range(3)]
            floor = [runs.pytest(python, root, ["--ignore-glob=*"]).seconds for _ in range(3)]
            print(f"no change {min(unchanged):.2f} s; floor {min(floor):.2f} s", flush=True)
            after_edits(python, root, suite["source"], options, saved)
            cov = [f"--cov={suite['source']}", f"--cov-report=lcov:{saved / 'lcov'}"]
            whole = runs.pytest(python, root, cov, {"COVERAGE_FILE": str(saved / "data")})
            print(f"pytest --cov: LCOV after {whole.seconds:.1f} s", flush=True)
            shards(python, root, saved)


if __name__ == "__main__":
    main()
