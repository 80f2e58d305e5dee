"""--aqe-all scores the selection, and a miss heals itself."""

import pytest

HIDDEN = """
    import ctypes
    getenv = ctypes.CDLL(None).getenv  # which no Python code can see
    def test_hidden(): assert not getenv(b"BROKEN")
"""


@pytest.fixture
def missing(shop):
    shop.write({"test_hidden.py": HIDDEN})
    shop.aqe()
    shop.env["BROKEN"] = "1"
    assert shop.aqe().code == 0
    run = shop.pytest("--aqe-all")
    assert (run.code, len(run.ran)) == (1, 4)
    assert "selection would have skipped 4 tests" in run.output
    assert shop.report["run"]["unexplained"] == 1
    return shop


def test_failing_again_is_a_miss_and_the_test_then_always_runs(missing):
    assert "selection missed this failure" in missing.aqe().output
    del missing.env["BROKEN"]
    assert missing.aqe().code == 0
    assert missing.aqe().names == {"test_hidden"}
    history = missing.json("history")
    assert (history["misses"], history["miss_rate"]) == (1, 1.0)
    assert "Miss rate: 100.0% (1 of 1 failure" in missing.cli("history").stdout

    assert missing.json("history", "clear-misses")["tests"] == ["test_hidden.py::test_hidden"]
    assert missing.aqe().ran == []


def test_passing_next_time_is_flaky(missing):
    del missing.env["BROKEN"]
    assert "flaky" in missing.aqe().output
    assert missing.aqe().ran == []
    history = missing.json("history")
    assert (history["misses"], history["flaky"], history["miss_rate"]) == (0, 1, None)


def test_repeated_misses_switch_skipping_off(missing):
    missing.write({"pyproject.toml": "[tool.aqe]\nmiss_limit = 1"})
    missing.aqe()
    run = missing.aqe()
    assert len(run.ran) == 4
    assert "running everything: selection missed" in run.output


def test_failure_that_selection_would_catch_is_no_miss(shop):
    shop.edit("shop.py", "return 0", "return 1")
    shop.pytest("--aqe-all")
    assert (shop.report["run"]["would_skip"], shop.report["run"]["unexplained"]) == (2, 0)
    assert shop.json("history")["miss_rate"] == 0
