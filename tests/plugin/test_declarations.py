"""Inputs that cannot be seen, and what the user can say about them."""

import pytest

SHELL_TEST = """
    import pytest, subprocess
    {mark}
    def test_script(): subprocess.run(["sh", "tools/check.sh"], check=True)
"""


def shell_project(project, mark="", settings=""):
    project.write(
        {
            "tools/check.sh": "exit 0",
            "test_a.py": SHELL_TEST.format(mark=mark),
            "pyproject.toml": f"[tool.aqe]\n{settings}",
        }
    )
    assert project.aqe().code == 0


def test_unseen_input_is_always_owed_and_why_says_so(project):
    shell_project(project)
    assert project.aqe().names == {"test_script"}
    assert "the program sh, which cannot be checked" in project.cli("why", "test_a.py").stdout


@pytest.mark.parametrize(
    "declared",
    [
        {"mark": "@pytest.mark.aqe(inputs=['tools'])"},
        {"settings": "inputs.'test_a.py' = ['*/*.sh']"},
    ],
)
def test_declared_inputs_stand_in_for_unseen_ones(project, declared):
    shell_project(project, **declared)
    assert project.aqe().ran == []
    project.edit("tools/check.sh", "0", "1")
    assert project.aqe().code == 1


def test_ignored_program_counts_as_part_of_the_rig(project):
    shell_project(project, settings="ignore_inputs = ['sh']")
    assert project.aqe().ran == []


def test_declared_variable(project):
    shell_project(project, mark="@pytest.mark.aqe(inputs=[], env=['MODE'])")
    assert project.aqe().ran == []
    assert project.aqe(env=project.env | {"MODE": "loud"}).names == {"test_script"}


def test_asking_for_the_platform_does_not_read_the_whole_environment(project):
    project.write({"test_a.py": "import platform\ndef test_it(): assert platform.architecture()"})
    project.write({"pyproject.toml": "[tool.aqe]\nignore_inputs = ['file']"})
    project.aqe()
    project.env["BUILD_NUMBER"] = "2"
    assert not project.aqe().names


def test_always_by_marker_or_setting(shop):
    shop.edit("test_price.py", "def test", "import pytest\n@pytest.mark.aqe(always=True)\ndef test")
    shop.write({"pyproject.toml": "[tool.aqe]\nalways_run = ['*::test_large']"})
    shop.aqe("--strict-markers")
    assert shop.aqe("--strict-markers").names == {"test_price", "test_large"}


def test_wrong_marker_argument_is_named(project):
    project.write({"test_a.py": "import pytest\n@pytest.mark.aqe(inputs='a')\ndef test_it(): pass"})
    run = project.aqe()
    assert run.code == 4
    assert "not inputs='a'" in run.output


def test_other_host_is_unseen_but_loopback_is_part_of_the_rig(project):
    project.write(
        {
            "test_a.py": """
                import socket, sys
                def test_remote():
                    # Only the event that a connection raises, so that nothing leaves the machine.
                    sys.audit("socket.connect", None, ("service.example", 80))
                def test_local():
                    with socket.create_server(("127.0.0.1", 0)) as server:
                        socket.create_connection(server.getsockname()).close()
            """
        }
    )
    project.aqe()
    assert project.aqe().names == {"test_remote"}


def test_child_that_leaves_no_record_is_unseen(project):
    project.write(
        {
            "test_a.py": """
                import subprocess, sys
                def test_bare(): subprocess.run([sys.executable, "-c", "1"], env={}, check=True)
                def test_followed(): subprocess.run([sys.executable, "-c", "1"], check=True)
            """
        }
    )
    project.aqe()
    assert project.aqe().names == {"test_bare"}


def test_a_child_that_is_terminated_while_it_writes_its_record_loses_nothing(project):
    project.write(
        {
            "work.py": "def double(n):\n    return 2 * n\n",
            "child.py": """
                import os, signal, work
                from pytest_aqe.record.trace import Trace
                assert work.double(1) == 2
                add = Trace.add_lines
                def interrupted(*args):
                    Trace.add_lines = add
                    signal.raise_signal(signal.SIGTERM)
                    add(*args)
                Trace.add_lines = interrupted
            """,
            "test_a.py": """
                import signal, subprocess, sys
                def test_child():
                    assert subprocess.call([sys.executable, "child.py"]) == -signal.SIGTERM
            """,
        }
    )
    assert project.aqe().code == 0
    assert project.aqe().ran == []
    project.edit("work.py", "2 * n", "3 * n")
    assert project.aqe().failed == {"test_a.py::test_child"}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool_workers_are_followed(project, method):
    project.write(
        {
            "work.py": "def double(n):\n    return 2 * n\n",
            "test_a.py": f"""
                import multiprocessing, work
                def test_pool():
                    with multiprocessing.get_context({method!r}).Pool(1) as pool:
                        assert pool.map(work.double, [1]) == [2]
                def test_later(): assert True
            """,
        }
    )
    assert project.aqe().code == 0
    assert project.aqe().ran == []
    project.edit("work.py", "2 * n", "3 * n")
    assert project.aqe().failed == {"test_a.py::test_pool"}
