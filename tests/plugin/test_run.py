"""What a user sees of a run."""

import shutil
import subprocess
import sys

import pytest


def test_second_run_executes_nothing_and_exits_0(shop):
    run = shop.aqe()
    assert (run.code, run.ran) == (0, [])
    assert "aqe: 0 ran, 3 unaffected" in run.output


def test_edit_runs_only_the_tests_of_that_statement(shop):
    shop.edit("shop.py", "return 0", "return 1")
    run = shop.aqe()
    assert (run.code, run.names) == (1, {"test_large"})
    assert "it ran shop.py:6, which changed" in run.output


def test_files_with_nothing_owed_are_not_imported(project):
    noisy = "print('imported', __name__)\ndef test_it(): assert {}\n"
    project.write({"test_a.py": noisy.format(1), "test_b.py": noisy.format(2)})
    project.aqe()
    project.edit("test_b.py", "2", "3")
    output = project.aqe("-s").output
    assert "imported test_b" in output
    assert "imported test_a" not in output


def test_own_state_folder_does_not_make_pytest_collect(project):
    ini = "[pytest]\nnorecursedirs = docs\n"
    project.write({"pytest.ini": ini, "conftest.py": "", "a/conftest.py": "print('loaded')"})
    project.write({"a/test_a.py": "def test_it(): assert True"})
    project.aqe()
    assert "loaded" not in project.aqe("-s").output


def test_exit_5_only_when_there_are_no_tests(shop):
    assert shop.aqe("-k", "price").code == 0
    assert shop.aqe("-k", "price").code == 0
    assert shop.aqe("-k", "nothing").code == 5
    assert shop.aqe("-k", "nothing").code == 5


@pytest.mark.parametrize("args", [["-k", "small"], ["test_shipping.py"], ["-m", "not slow"]])
def test_filters_intersect_with_selection(shop, args):
    shop.edit("shop.py", "return 5", "return 2 + 3")
    assert shop.aqe(*args).names == {"test_small"}


def test_filtered_out_test_stays_owed(shop):
    shop.edit("shop.py", "count * 3", "count * 4")
    assert shop.aqe("test_shipping.py").code == 0
    assert shop.aqe().failed == {"test_price.py::test_price"}


def test_last_failed_intersects_with_selection(shop):
    shop.edit("shop.py", "count * 3", "count * 4")
    shop.aqe()
    shop.edit("shop.py", "return 5", "return 2 + 3")
    assert shop.aqe("--lf").names == {"test_price"}
    assert shop.aqe().names == {"test_price", "test_small"}


def test_stop_at_first_failure_leaves_the_rest_owed(shop):
    shop.edit("shop.py", "total > 100", "total < 100")
    assert len(shop.aqe("-x").failed) == 1
    assert len(shop.aqe().failed) == 2


def test_named_test_always_runs_and_others_are_not_forgotten(shop):
    assert shop.aqe("test_shipping.py::test_small").names == {"test_small"}
    assert shop.aqe().ran == []
    assert shop.report["run"]["fresh"] == 3


def test_skips_and_expected_failures_leave_evidence(project):
    project.write(
        {
            "test_a.py": """
                import pytest
                @pytest.mark.skip
                def test_skipped(): pass
                @pytest.mark.xfail
                def test_expected(): assert False
            """
        }
    )
    project.aqe()
    assert project.aqe().ran == []
    assert [each["outcome"] for each in project.report["tests"]] == ["skipped", "xfailed"]


def test_switching_branches_back_costs_nothing(shop):
    shop.edit("shop.py", "return 5", "return 2 + 3")
    assert shop.aqe().names == {"test_small"}
    shop.edit("shop.py", "return 2 + 3", "return 5")
    assert shop.aqe().ran == []
    shop.edit("shop.py", "return 5", "return 2 + 3")
    assert shop.aqe().ran == []


def test_environments_share_a_checkout(shop):
    other = shop.env | {"TOX_ENV_NAME": "other"}
    assert len(shop.aqe(env=other).ran) == 3
    assert shop.aqe().ran == shop.aqe(env=other).ran == []


