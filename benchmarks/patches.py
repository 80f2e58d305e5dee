"""Compare patch coverage with diff-cover's on a repository's latest commits.

Give it a scratch clone, and an interpreter that has the project (editable), its test dependencies,
pytest-aqe and diff-cover.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("source", help="only commits that touch this folder are compared")
    parser.add_argument("--python", required=True)
    parser.add_argument("--commits", type=int, default=30)
    parser.add_argument("--head", default="HEAD")
    options, found = parser.parse_args(), Counter[str]()

    def run(*args: str) -> str:
        return subprocess.run(args, cwd=options.clone, capture_output=True, text=True).stdout

    listing = ("rev-list", "--first-parent", f"-{options.commits}", options.head, "--")
    aqe = (options.python, "-m", "pytest_aqe")
    for commit in run("git", *listing, options.source).split()[::-1]:
        runs.git(options.clone, "checkout", "-q", "--force", commit)
        runs.pytest(options.python, options.clone, ["--aqe"])
        ours = json.loads(run(*aqe, "coverage", "--base", "HEAD~", "--json")).get("patch")
        if not ours:
            found["commits whose tests cannot run"] += 1
            continue
        with tempfile.TemporaryDirectory() as scratch:
            run(*aqe, "report", "--format", "cobertura", "-o", f"{scratch}/coverage.xml")
            run(
                *(options.python, "-m", "diff_cover.diff_cover_tool", f"{scratch}/coverage.xml"),
                *("--compare-branch=HEAD~", f"--format=json:{scratch}/theirs.json"),
            )
            theirs = json.loads(Path(scratch, "theirs.json").read_bytes())
        own = {(each["path"], line) for each in ours["files"] for line in each["statements"]}
        other = {
            (path, line)
            for path, each in theirs["src_stats"].items()
            for line in (*each["covered_lines"], *each["violation_lines"])
        }
        found["commits that agree" if own == other else "commits that differ"] += 1
        found["statements that both count"] += len(own & other)
        for path, line in own ^ other:
            blamed = run("git", "blame", "-sl", f"-L{line},{line}", "HEAD~..", "--", path)
            if (path, line) in own and blamed.startswith("^"):
                found["statements that changed only below their first line"] += 1
            else:
                found["other differences"] += 1
                print(commit[:10], path, line, "aqe" if (path, line) in own else "diff-cover")
    print(*(f"{text}: {number}" for text, number in found.items()), sep="\n")


if __name__ == "__main__":
    main()
