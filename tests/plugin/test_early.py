"""Projects that pytest imports before it starts its plugins."""

import subprocess
import sys

import pytest

WARNING = "class Old(UserWarning): pass\nclass New(UserWarning): pass\nLegacy = Old\n"


def name_a_warning(shop):
    shop.edit("shop.py", "def price", WARNING + "def price")
    shop.write({"pytest.ini": "[pytest]\npythonpath = .\nfilterwarnings = error::shop.Legacy\n"})


def be_a_plugin(shop):
    shop.plugins.insert(0, "shop")


@pytest.mark.parametrize("args", [[], ["-n", "2"]], ids=["alone", "xdist"])
@pytest.mark.parametrize("arrange", [name_a_warning, be_a_plugin])
def test_it_is_followed_statement_by_statement(shop, arrange, args):
    arrange(shop)
    shop.plugins.append("xdist")
    first = shop.aqe("--aqe-all", *args)
    assert (first.code, "warning" in first.output) == (0, False), first.output
    shop.edit("shop.py", "return 5", "return 6")
    run = shop.aqe(*args)
    assert (run.code, run.names) == (1, {"test_small"})


def test_what_its_import_reads_is_an_input(shop):
    be_a_plugin(shop)
    shop.edit("shop.py", "return 5", "return FEE")
    shop.edit("shop.py", "def price", "import os\nFEE = int(os.getenv('FEE', 5))\ndef price")
    shop.write({"pytest.ini": "[pytest]\naddopts = --aqe\n"})
    assert shop.pytest("--aqe-all").code == 0
    assert not shop.pytest().ran
    shop.env["FEE"] = "6"
    assert shop.pytest().code == 1


def test_a_filter_that_now_means_another_class_owes_every_test(shop):
    name_a_warning(shop)
    warns = "import shop, warnings\ndef test_warns(): warnings.warn(shop.New())"
    shop.write({"test_warns.py": warns})
    assert shop.aqe().code == 0
    shop.edit("shop.py", "Legacy = Old", "Legacy = New")
    assert shop.aqe().failed == {"test_warns.py::test_warns"}


def test_bad_settings_are_still_named(shop):
    be_a_plugin(shop)
    shop.write({"pyproject.toml": "[tool.aqe]\nalways_run = 3\n"})
    run = shop.aqe()
    assert (run.code, "aqe: " in run.output, "always_run" in run.output) == (4, True, True)


def test_a_run_without_us_leaves_nothing_patched(shop):
    be_a_plugin(shop)
    check = """
        import importlib, pytest
        def test_clean():
            for each in (importlib._bootstrap._load_unlocked, pytest.Config.parse):
                assert "aqe" not in each.__module__
    """
    shop.write({"test_clean.py": check})
    assert shop.pytest().code == 0


def test_a_script_that_imports_it_first_has_all_its_users_owed_and_is_told(shop):
    shop.write({"check.py": "import shop, pytest\npytest.main(['-paqe', '--aqe'])"})
    command = [sys.executable, "check.py"]
    subprocess.run(command, cwd=shop.root, env=shop.env, check=True, capture_output=True)
    shop.edit("shop.py", "return 5", "return 5 + 0")
    subprocess.run(command, cwd=shop.root, env=shop.env, check=True, capture_output=True)
    assert len(shop.reasons) == 3
    assert all("before recording" in each for each in shop.reasons.values())
