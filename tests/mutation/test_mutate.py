import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_aqe.mutation.mutants import Source
from pytest_aqe.operations import checking, mutate
from pytest_aqe.operations.base import Project

CODE = """
    import functools, os

    LIMIT = 3
    UNUSED = 7

    def logged(function):
        def wrapper(x):
            return function(x) + 10
        return wrapper

    @logged
    def double(x):
        return x * 2

    class Box:
        __size = 5

        def size(self):
            return self.__size - 1

    def count_down(n):
        while n != 0:
            n -= 2
        return n

    def die(is_safe):
        if is_safe == "yes":
            return "alive"
        os._exit(0)

    @functools.cache
    def cached():
        return 11

    def in_child():
        return 12

    def tidy(is_kept):
        if not is_kept:
            open("stray.txt", "w").close()
            os.remove("notes.txt")

    def never():
        return 13

    def after_another():
        return 14
"""
TESTS = """
    import subprocess, sys, pytest
    from code_ import *

    state = []

    def test_limit(): assert LIMIT == 3
    def test_double(): assert double(3) == 16
    def test_box(): assert Box().size() == 4
    def test_count_down(): assert count_down(4) == 0
    def test_die(): assert die("yes")
    def test_fills(): assert cached()
    def test_reads(): assert cached() == 11
    def test_tidy(): tidy(True)
    def test_first(): state.append(1)
    def test_second(): assert state and after_another()

    def test_child():
        check = "import code_; assert code_.in_child() == 12"
        subprocess.run([sys.executable, "-c", check], check=True)
"""


def test_each_kind_of_fate(project, monkeypatch):
    project.write({"code_.py": CODE, "test_code.py": TESTS, "notes.txt": "mine"})
    assert project.aqe().code == 0
    monkeypatch.setattr(os, "environ", project.env)
    found = mutate.judged(checking.asked(Project.find(project.root), "mutation"))
    fates = {each.diff.rpartition("\n+ ")[2]: each.fate.status for each in found}
    expected = {
        "LIMIT = 4": "killed",
        "UNUSED = 8": "survived",
        "return function(x) + 11": "killed",
        "return x * 3": "killed",
        "return self.__size + 1": "killed",
        "n += 2": "hung",
        'if is_safe != "yes":': "crashed",
        "return 12": "killed",  # by the test that reads the cache
        "return 13": "killed",  # in the child
        "return 14": "uncovered",
        "return 15": "survived",  # although its test fails alone
        "if is_kept:": "killed",
    }
    assert {text: fates[text] for text in expected} == expected
    assert "not measured" not in fates.values()
    assert sorted(each.name for each in project.root.glob("*.txt")) == ["notes.txt"]


def test_only_changed_lines_are_mutated_and_verdicts_hold_until_the_evidence_changes(change):
    change.edit("shop.py", "total > 100", "total > 150")
    assert "changed after the last run" in change.json("mutate", codes=(3,))["error"]
    change.aqe()
    audit = change.json("mutate", "--base", "main")
    assert [each["detail"].rpartition("+ ")[2] for each in audit["findings"]] == [
        "if total >= 150:",
        "if total > 151:",
    ]
    assert (audit["metrics"]["mutants"], audit["notes"]) == (3, [])
    verdict = change.gate("--check", "mutation")
    assert (verdict["decision"], len(verdict["findings"])) == ("warn", 2)
    assert "mutation: 3 verdicts from earlier runs still held." in verdict["notes"]
    assert any(each["parts"]["mutants"] for each in change.json("brain", "tests")["tests"])
    change.edit("test_shop.py", "shipping(10)", "shipping(150)")
    change.aqe()
    assert len(change.json("mutate", "--base", "main")["findings"]) == 1


def test_kill_9_leaves_the_files_and_no_process(project):
    waits = (
        "import os, time\ndef f(x):\n    if x == 1:\n        return 1\n   "
        " os.mkdir(f'../{os.getpid()}')\n    time.sleep(600)\n"
    )
    project.write({"slow.py": waits, "test_slow.py": "import slow\ndef test_f(): assert slow.f(1)"})
    project.aqe()
    command = [sys.executable, "-m", "pytest_aqe", "mutate"]
    with subprocess.Popen(
        command, cwd=project.root, env=project.env, stderr=subprocess.DEVNULL
    ) as run:
        while not (forks := list(project.root.parent.glob("[0-9]*"))):
            assert run.poll() is None
            time.sleep(0.02)
        run.send_signal(signal.SIGKILL)
    assert (project.root / "slow.py").read_text() == waits
    with pytest.raises(ProcessLookupError):  # noqa: PT012
        for _ in range(1000):
            os.kill(int(forks[0].name), 0)
            time.sleep(0.02)


@pytest.mark.parametrize("module", ["textwrap", "fnmatch", "shlex", "colorsys"])
def test_every_mutant_is_other_code_on_the_same_lines(module):
    content = Path(__import__(module).__file__).read_bytes()
    source = Source("m.py", content)
    assert len({each.key for each in source.mutants}) == len(source.mutants) > 50
    for mutant in source.mutants[::3]:
        changed = mutant.applied(source.text)
        ast.parse(changed)
        assert changed != source.text
        assert changed.count(b"\n") == source.text.count(b"\n")
    saved = Source("m.py", b"\xef\xbb\xbf\r\n" + content.replace(b"\n", b"\r\n"))
    assert [each.key for each in saved.mutants] == [each.key for each in source.mutants]
