"""Does the bank know a failure again when its values, paths and lines differ?

Run it where pytest-aqe is installed with the learn and minilm extras.
"""

import json
import sys
import tempfile
from pathlib import Path

import runs

from pytest_aqe.operations import base, brain

# Each raises a real error whose message holds the word w, the number n or the path p.
STATEMENTS = """
    {}[w] | int(w) | open(p) | [0][n] | w + n | getattr(n, w) | json.loads(w) | float(w)
    __import__(w) | os.listdir(p) | datetime.date(n, n, n) | re.compile(w + '(') | uuid.UUID(w)
    ipaddress.ip_address(w) | struct.pack('b', n) | sqlite3.connect(':memory:').execute(w)
    datetime.datetime.strptime(w, '%Y') | w.encode().decode(w) | [1].remove(n) | chr(-n)
    decimal.Decimal(w) | math.sqrt(-n) | n / 0 | os.environ[w] | zipfile.ZipFile(p)
    assert w == w.upper() | assert n < 3 | assert len(w) == n | assert p.endswith(w)
    bytes.fromhex(w) | assert {w: n} == {}
    assert [n, w] == [w, n] | len(n) | n() | a, b = w | sorted([n, w]) | shutil.copy(p, w)
    fractions.Fraction(w) | http.HTTPStatus(n) | hashlib.new(w) | w.index(p) | next(iter(w[:0]))
"""
MODULES = "datetime, decimal, fractions, hashlib, http, ipaddress, json, math, os, re, shutil"


def run(root: Path, file: str, statements: dict[int, str], values: str) -> dict[int, dict]:
    """The cause that each statement's test is given."""
    for old in root.glob("test_*.py"):
        old.unlink()
    head = (
        "\n" * len(values)
        + f"import {MODULES}, sqlite3, struct, uuid, zipfile\nw, n, p = {values}\n"
    )
    tests = (f"def test_{n}():\n    {each}\n" for n, each in statements.items())
    (root / f"test_{file}.py").write_text(head + "".join(tests))
    runs.pytest(sys.executable, root, ["--aqe"])
    causes = json.loads((root / ".aqe/reports/report.json").read_bytes())["causes"]
    return {int(nodeid.rpartition("_")[2]): each for each in causes for nodeid in each["tests"]}


def main() -> None:
    every = dict(
        enumerate(e.strip() for row in STATEMENTS.strip().splitlines() for e in row.split("|"))
    )
    known = {n: each for n, each in every.items() if n % 2}
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch) / "project").mkdir()
        (root / "pytest.ini").touch()
        for n, each in known.items():
            run(root, "old", {n: each}, "'apple', 1234, '/srv/none/a.txt'")
        again = run(root, "new", known, "'zucchini', 98765, 'data/missing/b.csv'")
        first = dict.fromkeys(("words", "minilm"), 0)
        for embedding, (n, cause) in ((e, item) for e in first for item in again.items()):
            found = brain.search(base.Project.find(root), cause["message"], embedding=embedding)
            best = [each.data["test"] for each in found.patterns[:1]]
            first[embedding] += best == [f"test_old.py::test_{n}"]
        said = {n: cause.get("seen_before", {}).get("test", "") for n, cause in again.items()}
        right = sum(each == f"test_old.py::test_{n}" for n, each in said.items())
        print(f"a run names the right one for {right} of {len(known)} recurring failures")
        print(f"a search by message alone has it first: {first}")
        new = run(root, "other", {n: every[n] for n in every.keys() - known}, "'pear', 777, 'x/y'")
        silent = sum("seen_before" not in each for each in new.values())
        print(f"it is silent on {silent} of {len(new)} new ones")


if __name__ == "__main__":
    main()