def test_option_that_can_change_a_verdict_owes_everything(shop):
    assert shop.aqe("-v", "--tb=line", "--junitxml=out.xml", "--durations=3").ran == []
    assert len(shop.aqe("--runxfail").ran) == 3
    assert "pytest's setting runxfail changed" in shop.reasons.values()


def test_likeliest_failure_runs_first(shop):
    # Equal durations, long enough for noise not to decide.
    sleepy = "import pytest, time\n@pytest.fixture(autouse=True)\ndef wait(): time.sleep(0.2)"
    shop.write({"conftest.py": sleepy})
    shutil.rmtree(shop.root / ".aqe")
    shop.aqe()
    shop.edit("shop.py", "return 0", "return 1")
    shop.aqe()
    shop.edit("shop.py", "count * 3", "3 * count")
    assert shop.aqe().ran == ["test_shipping.py::test_large", "test_price.py::test_price"]
    shop.write({"pyproject.toml": "[tool.aqe]\nreorder = false\n"})
    shop.edit("shop.py", "3 * count", "3 * count + 0")
    assert shop.aqe().ran == ["test_price.py::test_price", "test_shipping.py::test_large"]


def test_state_can_be_moved_and_ignores_itself(shop, tmp_path):
    shop.commit()
    assert ".aqe" not in shop.git("ls-files")
    elsewhere = f"--aqe-dir={tmp_path / 'state'}"
    assert len(shop.aqe(elsewhere).ran) == 3
    assert shop.aqe(elsewhere).ran == []


def test_ids_that_change_on_every_run(project):
    test = "import pytest, uuid\n@pytest.mark.parametrize('n', [uuid.uuid4().hex])\n"
    project.write({"test_a.py": test + "def test_id(n): assert n\ndef test_other(): assert 1\n"})
    project.aqe()
    assert project.aqe().ran == []
    project.edit("test_a.py", "assert 1", "assert 2")
    assert len(project.aqe().ran) == 2
    assert project.report["run"]["tests"] == 2


def test_failure_of_our_own_making_is_confirmed_and_remembered(project):
    """codecs keeps its table where we cannot look, and nothing names it as a setter."""
    project.write(
        {
            "test_a.py": """
                import codecs
                def test_first(): getattr(codecs, "register_" + "error")("ours", lambda e: ("", 1))
                def test_second(): assert "é".encode("ascii", "ours") == b""
            """
        }
    )
    project.aqe()
    project.edit("test_a.py", '== b""', "== bytes()")
    run = project.aqe("--junitxml=out.xml")
    assert (run.code, run.failed) == (0, set())
    assert "passed only in pytest's own order" in run.output
    assert (project.root / "out.xml").read_text().count("<testcase") == 1
    project.edit("test_a.py", "bytes()", "bytes(0)")
    assert project.aqe().ran == ["test_a.py::test_first", "test_a.py::test_second"]


def test_without_the_flag_nothing_is_loaded_or_written(project):
    project.write(
        {
            "test_a.py": """
                import sys
                def test_light():
                    heavy = ("sqlite3", "coverage", "numpy", "pytest_aqe.")
                    found = {m.rpartition(".")[2] for m in sys.modules if m.startswith(heavy)}
                    assert found == {"entry", "early", "record", "patches", "audit"}
            """
        }
    )
    assert project.pytest("-pno:cacheprovider").code == 0
    assert sorted(each.name for each in project.root.iterdir()) == ["pytest.ini", "test_a.py"]


def test_green_run_imports_no_heavy_library(project):
    project.write(
        {
            "test_a.py": "def test_it(): assert True",
            "conftest.py": """
                import sys
                def pytest_unconfigure():
                    print("heavy:", {"numpy", "click", "sarif_om", "http.client"} & {*sys.modules})
            """,
        }
    )
    assert "heavy: set()" in subprocess.check_output(
        project.command("--aqe"), cwd=project.root, env=project.env, text=True
    )


