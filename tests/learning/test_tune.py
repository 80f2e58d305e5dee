"""`aqe history import` and `aqe tune`."""

import random

from pytest_aqe.learning.model import SKIPPABLE, Parameters, Signs
from pytest_aqe.learning.tuning import History


def junit(day, results):
    cases = "".join(
        f'<testcase classname="{group}" name="{name}" time="{seconds}">'
        f"{'<failure/>' * failed}</testcase>"
        for (group, name), (seconds, failed) in results.items()
    )
    return f'<testsuite timestamp="2026-01-01T00:{day:02}:00+00:00">{cases}</testsuite>'


def test_imported_history_orders_tests_but_makes_none_fresh(project):
    project.write({"a.py": "def f():\n    return 1\n"})
    tests = "import a\nclass TestA:\n    def test_calm(self): a.f()\ndef test_shaky(): a.f()\n"
    project.write({"tests/test_a.py": tests})
    project.pytest("--junitxml=../own.xml")
    shaky = {("tests.test_a", "test_shaky"): (0.001, True), ("tests.test_gone", "test"): (1, False)}
    project.write({"../old.xml": junit(1, shaky)})
    seeded = project.json("history", "import", "../own.xml", "../old.xml")
    assert seeded == {"runs": 2, "tests": 2, "already_there": 0, "unmatched": 1}
    assert project.json("history", "import", "../old.xml")["runs"] == 0
    assert project.cli("history", "import", "a.py").returncode == 2
    assert len(project.aqe().ran) == 2
    project.edit("a.py", "1", "2")
    chances = {each["id"]: each["chance"] for each in project.json("plan")["owed"]}
    assert chances["tests/test_a.py::test_shaky"] > chances["tests/test_a.py::TestA::test_calm"]


def test_tuning_is_adopted_where_it_wins_and_can_be_undone(project):
    project.write({"test_a.py": ""})
    draw, failed = random.Random(0), set()
    for day in range(50):
        # Here a test that has just failed is mended, and so is the least likely to fail.
        failed = {n for n in range(20) if n not in failed and draw.random() < 0.7}
        results = {("test_a", f"test_{n}"): (1, n in failed) for n in range(20)}
        project.write({f"../old/{day}.xml": junit(day, results)})
    files = sorted(map(str, project.root.with_name("old").iterdir()))
    project.json("history", "import", *files[:5])
    assert project.json("tune")["action"] == "too little history"
    project.json("history", "import", *files)
    assert project.json("tune", "--dry-run")["log"] == []
    tuned = project.json("tune")
    assert tuned["action"] == "adopted"
    assert tuned["trial"]["apfdc_after"] > tuned["trial"]["apfdc_before"] + 0.2
    assert tuned["trial"]["brier_after"] < tuned["trial"]["brier_before"]
    undone = project.json("tune", "--undo")
    assert (undone["parameters"], undone["log"][0]["is_undone"]) == (Parameters().to_json(), True)
    assert project.cli("tune", "--undo").returncode == 3


def test_a_replay_never_learns_from_tests_that_the_policy_would_not_have_run():
    signs = list(Signs(known=1))
    rows = [
        ["quick", "passed", 1, signs],
        ["slow", "failed", 9, signs],
        ["x", "failed", 1, SKIPPABLE],
    ]

    def failures_seen(share):
        return [step.failed.sum() for step in History([rows] * 3, share).replay(Parameters())]

    assert (failures_seen(1), failures_seen(0.05)) == ([1, 1, 1], [0, 0, 0])
