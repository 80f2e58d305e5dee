"""Each rule of the gate, tripped by a real change."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

UNTESTED = "def price(count):\n    if count < 0:\n        count = -count\n        count += 0"


def missed(verdict):
    return {name for name, each in verdict["metrics"].items() if each["status"] == "missed"}


def test_a_harmless_change_deploys(change):
    change.edit("shop.py", "count * 3", "3 * count")
    change.aqe()
    verdict = change.gate()
    assert (verdict["decision"], verdict["confidence"]) == ("deploy", 1)
    assert verdict["blockers"] == verdict["warnings"] == []
    assert verdict["weakest"] == "patch_coverage"
    assert (verdict["counts"]["ran"], verdict["counts"]["fresh"]) == (1, 2)


def test_failures_block_and_those_of_the_base_are_told_apart(change):
    change.on_main({"test_old.py": "def test_old():\n    assert 0\n"})
    change.git("mv", "test_old.py", "test_moved.py")
    change.edit("shop.py", "count * 3", "count * 4")
    change.aqe()
    verdict = change.gate()
    assert (verdict["decision"], verdict["weakest"]) == ("block", "failures")
    new, old = verdict["failures"]
    assert (new["id"], new["failed_on_base"]) == ("test_shop.py::test_price", False)
    assert (old["id"], old["failed_on_base"]) == ("test_moved.py::test_old", True)
    again = subprocess.run(
        ["sh", "-c", f'pytest() {{ {" ".join(change.command())} "$@"; }}; {new["reproduce"]}'],
        cwd=change.root,
        env=change.env,
        capture_output=True,
    )
    assert b"1 failed" in again.stdout


def test_coverage_warns_until_it_is_set_and_the_change_cannot_unset_it(change):
    change.edit("shop.py", "def price(count):", UNTESTED)
    change.aqe()
    verdict = change.gate()
    assert (verdict["decision"], missed(verdict)) == ("warn", {"patch_coverage", "coverage_drop"})
    patch = verdict["metrics"]["patch_coverage"]
    assert [round(patch[key]) for key in ("value", "threshold", "margin")] == [33, 80, -47]
    assert verdict["uncovered"] == [{"path": "shop.py", "first_line": 3, "last_line": 4}]

    change.git("stash")
    change.on_main({"pyproject.toml": "[tool.aqe.gate]\npatch_coverage = 80\n"})
    change.git("stash", "pop")
    change.write({"pyproject.toml": "[tool.aqe.gate]\npatch_coverage = 10\n"})
    change.aqe()
    verdict = change.gate()
    assert (verdict["decision"], verdict["weakest"]) == ("block", "patch_coverage")
    assert "settings differ from the base's" in verdict["notes"][0]


@pytest.mark.parametrize(
    "settings", ["[run]\nomit = shop.py\n", "[report]\nexclude_also =\n  count < 0\n"]
)
def test_coverage_exclusions_come_from_the_base(change, settings):
    change.edit("shop.py", "def price(count):", UNTESTED)
    change.write({".coveragerc": settings})
    change.aqe()
    assert change.json("coverage", "--base", "main")["patch"]["lines"] == 0
    verdict = change.gate()
    assert round(verdict["metrics"]["patch_coverage"]["value"]) == 33
    assert "coverage settings differ" in verdict["notes"][0]


def test_a_new_pragma_is_named(change):
    change.edit("shop.py", "def price(count):", UNTESTED.replace("0:", "0:  # pragma: no cover"))
    change.aqe()
    assert change.gate()["notes"] == ["The change exempts code from coverage at shop.py:2."]


def test_removed_skipped_and_slower_tests_but_not_moved_ones(change):
    change.on_main({"test_more.py": "def test_moves(): pass\ndef test_goes(): pass\n"})
    (change.root / "test_more.py").unlink()
    change.write({"test_elsewhere.py": "def test_moves(): pass\n"})
    change.edit(
        "test_shop.py", "def test_small", "import pytest\n@pytest.mark.skip\ndef test_small"
    )
    change.edit(
        "shop.py", "return count * 3", "__import__('time').sleep(0.7)\n    return count * 3"
    )
    change.aqe()
    metrics = change.gate()["metrics"]
    assert metrics["tests_removed"]["details"] == ["test_more.py::test_goes"]
    assert metrics["tests_skipped"]["details"] == ["test_shop.py::test_small"]
    assert metrics["slower_tests"]["details"][0].startswith("test_shop.py::test_price")
    assert {metrics[n]["status"] for n in ("tests_removed", "tests_skipped")} == {"missed"}


def test_trends_over_the_recorded_commits(change):
    with closing(sqlite3.connect(change.root / ".aqe/state.db")) as db, db:
        for day in range(6):
            summary = {"lines": 100, "covered_lines": 100, "suite_seconds": 60 + 20 * day}
            row = str(day), 2e9 + day, json.dumps(summary)
            db.execute("INSERT INTO baselines VALUES (1, ?, 'pytest', ?, ?, NULL)", row)
    change.edit("shop.py", "def price(count):", UNTESTED)
    change.aqe()
    assert missed(change.gate(base=None)) == {"coverage_trend", "duration_trend"}


def test_a_rule_that_is_set_blocks_when_it_cannot_be_measured(change):
    change.on_main({"pyproject.toml": "[tool.aqe.gate]\ntests_removed = 0\n"})
    (change.root / ".aqe/state.db").unlink()
    change.edit("shop.py", "count * 3", "3 * count")
    change.aqe()
    verdict = change.gate()
    assert verdict["blockers"][0].startswith("Tests removed is not measured")
    assert verdict["confidence"] < 1


def test_an_older_commit_stands_in_for_a_base_with_no_run(change):
    change.git("checkout", "-q", "main")
    change.git("commit", "--allow-empty", "-qm", "later")
    change.git("checkout", "-qB", "topic")
    change.edit("shop.py", "count * 3", "3 * count")
    change.aqe()
    assert "which is 1 commit older" in change.gate()["notes"][0]


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("patch_covrage = 80", "did you mean 'patch_coverage'"),
        ("patch_coverage = 800", "from 0 to 100"),
        ("coverage_drop = nan", "from 0 up"),
        ("warn_only = ['failures']", "must be a list out of"),
    ],
)
def test_bad_settings_are_named_and_leave_a_verdict_that_blocks(change, setting, said):
    change.write({"pyproject.toml": f"[tool.aqe.gate]\n{setting}\n"})
    done = change.cli("gate")
    assert (done.returncode, said in done.stderr) == (2, True)
    assert json.loads((change.root / ".aqe/reports/gate.json").read_text())["decision"] == "block"


def test_a_plugins_check_and_rule_join_the_gate(change):
    site = "../site-packages/"
    change.write(
        {
            site + "todo-1.dist-info/METADATA": "Name: todo\nVersion: 1\n",
            site + "todo-1.dist-info/entry_points.txt": "[pytest_aqe]\ntodo = todo\n",
            site + "todo.py": """
                from pytest_aqe.findings import Check, Finding, Rule
                from pytest_aqe.hooks import hookimpl
                from pytest_aqe.verdict import GateRule, Reading

                def look(request):
                    lines = (request.root / "NOTES").read_text().splitlines()
                    rule = Rule("todo", "Work is left", "Do it.")
                    return [Finding(rule, "error", s, "NOTES", n, s) for n, s in enumerate(lines)]

                @hookimpl
                def aqe_checks():
                    return [Check("todo", look)]

                @hookimpl
                def aqe_gate_rules():
                    return [GateRule("size", "Size", lambda f: Reading(len(f.changed or ()), ""))]
            """,
        }
    )
    settings = "[tool.aqe.gate]\nchecks = ['todo']\nsize = 1\n"
    change.on_main({"pyproject.toml": settings, "NOTES": "old\n"}, "--json")
    change.write({"NOTES": "new\nold\n", "OTHER": ""})
    verdict = change.gate()
    assert missed(verdict) == {"new_errors", "size"}
    assert [each["message"] for each in verdict["findings"]] == ["new"]
    (change.root / "NOTES").unlink()
    assert "the check todo did not run: FileNotFoundError" in change.gate()["blockers"][0]
