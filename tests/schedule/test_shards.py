"""Shards, and `aqe merge`."""

import copy
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_aqe.schedule import shards
from pytest_aqe.schedule.shards import FrozenPlan


def elsewhere(project, name, with_state=True):
    other = copy.copy(project)
    other.root = project.root.with_name(name)
    left_out = shutil.ignore_patterns(*(() if with_state else [".aqe"]))
    shutil.copytree(project.root, other.root, ignore=left_out)
    return other


def run_shards(project, count, *args):
    project.json("plan", "-o", "../plan.json")
    machines = [elsewhere(project, f"shard{n}") for n in range(1, count + 1)]
    runs = [
        each.pytest(f"--aqe-shard={n}/{count}", "--aqe-plan=../plan.json", *args)
        for n, each in enumerate(machines, 1)
    ]
    return runs, [str(each.root / ".aqe") for each in machines]


def test_shards_run_each_owed_test_once_and_merge_into_a_whole(wide):
    wide.write({"test_far.py": "def test_far(): pass\n"})
    wide.aqe()
    wide.edit("shop.py", "rate = 2", "# Lines move.\n    rate = 1")
    unsteady = """
        import random, pytest
        @pytest.mark.parametrize("n", [random.random()])
        def test_new(n): pass
    """
    wide.write({"test_new.py": unsteady})
    runs, folders = run_shards(wide, 3)
    assert [each.code for each in runs] == [0, 0, 0]
    ran = [nodeid for each in runs for nodeid in each.ran]
    assert len(ran) == len(set(ran)) == 41
    assert all(each.ran for each in runs)

    judge = elsewhere(wide, "judge", with_state=False)
    assert "these left no results: 1" in judge.json("merge", folders[2], folders[1])["incomplete"]
    assert judge.json("gate", codes=(1,))["weakest"] == "results"
    for _ in range(2):
        assert judge.json("merge", *folders)["incomplete"] is None
    verdict = judge.json("gate", "--base=main")
    assert (verdict["counts"]["ran"], verdict["counts"]["fresh"]) == (41, 1)
    assert verdict["metrics"]["patch_coverage"]["value"] == 100
    assert judge.json("history")["runs"] == 3
    merged = (judge.root / ".aqe/reports/coverage.lcov").read_text()

    assert [each for each in judge.aqe().ran if "test_new" not in each] == []
    assert (judge.root / ".aqe/reports/coverage.lcov").read_text() == merged
    judge.edit("shop.py", "rate * 5", "rate * 50")
    assert judge.aqe().failed == {"test_refund.py::test_refund[7]"}


def test_without_a_plan_shards_that_follow_in_one_folder_split_alike(wide):
    shutil.rmtree(wide.root / ".aqe")
    first, second = (wide.pytest(f"--aqe-shard={n}/2").ran for n in (1, 2))
    assert (len(first), len({*first, *second})) == (20, 40)
    assert "only shard 2 of 2" in wide.json("gate", codes=(1,))["blockers"][0]
    assert set(wide.pytest("--aqe-shard=1/2").ran) == set(first)
    wide.json("merge", ".aqe")
    assert wide.json("gate")["counts"]["ran"] == 40
    assert wide.aqe().ran == []


def test_an_empty_shard_passes_and_a_failure_outlives_the_merge(shop):
    shop.edit("shop.py", "count * 3", "count * 4")
    runs, folders = run_shards(shop, 2)
    assert [(each.code, len(each.ran)) for each in runs] == [(1, 1), (0, 0)]
    shop.json("merge", *folders)
    assert shop.json("gate", codes=(1,))["blockers"] == ["Failing tests: 1 test failed"]
    assert shop.aqe().names == {"test_price"}


@pytest.mark.parametrize("fault", ["never reported", "more than once", "different plans"])
def test_the_gate_wants_each_planned_test_exactly_once(shop, fault):
    (shop.root / ".aqe/state.db").unlink()
    _, folders = run_shards(shop, 2)
    file = shop.root.with_name("shard1") / ".aqe/shards/part-1.json"
    part = json.loads(file.read_text())
    tests = part[0]["tests"]
    if fault == "different plans":
        part[0]["scope"]["shard"]["plan"] = "another"
    else:
        tests[:1] = tests[:1] * 2 * (fault == "more than once")
    file.write_text(json.dumps(part))
    said = shop.cli("merge", *folders).stderr
    assert fault in said + shop.json("gate", codes=(1,))["blockers"][0]


def test_a_shard_borrows_the_tests_that_its_own_need(project):
    project.write(
        {
            "shop.py": "STOCK = {}\ndef count():\n    return len(STOCK)\n",
            "test_a.py": "import shop\ndef test_fill(): shop.STOCK['a'] = 1\n",
            "test_b.py": "import shop\ndef test_count(): assert shop.count() == 1\n",
        }
    )
    project.aqe()
    project.edit("shop.py", "len(STOCK)", "+len(STOCK)")
    runs, folders = run_shards(project, 2)
    assert [each.code for each in runs] == [0, 0]
    project.json("merge", *folders)
    assert project.json("gate")["counts"]["tests"] == 2


PLANS = st.dictionaries(
    st.from_regex(r"[a-d]\.py::[XY]::t[1-9]", fullmatch=True),
    st.tuples(st.floats(0.001, 9), st.sampled_from([[], ["db"]])),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(PLANS, st.integers(1, 5))
def test_a_split_is_whole_even_and_the_same_in_any_order(owed, count):
    plan = FrozenPlan(owed, {"db": 2.0}, is_timed=True)
    split = shards.split(plan, count)
    assert sorted(nodeid for each in split for nodeid in each) == sorted(owed)
    assert split == shards.split(plan._replace(owed=dict(reversed(owed.items()))), count)
    own = [seconds for seconds, _ in owed.values()]
    assert max(map(plan.seconds, split)) <= 1.05 * (sum(own) / count + max(own, default=0)) + 4
    for nodeid in (*owed, "new.py::test", "a.py::X::t1[new]"):
        assert sum(shards.share(plan, n + 1, count).owns(nodeid) for n in range(count)) == 1


def test_the_suggested_count_meets_the_target():
    plan = FrozenPlan({f"t{n}.py::t": (10.0, ["db"]) for n in range(60)}, {"db": 20.0})
    assert (shards.suggest(plan, 120), shards.suggest(plan, 1000)) == (6, 1)
    assert max(map(plan.seconds, shards.split(plan, shards.suggest(plan, 1)))) == 30
