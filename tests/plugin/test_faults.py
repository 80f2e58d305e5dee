"""Whatever goes wrong, no test is fresh without a finished pass, and history stays whole."""

import os
import random
import resource
import signal
import sqlite3
import time
from contextlib import closing

import pytest

WAITS = """
    import os, pathlib, time, shop
    def test_waits():
        value = shop.price(1)
        pathlib.Path(os.environ["GATE"] + ".reached").touch()
        while not os.path.exists(os.environ["GATE"]):
            time.sleep(0.01)
        assert value == 3
"""


@pytest.fixture
def gate(shop, tmp_path_factory):
    """Holds a run inside its last test until the file exists."""
    path = tmp_path_factory.mktemp("gate") / "open"
    shop.env["GATE"] = str(path)
    shop.write({"test_waits.py": WAITS, "pyproject.toml": "[tool.aqe]\nreorder = false"})
    return path


def start_and_wait(project, gate):
    # A shell starts background jobs with Ctrl-C ignored, which the run would inherit.
    process = project.start(
        "--aqe", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    while not gate.with_suffix(".reached").exists():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.01)
    return process


def runs_in(project):
    return project.json("history")["runs"]


def test_ctrl_c_keeps_finished_passes_only(shop, gate):
    shop.edit("shop.py", "return 5", "return 2 + 3")
    process = start_and_wait(shop, gate)
    process.send_signal(signal.SIGINT)
    assert shop.finish(process).code == 2
    gate.touch()
    assert shop.aqe().names == {"test_waits"}


def test_kill_at_any_moment(shop):
    began = time.monotonic()
    shop.pytest("--aqe-all")
    whole, moments = time.monotonic() - began, random.Random(0)
    for attempt in range(12):
        shop.edit("shop.py", "count * ", "count * 2 * ")
        process = shop.start("--aqe")
        time.sleep(whole * moments.uniform(0.4, 1.6))
        process.kill()
        process.communicate()
        if attempt % 3 == 0:
            run = shop.aqe()
            assert run.failed == {"test_price.py::test_price"}
            assert "running everything" not in run.output
    assert runs_in(shop) >= 6


def test_file_edited_during_the_run(shop, gate):
    process = start_and_wait(shop, gate)
    shop.edit("shop.py", "count * 3", "count * 4")
    gate.touch()
    assert shop.finish(process).code == 0
    assert shop.aqe().failed == {"test_price.py::test_price", "test_waits.py::test_waits"}


def test_edit_that_pythons_bytecode_cache_misses(shop):
    del shop.env["PYTHONDONTWRITEBYTECODE"]
    shop.pytest("--aqe-all")
    source = shop.root / "shop.py"
    before = source.stat()
    shop.edit("shop.py", "count * 3", "count * 4")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shop.aqe().code == 0  # as under plain pytest, which runs the old code
    assert shop.aqe().failed == {"test_price.py::test_price"}


def test_two_runs_at_once(shop, gate):
    slow = start_and_wait(shop, gate)
    shop.edit("shop.py", "return 0", "return 1")
    assert shop.aqe("test_shipping.py").code == 1
    gate.touch()
    assert shop.finish(slow).code == 0
    assert shop.aqe().failed == {"test_shipping.py::test_large"}
    assert runs_in(shop) == 4


def test_crashed_worker(shop):
    shop.plugins.append("xdist")
    shop.write({"test_crash.py": "import os\ndef test_crash(): os._exit(1)"})
    for _ in range(2):
        assert shop.aqe("-n2").failed == {"test_crash.py::test_crash"}


def test_full_disk(shop):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    del shop.env["PYTEST_AQE_DEBUG"]
    shop.edit("shop.py", "return 5", "return 2 + 3")
    run = shop.aqe(preexec_fn=no_room)
    assert (run.code, run.failed) == (0, set())
    assert "this run was not stored" in run.output
    assert runs_in(shop) == 1
    assert shop.aqe().names == {"test_small"}


def test_locked_store(shop):
    with closing(sqlite3.connect(shop.root / ".aqe/state.db")) as db:
        db.execute("BEGIN EXCLUSIVE")
        run = shop.aqe()
    assert (run.code, len(run.ran)) == (0, 3)
    assert "running everything: the store cannot be used (database is locked)" in run.output
    assert shop.aqe().ran == []


def test_read_only_store(shop):
    """This byte of the header makes SQLite refuse to write, as permissions would not for root."""
    store = shop.root / ".aqe/state.db"
    content = bytearray(store.read_bytes())
    content[18] = 3
    store.write_bytes(content)
    run = shop.aqe()
    assert (run.code, len(run.ran)) == (0, 3)
    assert "readonly" in run.output
    assert store.read_bytes() == content


def test_store_from_a_newer_release_is_left_alone(shop):
    store = shop.root / ".aqe/state.db"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 999")
    before = store.read_bytes()
    run = shop.aqe()
    assert (run.code, len(run.ran)) == (0, 3)
    assert "from a newer release" in run.output
    assert store.read_bytes() == before


def test_damaged_evidence_is_set_aside_and_history_is_saved(shop):
    with closing(sqlite3.connect(shop.root / ".aqe/state.db")) as db, db:
        db.execute("UPDATE snapshots SET content = x'00'")
    run = shop.aqe()
    assert (run.code, len(run.ran)) == (0, 3)
    assert "the store was damaged and is kept as state.db.damaged-" in run.output
    assert runs_in(shop) == 2
    assert shop.aqe().ran == []


def test_state_folder_that_cannot_be_made(shop):
    del shop.env["PYTEST_AQE_DEBUG"]
    run = shop.aqe("--aqe-dir=shop.py/state")
    assert (run.code, len(run.ran)) == (0, 3)
    assert "running everything: the store cannot be used" in run.output


@pytest.mark.parametrize(
    "target",
    [
        "impact.changes.Changes.analyse",
        "record.state.StateWatch.check",
        "impact.commit.Commit._save",
        "plugin.items.signature",
        "plugin.invocation.Invocation.settings",
        "reports.sarif.to_sarif",
    ],
)
def test_a_fault_of_ours_changes_no_verdict(shop, target):
    del shop.env["PYTEST_AQE_DEBUG"]
    breaks = f"mock.patch('pytest_aqe.{target}', side_effect=KeyError).start()"
    shop.write({"../site-packages/fault.py": f"from unittest import mock\n{breaks}"})
    shop.edit("shop.py", "return 0", "return 1")
    shop.env["PYTEST_PLUGINS"] = "fault"
    run = shop.aqe()
    assert (run.code, run.failed) == (1, {"test_shipping.py::test_large"}), run.output
    assert "KeyError" in run.output
    del shop.env["PYTEST_PLUGINS"]
    assert shop.aqe().failed == {"test_shipping.py::test_large"}
