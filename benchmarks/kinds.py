"""Judge `aqe investigate` on planted regressions and flakes. It needs pytest-aqe installed."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import runs

APP = """\
import datetime, decimal, json, locale, os, random, secrets, sys, threading, time, uuid, warnings
STATE = {{}}

def work(n):
{0}

def other(n):
    {1}
    return n

def idle():
    return {2}
"""
SOUND = "return n"
RACE = """\
done = []
threading.Thread(target=lambda: (time.sleep(secrets.randbelow(40) / 1000), done.append(1))).start()
time.sleep(0.02)
return n if done else None"""
# Each is the body of work() on the base and in the change, and a statement that another test runs.
CASES = {
    "regression": [
        (SOUND, "return n + 1", ""),
        (SOUND, "return {}[n]", ""),
        (SOUND, "import not_there", ""),
        (SOUND, "return json.loads(open('gone.json').read())", ""),
        (SOUND, "return n if n < 0 else str(n)", ""),
        (SOUND, "return n / 0", ""),
        ("return sorted({'a', 'b'})[0] and n", "return n if list({*'abc'})[0] == 'a' else 0", ""),
        (SOUND, "return n * secrets.randbelow(2)", ""),
    ],
    "pre-existing": [(each, each, "") for each in ("return n - 1", "raise ValueError(n)")],
    "flaky": [
        (each, each, "")
        for each in (
            "return n if random.random() < 0.6 else 0",
            "return n if secrets.randbelow(4) else 0",
            "return n if time.time_ns() // 1000 % 2 else 0",
            "return n if uuid.uuid4().hex[0] < 'a' else 0",
            "return n if list({'a', 'b'})[0] == 'a' else 0",
            "return n if os.getpid() * 2654435761 % 2**32 > 2**30 else 0",
            RACE,
        )
    ],
    "order-dependent": [
        (work, work, other)
        for work, other in (
            ("return n + len(STATE)", "STATE[n] = n"),
            ("return STATE['n']", "STATE['n'] = n"),
            ("return 0 if 'MODE' in os.environ else n", "os.environ['MODE'] = 'x'"),
            ("return decimal.Decimal(n) + 0", "decimal.getcontext().prec = 1"),
            ("return n if os.path.exists('app.py') else 0", "os.chdir('..')"),
            ("return 0 if 'wave' in sys.modules else n", "import wave"),
        )
    ],
    "environment": [
        (each, each, "")
        for each in (
            "return n if datetime.datetime.fromtimestamp(0).hour == 0 else 0",
            "return int(os.environ['SHOP_NUMBER'])",
            "import not_installed",
        )
    ],
}


def investigated(root: Path, case: tuple[str, str, str], number: int) -> str:
    def write(body: str, version: int) -> None:
        indented = "\n".join("    " + line for line in body.splitlines())
        (root / "app.py").write_text(APP.format(indented, case[2] or "pass", version))

    others = "".join(f"def test_{n}(): app.idle()\n" for n in range(number))
    (root / "test_a.py").write_text(f"import app\n{others}def test_x(): app.other({number})\n")
    (root / "test_b.py").write_text(
        f"import app\ndef test_it(): assert app.work({number}) == {number}"
    )
    (root / "pytest.ini").touch()
    write(case[0], 1)
    runs.commit_all(root)
    write(case[1], 22)  # every case has a change that could be blamed
    runs.pytest(sys.executable, root, ["--aqe"])
    command = [sys.executable, "-m", "pytest_aqe", "investigate", "test_b.py::test_it", "--json"]
    env = os.environ | {"PYTHONPATH": str(runs.HERE / "observer")}
    return str(
        json.loads(subprocess.run(command, cwd=root, env=env, capture_output=True).stdout)["kind"]
    )


def main() -> None:
    found = Counter[tuple[str, str]]()
    for kind, cases in CASES.items():
        for case in cases:
            for number in (11, 37):
                with tempfile.TemporaryDirectory() as scratch:
                    (root := Path(scratch, "project")).mkdir()
                    found[kind, said := investigated(root, case, number)] += 1
                if said != kind:
                    print(f"{kind} was called {said}: {case}", flush=True)
    print(*(f"{kind} as {said}: {count}" for (kind, said), count in found.items()), sep="\n")


if __name__ == "__main__":
    main()
