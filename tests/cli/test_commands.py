import json

import pytest


def test_plan_lists_owed_tests_and_runs_none(shop):
    shop.edit("shop.py", "return 0", "return 1")
    shop.write({"test_new.py": "def test_new(): assert False"})
    plan = shop.json("plan")
    assert {each["id"]: each["reason"]["kind"] for each in plan["owed"]} == {
        "test_shipping.py::test_large": "edit",
        "test_new.py::test_new": "new",
    }
    assert plan["unaffected"] == 2
    assert shop.json("history")["runs"] == 1
    assert "1 test owed" in shop.cli("plan", "--", "-k", "large").stdout


def test_why_quotes_the_changed_line(shop):
    shop.edit("shop.py", "return 0", "return 1")
    said = shop.cli("why", "test_shipping.py").stdout
    assert "test_large is owed: it ran shop.py:6, which changed.\n      6 | return 1" in said
    assert "test_small is not owed" in said


def test_why_names_the_nearest_test(shop):
    done = shop.cli("why", "test_price.py::test_prize")
    assert done.returncode == 2
    assert "did you mean 'test_price.py::test_price'?" in done.stderr


def test_commands_work_from_a_subfolder(shop):
    (shop.root / "docs").mkdir()
    done = shop.cli("why", "../test_price.py", cwd=shop.root / "docs")
    assert "test_price.py::test_price is not owed" in done.stdout


def test_plan_shows_a_collection_error(shop):
    shop.edit("shop.py", "return 0", "return 0 +")
    done = shop.cli("plan", "--json")
    assert done.returncode == 3
    assert "SyntaxError" in json.loads(done.stdout)["error"]


def test_history_without_a_store_says_what_to_do(project):
    done = project.cli("history")
    assert done.returncode == 3
    assert "run `pytest --aqe` first" in done.stderr


def test_history_does_not_invent_a_miss_rate(shop):
    assert "Miss rate: not measured" in shop.cli("history").stdout


@pytest.mark.parametrize("command", [[], ["plan"], ["why"], ["history", "clear-misses"]])
def test_help(project, command):
    done = project.cli(*command, "--help")
    assert done.returncode == 0
    assert ("--json" if command else "plan ") in done.stdout


def test_completion(project):
    assert "_AQE_COMPLETE" in project.cli("completion", "bash").stdout
    asking = {"_AQE_COMPLETE": "bash_complete", "COMP_WORDS": "aqe hi", "COMP_CWORD": "1"}
    assert project.cli(env=project.env | asking).stdout == "plain,history\n"
