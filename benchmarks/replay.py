"""Replay a repository's latest commits in order, under plain pytest and each selecting plugin.

Give it a scratch clone, since it checks commits out, and an interpreter that has the project
(editable), its test dependencies, pytest-aqe and pytest-testmon.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import runs
from suites import copy_state


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--python", required=True)
    parser.add_argument("--commits", type=int, default=50)
    parser.add_argument("--head", default="HEAD")
    parser.add_argument("pytest_args", nargs="*")
    options = parser.parse_intermixed_args()
    listing = ["git", "rev-list", "--first-parent", f"-{options.commits + 1}", options.head]
    commits = subprocess.check_output(listing, cwd=options.clone, text=True).split()[::-1]
    for tool in runs.STATE:
        copy_state(tool, None, options.clone)
    seconds, ran, wrong = Counter[str](), Counter[str](), Counter[str]()
    for commit in commits:
        runs.git(options.clone, "checkout", "-q", "--force", commit)
        # No tool pays for compiling the commit.
        runs.pytest(options.python, options.clone, ["--collect-only", *options.pytest_args])
        got = {
            tool: runs.pytest(options.python, options.clone, [*flags, *options.pytest_args])
            for tool, flags in runs.FLAGS.items()
        }
        truth = got["plain"]
        print(
            commit[:10], *(f"{t} exit {r.code} ran {len(r.ran)}" for t, r in got.items()), sep="; "
        )
        for tool, result in got.items() if commit != commits[0] else ():  # the first one records
            seconds[tool] += result.seconds
            ran[tool] += len(result.ran)
            wrong[tool] += (result.code, result.failed) != (truth.code, truth.failed)
    for tool in runs.FLAGS:
        print(f"{tool:8}{seconds[tool]:8.1f} s{ran[tool]:8} tests{wrong[tool]:4} wrong verdicts")
    return 1 if wrong["aqe"] else 0


if __name__ == "__main__":
    sys.exit(main())
