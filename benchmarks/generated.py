"""Time, memory and state on a generated project. Run it where pytest-aqe is installed.

Each source file has ten functions, which call one of a hundred shared modules, and ten tests.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import runs

FUNCTION = """
def f{0}(x):
    y = shared.scale(x) + {0}
    if x > 5:
        y -= 1
        return y
    for _ in range(x):
        y += 2
    if y < 0:
        raise ValueError(y)
    return y
"""
SHARED, EDITED = "def scale(x):\n    return x * 2\n", "app/p0/m0.py"
PYTEST = ["pytest", "-q", "-pbenchmark_deciding"]


def write(root, files):
    texts = {"pytest.ini": "", "app/__init__.py": "", "tests/__init__.py": ""}
    for file in range(files):
        part = f"p{file // 100}"
        code = "".join(map(FUNCTION.format, range(10)))
        tests = "".join(f"def test_{n}(): assert m{file}.f{n}({n}) >= 0\n" for n in range(10))
        texts |= {
            f"app/{part}/__init__.py": "",
            f"app/{part}/shared.py": SHARED,
            f"app/{part}/m{file}.py": f"from app.{part} import shared\n{code}",
            f"tests/{part}/__init__.py": "",
            f"tests/{part}/test_m{file}.py": f"from app.{part} import m{file}\n{tests}",
        }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    runs.commit_all(root)


def measure(root, *command):
    """The seconds, the peak memory of the largest process, and the time to decide."""
    env = os.environ | {"PYTHONPATH": str(runs.HERE / "observer"), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", *command], cwd=root, env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        said = [each.strip() for each in process.stdout if each.startswith("deciding")]
        _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return time.perf_counter() - start, usage.ru_maxrss >> 10, "".join(said)


def show(title, root, *command):
    print("{:<12}{:8.2f} s{:6} MB  {}".format(title, *measure(root, *command)), flush=True)


def edit(root, number):
    text = (root / EDITED).read_text().split("\n")
    text[3] = f"    y = shared.scale(x) + {number}"
    (root / EDITED).write_text("\n".join(text))


def state(root):
    return (root / ".aqe/state.db").stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an earlier project there is used again")
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=0, help="so many edits, each with a run")
    options = parser.parse_args()
    if not (root := options.folder).exists():
        write(root, options.files)
        show("plain, cold", root, *PYTEST)
    shutil.rmtree(root / ".aqe", ignore_errors=True)
    runs.git(root, "checkout", "-q", ".")
    show("plain", root, *PYTEST)
    for title in ("first run", "no change", "no change"):
        show(title, root, *PYTEST, "--aqe")
    print(f"state: {state(root) / options.files / 10:.0f} bytes a test")
    for number in (1, 22):
        edit(root, number)
        show("one edit", root, *PYTEST, "--aqe")
    show("gaps", root, "pytest_aqe", "coverage", "gaps")
    show("gate", root, "pytest_aqe", "gate", "--base=HEAD")
    times = []
    for number in range(1, options.runs + 1):
        edit(root, 10 ** (number % 3 + 4) + number)  # another size, or Python may miss the edit
        times.append(measure(root, *PYTEST, "--aqe")[0])
        if not number % 250:
            print(
                f"{number} runs: {state(root) >> 10} KB, median {sorted(times[-250:])[125]:.2f} s"
            )


if __name__ == "__main__":
    main()
