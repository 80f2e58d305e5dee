"""Look for the polluter of an order-dependent test, beside detect-test-pollution.

Give it a scratch checkout, the test, and an interpreter that has both tools and the project's
needs. The IDoFT list names such tests. The order in which it fails is found by shuffling.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from pathlib import Path

import runs

COUNTER = """
import os
def pytest_sessionstart():
    with open(os.environ["RUNS_FILE"], "a") as file:
        file.write("x")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("victim")
    parser.add_argument("--python", required=True)
    options = parser.parse_args()
    root, victim, python = options.checkout, options.victim, options.python

    def clean() -> None:
        runs.git(root, "clean", "-qfdx", "--exclude=.aqe")
        runs.git(root, "checkout", "-q", ".")

    def fails(order: list[str], *flags: str) -> bool:
        clean()
        return victim in runs.pytest(python, root, [*flags, *order, victim], timeout=120).failed

    everything = runs.pytest(python, root, ["--continue-on-collection-errors"], timeout=120)
    others = sorted(everything.ran - {victim})
    if victim not in everything.ran or fails([]):
        print(f"{victim}: does not pass alone here")
        return
    for seed in range(6):
        random.Random(seed).shuffle(others)
        if fails(others):
            break
    else:
        print(f"{victim}: no order makes it fail here")
        return
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "counter.py").write_text(COUNTER)
        (scratch / "ids").write_text("\n".join((*others, victim)) + "\n")
        env = os.environ | {"PYTEST_PLUGINS": "counter", "RUNS_FILE": str(scratch / "runs")}
        env["PYTHONPATH"] = os.pathsep.join((folder, str(runs.HERE / "observer")))

        def tool(*args: str) -> tuple[str, int]:
            clean()
            (scratch / "runs").write_text("")
            done = subprocess.run(args, cwd=root, env=env, capture_output=True)
            return done.stdout.decode(), len((scratch / "runs").read_text())

        fails(others, "--aqe")
        said, own_runs = tool(python, "-m", "pytest_aqe", "investigate", victim, "--json")
        ours = json.loads(said).get("culprits", [])
        peer = str(Path(python).with_name("detect-test-pollution"))
        said, other_runs = tool(peer, f"--failing-test={victim}", f"--testids-file={scratch}/ids")
        assert other_runs, "detect-test-pollution did not start"
        theirs = re.findall(r"the polluting test is: (.*)", said)
    print(
        f"{victim}: {len(others)} others;",
        f"aqe {'right' if len(ours) == 1 and fails(ours) else 'wrong'} in {own_runs} runs;",
        f"detect-test-pollution {'right' if theirs and fails(theirs) else 'wrong'} in {other_runs}",
    )


if __name__ == "__main__":
    main()
