"""Judge seeded changes to real suites with the gate, and with plain pytest as the truth.

Takes the options of suites.py.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import edits
import runs
import suites


def judged(python: str, root: Path, saved: Path) -> tuple[bool, str]:
    """Whether the change breaks a test, and the gate's decision."""
    is_bad = runs.pytest(python, root, ["-x"], timeout=60).code != 0
    suites.copy_state("aqe", saved, root)
    runs.pytest(python, root, ["--aqe"], timeout=120)
    command = [python, "-m", "pytest_aqe", "gate", "--base", "HEAD", "--json"]
    said = subprocess.run(command, cwd=root, capture_output=True).stdout
    return is_bad, json.loads(said)["decision"]


def main() -> int:
    options, found = suites.command_line(__doc__).parse_args(), Counter[tuple[bool, str]]()
    for name, suite in suites.chosen(options):
        root, python = suites.prepare(name, suite, options)
        suites.copy_state("aqe", None, root)
        runs.pytest(python, root, ["--aqe"])
        with tempfile.TemporaryDirectory() as saved:
            suites.copy_state("aqe", root, Path(saved))
            for kind in edits.HARMLESS + edits.BREAKING:
                drawn = edits.draw(root / suite["source"], kind, options.seed)
                for edit in itertools.islice(drawn, options.edits):
                    try:
                        with suites.edited(edit):
                            is_bad, decision = judged(python, root, Path(saved))
                    except subprocess.TimeoutExpired:
                        continue  # the edit makes the suite hang
                    found[is_bad, decision] += 1
                    if is_bad != (decision == "block"):
                        print(f"wrong: {decision} after the {kind} edit at {edit.path}:{edit.line}")
    for (is_bad, decision), number in sorted(found.items()):
        print(f"{'breaking' if is_bad else 'harmless'} changes, {decision}: {number}")
    return any(is_bad != (decision == "block") for is_bad, decision in found)


if __name__ == "__main__":
    sys.exit(main())
