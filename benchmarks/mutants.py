"""Mutation testing: speed beside mutmut and pytest-gremlins, verdicts beside plain pytest's, and
the time for small changes. Run it with a Python that has the suite, pytest-aqe and those two.
"""

import argparse
import ast
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from importlib.util import cache_from_source
from pathlib import Path

from pytest_aqe.mutation.judging import KILLS
from pytest_aqe.mutation.mutants import plain
from pytest_aqe.operations import checking, mutate
from pytest_aqe.operations.base import Project

PYTEST = [sys.executable, "-m", "pytest", "-q"]
AQE = [sys.executable, "-m", "pytest_aqe"]


def timed(command, **options):
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    return done, time.perf_counter() - start


def show(tool, mutants, seconds):
    print(f"{tool}: {mutants:,} mutants tried in {seconds:.1f}s, {mutants / seconds:.1f} a second")


def ours(files):
    """The time includes the recording run, as the others' includes their own."""
    shutil.rmtree(".aqe", ignore_errors=True)
    start = time.perf_counter()
    timed([*PYTEST, "--aqe"])
    found = mutate.judged(checking.asked(Project.find(), "mutation", paths=files))
    tried = [each for each in found if each.fate.status != "uncovered"]
    show("aqe", len(tried), time.perf_counter() - start)
    print(f"  outside functions: {sum(not each.mutant.home for each in tried)}")
    return tried


def mutmut(source, files, ignored):
    settings = Path("pyproject.toml")
    before = settings.read_text()
    table = f"\n[tool.mutmut]\nsource_paths = {[source]}\nonly_mutate = {files}\n"
    table += f"pytest_add_cli_args = {[f'--deselect={each}' for each in ignored]}\n"
    try:
        settings.write_text(before + table)
        done, seconds = timed(
            [sys.executable, "-m", "mutmut", "run", f"--max-children={os.cpu_count()}"]
        )
        metas = (json.loads(each.read_text()) for each in Path("mutants").rglob("*.meta"))
        codes = [code for each in metas for code in each["exit_code_by_key"].values()]
        if tried := sum(each not in (None, 5, 33, 34) for each in codes):
            show("mutmut", tried, seconds)
        else:
            print("mutmut failed:", done.stdout[-600:], done.stderr[-600:])
    finally:
        settings.write_text(before)
        shutil.rmtree("mutants", ignore_errors=True)


def gremlins(files):
    options = ["--gremlins", f"--gremlin-targets={','.join(files)}", "--gremlin-parallel"]
    done, seconds = timed([*PYTEST, *options])
    counts = re.findall(r"^(?:Zapped|Survived|Timeout|Error): (\d+)", done.stdout, re.MULTILINE)
    show("pytest-gremlins", sum(map(int, counts)), seconds)


def agreement(tried, size):
    agreed = 0
    for each in random.Random(0).sample(tried, size):
        file = Path(each.mutant.path)
        before = file.read_bytes()
        try:
            file.write_bytes(each.mutant.applied(plain(before)))
            Path(cache_from_source(file)).unlink(missing_ok=True)
            fails = timed([*PYTEST, "-x"], timeout=30)[0].returncode != 0
        except subprocess.TimeoutExpired:
            fails = True
        finally:
            file.write_bytes(before)
            Path(cache_from_source(file)).unlink(missing_ok=True)
        if each.fate.status in (KILLS if fails else ["survived"]):
            agreed += 1
        else:
            print(f"{each.mutant.path}:{each.mutant.line}: {each.fate}\n{each.diff}")
    print(f"{agreed} of {size} verdicts agree with plain pytest")


def changes(source, number):
    """Each marks twenty lines in a row as changed, from a random statement of a function."""
    plain_run, chance = min(timed(PYTEST)[1] for _ in range(2)), random.Random(0)
    starts = [
        (file, node.body[-1].lineno if len(node.body) < 3 else node.body[1].lineno)
        for file in sorted(Path(source).rglob("*.py"))
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.FunctionDef)
    ]
    ratios = []
    for file, first in chance.sample(starts, number):
        before = file.read_text()
        rows = before.split("\n")
        rows[first - 1 : first + 19] = (each + " " for each in rows[first - 1 : first + 19])
        try:
            file.write_text("\n".join(rows))
            timed([*PYTEST, "--aqe"])
            done, seconds = timed([*AQE, "mutate", "--base=HEAD", "--fresh", "--json"])
        finally:
            file.write_text(before)
        if mutants := json.loads(done.stdout)["metrics"]["mutants"]:
            ratios.append(seconds / plain_run)
            print(f"{file}:{first}: {mutants} mutants, {seconds:.1f}s")
    median, worst = statistics.median(ratios), max(ratios)
    print(f"a plain run: {plain_run:.1f}s; median {median:.2f} of that, worst {worst:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="the folder of the code, from the current one")
    parser.add_argument("files", nargs="*")
    parser.add_argument("--peers", nargs="*", default=["mutmut", "gremlins"])
    parser.add_argument("--ignore", nargs="*", default=[], help="tests that mutmut cannot run")
    parser.add_argument("--sample", type=int, default=0, help="verdicts to check")
    parser.add_argument("--changes", type=int, default=0)
    options = parser.parse_args()
    if options.changes:
        return changes(options.source, options.changes)
    tried = ours(options.files)
    if "mutmut" in options.peers:
        mutmut(options.source, options.files, options.ignore)
    if "gremlins" in options.peers:
        gremlins(options.files)
    return agreement(tried, options.sample)


if __name__ == "__main__":
    main()
