"""coverage.lcov holds the whole suite's coverage, or is not there."""

import subprocess
import sys

import pytest

APP = """
    import contextlib

    def walk(items):
        total = 0
        for item in items:
            if item is None:
                continue
            elif (
                item > 5
                and item % 2
            ):
                break
            total += item
        else:
            total += 100
        return total

    def guarded(x):
        with contextlib.suppress(KeyError):
            if x:
                raise KeyError
        try:
            while x < 2:
                x += 1
        finally:
            x = 0
        match x:
            case 1:
                return "one"
            case _:
                return "other"

    def unused():  # pragma: no cover
        return 1
"""
TESTS = """
    from app.core import guarded, walk
    def test_skips(): assert walk([None, 1]) == 101
    def test_breaks(): assert walk([7]) == 0
    def test_guarded(): assert guarded(0) == "other"
"""


def parse(text):
    """For each file: its covered lines, its missed lines, and the branches taken from each line."""
    files = {}
    for row in text.splitlines():
        kind, _, rest = row.partition(":")
        fields = rest.split(",")
        if kind == "SF":
            covered, missed, taken = files[rest] = set(), set(), []
        elif kind == "DA":
            (missed if fields[1] == "0" else covered).add(int(fields[0]))
        elif kind == "BRDA":
            taken.append((int(fields[0]), fields[-1] == "1"))
            taken.sort()
    return {name: each for name, each in files.items() if any(each)}


def ours(project):
    return parse((project.root / ".aqe/reports/coverage.lcov").read_text())


def coverage_pys(project):
    for args in (["run", "-m", "pytest", "-q"], ["lcov", "-q", "-o", "../truth.lcov"]):
        command = [sys.executable, "-m", "coverage", *args]
        subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    return parse((project.root.parent / "truth.lcov").read_text())


@pytest.fixture
def app(project):
    project.write(
        {
            "app/__init__.py": "",
            "app/core.py": APP,
            "app/idle.py": "def never():\n    return 1\n",
            "test_core.py": TESTS,
            "test_lazy.py": "def test_lazy():\n    import app.lazy\n",
            "app/lazy.py": "SIZE = 1\n",
            ".coveragerc": "[run]\nbranch = True\nsource = app\n",
        }
    )
    return project


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_partial_runs_give_what_coverage_py_gives_for_a_whole_one(app, workers):
    app.plugins.append("xdist")
    edits = [
        ("app/core.py", "", ""),
        ("app/core.py", "", ""),
        ("app/core.py", "def walk", "# Lines move.\n\ndef walk"),
        ("app/core.py", "total += 100", "extra = 100\n        total += extra"),
        ("test_core.py", "def test_breaks", "def no_longer_a_test"),
        ("test_lazy.py", "import app.lazy", "pass"),
    ]
    for edit in edits:
        app.edit(*edit)
        assert app.aqe(*workers).code == 0
        assert ours(app) == coverage_pys(app), edit


def test_report_tells_measured_from_carried(app):
    app.aqe()
    app.edit("app/core.py", "total += 100", "total += 50 + 50")
    app.aqe()
    figures = app.report["coverage"]
    assert figures["carried_lines"] > 0 < figures["measured_lines"]
    assert figures["carried_lines"] + figures["measured_lines"] == figures["covered_lines"]


@pytest.mark.parametrize("args", [["-k", "lazy"], ["test_lazy.py"]])
def test_a_partial_figure_is_never_shown_as_the_suites(app, args):
    app.aqe()
    app.edit("app/core.py", "total = 0", "total = 1")
    run = app.aqe(*args)
    assert "the suite's coverage is not measured" in run.output
    assert not (app.root / ".aqe/reports/coverage.lcov").exists()


def test_first_run_of_one_file_is_not_the_suite(app):
    app.aqe("test_lazy.py")
    assert app.report["coverage"]["status"] == "not measured"


def test_without_settings_test_files_stay_out(app):
    (app.root / ".coveragerc").unlink()
    app.aqe()
    assert ours(app).keys() == {"app/core.py", "app/idle.py", "app/lazy.py"}


def test_faulty_coverage_settings_do_not_stop_selection(app):
    app.write({".coveragerc": "[report]\nexclude_lines = (\n"})
    assert "coverage.py says" in app.aqe().output
    assert app.aqe().ran == []
