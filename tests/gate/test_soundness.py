"""The gate is never green on results that are not the whole suite's, for the present code."""

import pytest

SHELL_TEST = "import os\ndef test_sh(): assert not os.system('sh check.sh')"


def blocked(change, *args):
    verdict = change.gate(*args)
    assert verdict["decision"] == "block"
    results = verdict["metrics"]["results"]
    return " ".join((results["text"], *results["details"]))


def test_missing_and_truncated_results(change):
    file = change.root / ".aqe/reports/report.json"
    file.write_bytes(file.read_bytes()[:-40])
    assert "cut short" in blocked(change)
    file.unlink()
    assert "no results of a finished run" in blocked(change)


@pytest.mark.parametrize(
    "name", ["shop.py", "test_new.py", "more/deep/test_new.py", "conftest.py", "pytest.ini"]
)
def test_stale_results(change, name):
    change.write({name: "[pytest]\nxfail_strict = true\n" if ".ini" in name else "X = 1\n"})
    assert f"changed after the run began: {name}" in blocked(change)


def test_a_data_file_makes_results_stale_and_other_new_files_do_not(change):
    change.write({"test_data.py": "def test_data(): assert open('data.txt').read()\n"})
    change.write({"data.txt": "a"})
    change.aqe("-Wignore")
    change.write({"reports/junit.xml": "", "out/built.py": "", "notes.md": ""})
    assert change.gate()["decision"] == "deploy"
    change.write({"data.txt": ""})
    assert "data.txt" in blocked(change)


@pytest.mark.parametrize(
    "conftest", ["import os; os._exit(0)", "raise ImportError"], ids=["killed", "not started"]
)
def test_a_run_that_broke_off_leaves_no_old_results(change, conftest):
    change.write({"conftest.py": conftest})
    change.aqe()
    (change.root / "conftest.py").unlink()
    assert "no results of a finished run" in blocked(change)


def test_owed_tests_that_did_not_run(change):
    change.edit("shop.py", "total > 100", "100 < total")
    change.aqe("-k", "small")
    assert "picked tests by name" in blocked(change)
    change.edit(
        "test_shop.py", "assert price(2) == 6", "__import__('pytest').exit('', returncode=0)"
    )
    assert change.aqe("-pno:cacheprovider", "-Wignore").code == 0
    assert "1 owed test did not finish" in blocked(change)


def test_a_new_case_file_makes_results_stale(change):
    test = (
        "import os, pytest\n@pytest.mark.parametrize('n', os.listdir('cases'))\ndef test_n(n): pass"
    )
    change.write({"test_cases.py": test, "cases/a.json": ""})
    change.aqe()
    change.write({"cases/b.json": ""})
    assert "began: cases" in blocked(change)


def test_a_failing_test_cannot_be_left_out_unless_the_command_is_the_suite(change):
    change.write({"test_bad.py": "def test_bad(): assert 0\n"})
    change.aqe()
    change.aqe("test_shop.py")
    assert "left out tests that failed" in blocked(change)
    change.aqe("--aqe-whole", "-k", "shop")
    assert change.gate()["metrics"]["coverage_drop"]["status"] == "met"


def test_a_worker_that_dies_after_its_tests(change):
    change.plugins.append("xdist")
    dies = """
        import os
        def pytest_sessionfinish(session):
            if hasattr(session.config, "workerinput"):
                os._exit(1)
    """
    change.write({"conftest.py": dies})
    change.aqe("-n1", "--max-worker-restart=0")
    assert "1 xdist worker died" in blocked(change)


def test_an_exit_code_that_no_test_explains(change):
    late = """
        def pytest_terminal_summary(terminalreporter):
            terminalreporter._session.exitstatus = 1
    """
    change.write({"conftest.py": late})
    change.aqe()
    assert "exited with code 1" in blocked(change)


def test_a_required_check_that_is_not_installed(change):
    change.on_main({"pyproject.toml": "[tool.aqe.gate]\nchecks = ['licences']\n"})
    change.write({"pyproject.toml": ""})
    change.aqe()
    assert "the check licences did not run" in blocked(change)


@pytest.mark.parametrize(
    "loosening",
    [
        {"pyproject.toml": "[tool.aqe]\nignore_inputs = ['check.sh', 'sh']\n"},
        {"pyproject.toml": "[tool.aqe.inputs]\n'test_sh.py' = []\n"},
        {"test_sh.py": f"import pytest\npytestmark = pytest.mark.aqe(inputs=[])\n{SHELL_TEST}"},
    ],
)
def test_a_change_cannot_declare_its_way_out_of_a_test(change, loosening):
    change.on_main({"test_sh.py": SHELL_TEST, "check.sh": "exit 0"})
    change.write(loosening)
    change.aqe()
    change.write({"check.sh": "exit 1"})
    assert change.aqe().code == 0
    assert "declared inputs differ from the base's" in blocked(change)
    change.aqe("--aqe-all")
    assert change.gate()["blockers"] == ["Failing tests: 1 test failed"]
