"""Time gaps, the gate and the bank on a generated project. Run it where pytest-aqe is installed.

The defaults give ten times the statements and source files of networkx.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import runs
from large import timed

FUNCTION = """
def f{0}(x):
    y = x + {0}
    if x > 5:
        y -= 1
        return y
    for _ in range(x):
        y += 2
    if y < 0:
        raise ValueError(y)
    return y
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=3000)
    parser.add_argument("--tests", type=int, default=10, help="for each file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for folder in ("app", "tests"):
            (root / folder).mkdir()
            (root / folder / "__init__.py").touch()
        (root / "pytest.ini").touch()
        for file in range(options.files):
            (root / f"app/m{file}.py").write_text("".join(map(FUNCTION.format, range(10))))
            tests = (f"def test_{n}(): m{file}.f{n % 10}({n})\n" for n in range(options.tests))
            (root / f"tests/test_m{file}.py").write_text(
                f"from app import m{file}\n" + "".join(tests)
            )
        runs.commit_all(root)
        run = runs.pytest(sys.executable, root, ["--aqe"])
        print(f"{len(run.ran)} tests in {run.seconds:.0f} s")
        again = runs.pytest(sys.executable, root, ["--aqe-all", "-ptimed_feeding"]).output
        print(*(each for each in again.splitlines() if each.startswith("feeding")))
        print(f"no change {runs.pytest(sys.executable, root, ['--aqe']).seconds:.2f} s")
        print(f"gaps {timed(sys.executable, root, 'coverage', 'gaps'):.2f} s")
        print(f"gate {timed(sys.executable, root, 'gate', '--base=HEAD'):.2f} s")
        print(f"most memory {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
