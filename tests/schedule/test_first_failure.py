"""The likeliest tests run first, and before the files of the others are collected."""

import socket
import subprocess
import sys

import pytest

ODD_ONE = "test_refund.py::test_refund[7]"
LOGGING = """
    import os

    def pytest_collectreport(report):
        if report.result and report.nodeid.endswith(".py"):
            print("\\nEVENT collected")

    def pytest_runtest_logreport(report):
        if report.when == "call":
            print("\\nEVENT ran", getattr(report, "worker_id", ""), report.nodeid)
"""


def events(run):
    return [line.split()[1:] for line in run.output.splitlines() if line.startswith("EVENT")]


@pytest.fixture
def logged(wide):
    wide.write({"../site-packages/logs.py": LOGGING})
    wide.plugins.append("logs")
    wide.edit("shop.py", "rate = 2", "rate = 3")
    return wide


def test_the_lead_runs_before_the_rest_is_collected_and_all_run_once(logged):
    run = logged.aqe("-s")
    assert (run.failed, len(run.ran)) == ({ODD_ONE}, 40)
    assert run.ran.index(ODD_ONE) < 8
    kinds = [each[0] for each in events(run)]
    assert (kinds.count("collected"), kinds.count("ran")) == (4, 40)
    assert "collected" in kinds[kinds.index("ran") :]
    assert logged.report["coverage"]["status"] == "whole"
    logged.edit("shop.py", "rate * 5", "rate")
    assert logged.aqe().ran == [ODD_ONE]


def test_what_a_first_failure_leaves_uncollected_stays_owed(logged):
    logged.edit("shop.py", "rate = 3", "rate = -1 / 0")
    assert logged.aqe("-x").code == 1
    assert logged.report["run"]["ran"] + logged.report["run"]["owed"] == 40
    logged.edit("shop.py", "-1 / 0", "1")
    assert len(logged.aqe().ran) == 40


def test_a_file_that_can_no_longer_be_collected_still_exits_2(wide):
    wide.edit(
        "test_rent.py", "import pytest, shop", "import pytest, shop, posix\nposix.stat('gone')"
    )
    wide.write({"gone": ""})
    wide.aqe()
    (wide.root / "gone").unlink()  # which no audit event or wrapper has seen it read
    wide.edit("shop.py", "rate = 2", "rate = 1")
    assert wide.aqe().code == wide.pytest().code == 2


def test_a_hook_that_mixes_files_sees_them_all_at_once(logged):
    hook = "def pytest_collection_modifyitems(items): items.sort(key=lambda each: each.name[-2])"
    logged.write({"conftest.py": hook})
    logged.aqe()
    logged.edit("shop.py", "rate = 3", "rate = 1")
    kinds = [each[0] for each in events(logged.aqe("-s"))]
    assert kinds[:4] == ["collected"] * 4


def test_ordering_and_selection_each_switch_off_alone(logged):
    logged.write({"pyproject.toml": "[tool.aqe]\nreorder = false\n"})
    assert logged.aqe().ran == logged.pytest().ran
    logged.write({"pyproject.toml": "[tool.aqe]\neffort = 'everything'\n"})
    run = logged.aqe()
    assert (len(run.ran), run.ran[0]) == (40, ODD_ONE)


def test_each_worker_starts_on_the_likeliest_tests(logged):
    logged.plugins.append("xdist")
    logged.aqe("-n2")
    logged.edit("shop.py", "rate = 3", "rate = 1")
    planned = [each["id"] for each in logged.json("plan")["owed"]]
    firsts = {worker: nodeid for _, worker, nodeid in reversed(events(logged.aqe("-n2")))}
    assert set(firsts.values()) == {planned[0], planned[2]}


def test_socket_workers_record_and_select(wide, tmp_path_factory):
    wide.plugins.append("xdist")
    wide.write({"pytest.ini": "[pytest]\npythonpath = .\n"})
    remote = tmp_path_factory.mktemp("remote")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def run():
        command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
        with subprocess.Popen(command, cwd=remote, env=wide.env, stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            try:
                return wide.aqe(
                    "--dist=load",
                    f"--tx=socket={address}",
                    f"--rsyncdir={wide.root}",
                    str(wide.root),
                )
            finally:
                server.kill()

    assert run().code == 0
    wide.edit("shop.py", "rate * 5", "rate * 6")
    done = run()
    assert (done.ran, done.failed) == ([ODD_ONE], {ODD_ONE})
