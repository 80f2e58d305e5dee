"""Compare carried coverage with coverage.py's own, after a series of edits with partial runs.

Takes the options of suites.py. The edits add up, and those that break collection are left out.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import edits
import runs
import suites

Covered = set[tuple[str, int, int]]  # a file and a line, and for a branch where it leads
# Not the aqe command, which is built on click, whose code is among those that are edited.
EXPORT = """
import pathlib, sys
from pytest_aqe.operations import base, report
report.report(base.Project.find(), format="coverage-json", output=pathlib.Path(sys.argv[1]))
"""


def covered(file: Path) -> Covered:
    found: Covered = set()
    for name, each in json.loads(file.read_bytes())["files"].items():
        found.update((name, line, 0) for line in each["executed_lines"])
        found.update((name, *arc) for arc in each["executed_branches"])
    return found


class Comparison:
    def __init__(self, root: Path, python: str, source: str, scratch: Path) -> None:
        self.root, self.python, self.source, self.scratch = root, python, source, scratch
        settings = scratch / "coveragerc"
        settings.write_text(
            f"[run]\nbranch = True\nsource = {source}\nomit = */tests/*, */conftest.py\n"
            f"data_file = {scratch}/data\n"
        )
        self.env = {"COVERAGE_RCFILE": str(settings), "PYTHONHASHSEED": "0"}

    def run(self, *args: str) -> None:
        env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | self.env
        subprocess.run([self.python, *args], cwd=self.root, env=env, capture_output=True)

    def aqe(self, *args: str) -> runs.Run:
        return runs.pytest(self.python, self.root, ["--aqe", *args], self.env)

    def read(self, *command: str) -> Covered:
        output = self.scratch / "coverage.json"
        output.unlink(missing_ok=True)
        self.run(*command, str(output))
        return covered(output)

    def truth(self) -> Covered:
        self.run("-m", "coverage", "run", "-m", "pytest", "-q", "--tb=no")
        return self.read("-m", "coverage", "json", "-o")

    def edit_and_run(self, options: Any) -> list[int]:
        workers, ran = ["-n2"] if options.xdist else [], []
        suites.copy_state("aqe", None, self.root)
        self.aqe(*workers)
        for step, kind in itertools.product(range(options.edits), options.kinds):
            edit = next(edits.draw(self.root / self.source, kind, options.seed * 100 + step))
            before = edit.path.read_bytes()
            edit.path.write_bytes(edit.text)
            if (run := self.aqe(*workers)).code > 1:
                edit.path.write_bytes(before)
                run = self.aqe(*workers)
            ran.append(len(run.ran))
        return ran


def main() -> int:
    parser = suites.command_line(__doc__)
    parser.add_argument("--kinds", nargs="+", default=["statement", "helper", "logic"])
    options, wrong = parser.parse_args(), 0
    for name, suite in suites.chosen(options):
        root, python = suites.prepare(name, suite, options)
        with tempfile.TemporaryDirectory() as scratch:
            comparison = Comparison(root, python, suite["source"], Path(scratch))
            ran = comparison.edit_and_run(options)
            ours = comparison.read("-c", EXPORT)
            truth = comparison.truth()
            unsteady = truth ^ comparison.truth() if ours != truth else set()
        differing = (ours ^ truth) - unsteady
        print(
            f"{name}: {len(truth)} lines and branches covered, {len(differing)} differ,"
            f" {len(unsteady)} unsteady; tests in each run: {ran}",
            *(f"{'extra' if each in ours else 'lost'} {each}" for each in sorted(differing)[:30]),
            sep="\n  ",
            flush=True,
        )
        wrong += len(differing)
        runs.git(root, "checkout", "-q", ".")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
