"""Tests made with no model, beside Pynguin's and CrossHair's, for modules whose tests are removed.

Takes the folder of the peers' programs, and FOLDER:MODULE for each module, where the folder holds
its package. Each peer may search for as long as the whole of our run took.
"""

import argparse
import ast
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PYTEST = [sys.executable, "-m", "pytest", "-q", "--aqe", "tests"]
AQE = [sys.executable, "-m", "pytest_aqe"]


def run(command, root, seconds=300):
    env = os.environ | {"PYNGUIN_DANGER_AWARE": "1", "PYTHONPATH": str(root)}
    with suppress(subprocess.TimeoutExpired):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": seconds}
        return subprocess.run(command, cwd=root, env=env, check=False, **options).stdout
    return b""


def ours(root, module, seconds, _):
    run(PYTEST, root)
    run([*AQE, "generate", module.replace(".", "/") + ".py", "--write", f"--time={seconds}"], root)


def pynguin(root, module, seconds, peers):
    options = f"--module-name={module}", f"--maximum-search-time={seconds}", "--seed=0"
    # Every assertion that holds in a second process: the most that it can make.
    options += "--assertion-generation=SIMPLE", "--filter-assertions-in-subprocess=True"
    run(
        [peers / "pynguin", *options, "--project-path=.", "--output-path=tests"], root, 10 * seconds
    )


def crosshair(root, module, seconds, peers):
    """One function at a time, so that a crash on one loses only that."""
    tree = ast.parse((root / (module.replace(".", "/") + ".py")).read_bytes())
    names = [each.name for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    options = "--example_output_format=pytest", f"--per_condition_timeout={seconds / len(names)}"
    for name in names:
        text = run([peers / "crosshair", "cover", *options, f"{module}.{name}"], root, seconds)
        (file := root / f"tests/test_{name}.py").write_bytes(text)
        if subprocess.run([*PYTEST[:3], file], cwd=root, capture_output=True).returncode:
            file.unlink()


def score(root, module):
    """Branches taken, and mutants killed out of all, those that no test runs among them."""
    name = module.replace(".", "/") + ".py"
    shutil.rmtree(root / ".aqe", ignore_errors=True)
    run(PYTEST, root, 60)
    with suppress(KeyError, ValueError, StopIteration):
        files = json.loads(run([*AQE, "coverage", "--json"], root))["files"]
        own = next(each for each in files if each["path"] == name)
        found = json.loads(run([*AQE, "mutate", name, "--json"], root))["metrics"]
        killed = found["killed"] + found["hung"] + found["crashed"]
        return 100 * own["covered_branches"] / own["branches"], 100 * killed / found["mutants"]
    return 0, 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("modules", nargs="+")
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--tools", nargs="*", default=["pynguin"])
    options = parser.parse_args()
    scores = {
        tool: [] for tool in (ours, pynguin, crosshair) if tool.__name__ in ("ours", *options.tools)
    }
    for given in options.modules:
        (folder, module), seconds = given.split(":"), options.seconds
        package = module.partition(".")[0]
        for tool, own in scores.items():
            with tempfile.TemporaryDirectory() as scratch:
                shutil.copytree(Path(folder, package), (root := Path(scratch, "project")) / package)
                (root / "tests").mkdir()
                settings = f'[tool.coverage.run]\nbranch = true\nsource = ["{package}"]\n'
                (root / "pyproject.toml").write_text(settings)
                start = time.perf_counter()
                tool(root, module, seconds, options.peers.absolute())
                took = time.perf_counter() - start
                seconds = round(took + 0.5) if tool is ours else seconds
                own.append(score(root, module))
            print(
                "{:<22}{:<10}{:4.0f}s  branches {:3.0f}%  mutants {:3.0f}%".format(
                    module, tool.__name__, took, *own[-1]
                ),
                flush=True,
            )
    for tool, own in scores.items():
        means = map(statistics.mean, zip(*own, strict=True))
        print("{}: branches {:.1f}%, mutants {:.1f}%".format(tool.__name__, *means))


if __name__ == "__main__":
    main()