def test_warning_at_import_is_still_blamed_on_the_importer(project):
    project.write(
        {
            "old.py": "import warnings\nwarnings.warn('old', UserWarning, stacklevel=2)",
            "test_a.py": """
                import importlib, pytest
                def test_blame():
                    with pytest.warns(UserWarning) as caught:
                        import old
                    assert caught[0].filename == __file__
            """,
        }
    )
    assert project.aqe().code == 0


def test_child_pytest_is_not_warned_about_us(project):
    project.write(
        {
            "inner/check.py": "def test_inner(): assert True",
            "test_a.py": f"""
                import subprocess
                def test_outer():
                    command = [{sys.executable!r}, "-m", "pytest", "-paqe", "-Werror"]
                    subprocess.run([*command, "inner/check.py"], check=True)
            """,
        }
    )
    assert project.aqe().code == 0


@pytest.mark.parametrize("name", ["cache-backend", "report-template", "dist"])
def test_an_option_of_the_projects_own_is_never_taken_for_one_of_pytests(project, name):
    project.write(
        {
            "conftest.py": f"def pytest_addoption(parser): parser.addoption('--{name}')",
            "one.txt": "1",
            "two.txt": "2",
            "test_a.py": "def test_a(pytestconfig):\n"
            f"    assert open(pytestconfig.getoption('--{name}')).read() == '1'",
            "pytest.ini": "[pytest]\nfilterwarnings = ignore",
        }
    )
    codes = [project.aqe(f"--{name}={each}.txt").code for each in ("one", "two", "one")]
    project.write({"one.txt": "3"})
    assert (*codes, project.aqe(f"--{name}=one.txt").code) == (0, 1, 0, 1)


def test_a_host_whose_name_starts_like_loopback_is_unseen(project):
    test = "def test_{}(): sys.audit('socket.getaddrinfo', {!r}, 80, 0, 0, 0)\n"
    hosts = ["localhost", "127.0.0.1", "localhost.site.invalid", "127.site.invalid"]
    project.write({"test_a.py": "import sys\n" + "".join(map(test.format, range(4), hosts))})
    project.aqe()
    assert project.aqe().names == {"test_2", "test_3"}


@pytest.mark.parametrize(
    ("add", "check", "code"),
    [
        ("NAMES['x'] = 1", "'x' not in NAMES", 0),
        ("NAMES['x'] = 1", "'x' in NAMES", 1),
        ("(scratch / 'x').touch()", "not (scratch / 'x').exists()", 0),
    ],
)
def test_a_polluter_that_is_moved_ahead_changes_no_verdict(project, add, check, code):
    project.write(
        {
            "app.py": f"""
                NAMES = {{}}
                def one():
                    return 1
                def add(scratch):
                    {add}
                def good(scratch):
                    return True
            """,
            "test_a.py": """
                import time, pytest, app
                @pytest.mark.parametrize("n", range(40))
                def test_many(n): pass
                def test_reads(tmp_path):
                    assert app.one() and app.good(tmp_path.parent) and not time.sleep(0.3)
            """,
            "test_b.py": """
                import app
                def test_adds(tmp_path): app.add(app.one() and tmp_path.parent)
            """,
        }
    )
    assert project.aqe().code == 0
    project.edit("app.py", "return 1", "return 11")
    project.edit("app.py", "return True", f"return {check}")
    assert project.aqe().code == code


def test_when_most_tests_turn_out_to_be_owed_all_run_once(project):
    project.write(
        {
            "app.py": "MODE = {'n': 1}",
            "test_a.py": "import app\ndef test_sets(): app.MODE['n'] = 2",
            "test_b.py": """
                import app, pytest
                @pytest.mark.parametrize("n", range(120))
                def test_reads(n): assert n or app.MODE["n"] == 2
                def test_other(): pass
            """,
        }
    )
    assert project.aqe().code == 0
    project.edit("test_a.py", "= 2", "= 3")
    run = project.aqe()
    assert (run.code, run.failed) == (1, {"test_b.py::test_reads[0]"})
    assert "test_other" in run.names
