"""--aqe-retries."""

from collections import Counter
from xml.etree import ElementTree

import pytest

SCOPES = ("function", "class", "module", "package", "session")
PHASES = ("setup", "call", "teardown", "subtest")
# Each test fails once in one phase. Every set-up and teardown is written to a log.
HELPER = """
    import os, pathlib
    seen = set()

    def once(key):
        if key not in seen:
            seen.add(key)
            raise RuntimeError(f"first try of {key}")

    def log(*words):
        with open(pathlib.Path(__file__).parents[1] / "log", "a") as file:
            print(os.getpid(), *words, file=file)
"""
CASE = """
    import pytest
    from helper import log, once

    @pytest.fixture(scope="{scope}")
    def rig_{name}(request):
        log("up {name}")
        request.addfinalizer(lambda: log("down {name}"))
        if "{phase}" == "setup":
            once("{name}")
        yield
        if "{phase}" == "teardown":
            once("{name}")

    @pytest.mark.usefixtures("rig_{name}")
    class TestCase:
        def test_one(self, request):
            assert not vars(self), "self has outlived an attempt"
            self.used = True
            if "{phase}" == "call":
                once("{name}")
            if "{phase}" == "subtest":
                with request.getfixturevalue("subtests").test():
                    once("{name}")
        {other}
"""


@pytest.mark.parametrize("more", [[], ["-n2"], ["--maxfail=1"]], ids=["plain", "xdist", "maxfail"])
def test_each_set_up_gets_one_teardown_for_every_scope_and_phase(project, more):
    project.plugins.append("xdist")
    files = {"helper.py": HELPER, "pyproject.toml": "[tool.aqe]\nretry_budget = 200\n"}
    phases = PHASES if hasattr(pytest, "Subtests") else PHASES[:3]
    cases = [(s, p, last) for s in SCOPES for p in phases for last in ("last", "first")]
    for scope, phase, place in cases:
        name, other = f"{scope}_{phase}_{place}", "def test_two(self): pass" * (place == "first")
        files[f"{name}/__init__.py"] = ""
        files[f"{name}/test_it.py"] = CASE.format(scope=scope, phase=phase, name=name, other=other)
    # These end with the session, where only its last test could be tried again.
    files = {k: v for k, v in files.items() if not k.startswith(("session_teard", "package_teard"))}
    project.write(files)
    run = project.pytest("--aqe-retries=2", *more)
    assert run.code == 0, run.output
    events = Counter(
        tuple(line.split()) for line in (project.root.parent / "log").read_text().splitlines()
    )
    for (process, event, name), times in events.items():
        assert times == events[process, {"up": "down", "down": "up"}[event], name]
        scope, phase, _ = name.split("_")
        if scope != "function" and phase in ("call", "subtest"):
            assert times == 1, f"{name} was set up again"
    if "-n2" not in more:
        assert project.report["run"]["flaky"] == len(cases) - 4
        assert f"{len(cases) - 4} flaky" in run.output


def test_a_session_fixture_whose_teardown_fails_once_and_a_unittest_class(project):
    tests = """
        import pytest, unittest
        from helper import log, once

        @pytest.fixture(scope="session", autouse=True)
        def rig():
            log("up")
            yield
            log("down")
            once("session")

        class Case(unittest.TestCase):
            @classmethod
            def setUpClass(cls): log("class")
            def setUp(self): once("setUp")
            def test_a(self): once("call")
            def test_b(self):
                with self.subTest():
                    once("subtest")

        def test_last(): pass
    """
    project.write({"helper.py": HELPER, "test_a.py": tests})
    assert project.pytest("--aqe-retries=2").code == 0
    events = [line.split()[1] for line in (project.root.parent / "log").read_text().splitlines()]
    assert events == ["up", "class", "down", "up", "down"]
    assert [len(each["failures"]) for each in project.report["tests"]] == [2, 1, 1]


COUNTING = """
    import itertools, pytest
    tries = itertools.count(1)
    @pytest.mark.parametrize("n", range(3))
    def test_never(n): raise ValueError(f"try {next(tries)}")
"""


def test_the_first_failure_is_shown_first_and_the_budget_holds(project):
    project.write({"test_a.py": COUNTING, "pyproject.toml": "[tool.aqe]\nretry_budget = 3\n"})
    run = project.pytest("--aqe-retries=2", "--junitxml=../own.xml")
    assert (run.code, "3 failed, 3 retried" in run.output) == (1, True)
    assert run.output.index("ValueError: try 1") < run.output.index("ValueError: try 3")
    first = project.report["tests"][0]
    assert [each["message"][-1] for each in (first["failure"], *first["failures"])] == [*"1123"]
    assert len(ElementTree.parse(project.root.parent / "own.xml").findall(".//testcase")) == 3


def test_no_double_retries_beside_rerunfailures(project):
    project.plugins.append("rerunfailures")
    project.write({"test_a.py": COUNTING})
    project.pytest("--aqe-retries=5", "--reruns=1")
    assert [len(each["failures"]) for each in project.report["tests"]] == [2, 2, 2]


def test_each_attempt_has_its_own_timeout(project):
    project.plugins.append("timeout")
    project.write({"test_a.py": "import time\ndef test_hangs(): time.sleep(200)\n"})
    assert project.pytest("--aqe-retries=1", "--timeout=0.2").code == 1
    assert all("Timeout" in each["message"] for each in project.report["tests"][0]["failures"])
