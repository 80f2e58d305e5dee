"""Life beside other plugins, and in each kind of layout."""

import json
import subprocess
import sys

import pytest

LARGE = "test_shipping.py::test_large"


def check_cycle(project, *args, edit=("shop.py", "return 0", "return 1"), failing=(LARGE,)):
    """Record, run nothing, then find the failure."""
    first = project.aqe(*args)
    assert first.code == 0, first.output
    again = project.aqe(*args)
    assert (again.code, again.ran) == (0, []), again.output
    project.edit(*edit)
    run = project.aqe(*args)
    assert (run.code, run.failed) == (1, set(failing)), run.output
    return run


@pytest.mark.parametrize(
    ("plugin", "args"),
    [
        ("xdist", ["-n2"]),
        ("xdist", ["-n2", "--dist=loadscope"]),
        ("randomly", []),
        ("pytest_order", []),
        ("rerunfailures", ["--reruns=1"]),
        ("timeout", ["--timeout=60", "--timeout-method=thread"]),
        ("", ["-Werror"]),
        ("", ["--import-mode=append"]),
        ("", ["--import-mode=importlib"]),
        ("", ["--assert=plain"]),
        ("", ["--ff"]),
    ],
)
def test_selects_beside(shop, plugin, args):
    shop.plugins += [plugin] if plugin else []
    assert check_cycle(shop, *args).ran == [LARGE]


def test_xdist_groups_do_not_change_ids(shop):
    shop.plugins.append("xdist")
    shop.edit("test_price.py", "def test", "import pytest\n@pytest.mark.xdist_group('g')\ndef test")
    shop.aqe("-n2", "--dist=loadgroup")
    assert shop.aqe().ran == []


def test_order_marks_win(shop):
    shop.plugins.append("pytest_order")
    shop.edit("test_price.py", "def test", "import pytest\n@pytest.mark.order(0)\ndef test")
    shop.edit("shop.py", "return 0", "return 1")
    shop.aqe()
    shop.edit("shop.py", "count * 3", "3 * count")
    assert shop.aqe().ran == ["test_price.py::test_price", LARGE]


def test_timeout_stays_owed(shop):
    shop.plugins.append("timeout")
    shop.aqe("--timeout=1")
    shop.edit("shop.py", "return 0", "__import__('time').sleep(30)")
    assert shop.aqe("--timeout=1").failed == {LARGE}


def test_pdb(shop):
    shop.aqe("--pdb")
    shop.edit("shop.py", "return 0", "return 1")
    run = shop.finish(shop.start("--aqe", "--pdb", stdin=subprocess.PIPE), "p 6 * 7\ncontinue\n")
    assert (run.code, run.failed) == (1, {LARGE})
    assert "42" in run.output


def cov_figures(project):
    files = json.loads((project.root / "coverage.json").read_text())["files"]
    return {name: (f["executed_lines"], f["executed_branches"]) for name, f in files.items()}


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_pytest_cov_reports_the_whole_suite(shop, workers):
    shop.plugins += ["pytest_cov", "xdist"]
    args = ["--cov=shop", "--cov-branch", "--cov-report=json", "--cov-fail-under=100", *workers]
    shop.pytest(*args)
    plain = cov_figures(shop)
    for _ in range(2):
        run = shop.aqe(*args)
        assert run.code == 0, run.output
        assert cov_figures(shop) == plain
    shop.edit("shop.py", "def shipping", "# moved\ndef shipping")
    shop.edit("shop.py", "count * 3", "3 * count")
    run = shop.aqe(*args)
    partial = cov_figures(shop)
    assert run.code == shop.pytest(*args).code == 0
    assert partial == cov_figures(shop)
    if sys.version_info >= (3, 14):
        assert run.names == {"test_price"}
    else:
        assert "pytest-cov needs the only tracer" in run.output
    shop.edit("shop.py", "def shipping", "def unused():\n    return 1\ndef shipping")
    assert shop.aqe(*args).code == 1


def test_asyncio(project):
    project.plugins.append("asyncio")
    project.write(
        {
            "app.py": """
                import asyncio
                async def fetch():
                    await asyncio.sleep(0)
                    return await asyncio.to_thread(compute)
                def compute():
                    return 1
            """,
            "test_a.py": """
                import app
                async def test_one(): assert await app.fetch() == 1
                async def test_two(): assert await app.fetch() < 2
                async def test_idle(): assert True
            """,
        }
    )
    failing = ["test_a.py::test_one", "test_a.py::test_two"]
    run = check_cycle(project, "--asyncio-mode=auto", edit=("app.py", "1", "2"), failing=failing)
    assert len(run.ran) == 2


def test_django(project):
    project.plugins.append("django")
    project.write(
        {
            "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\naddopts = --no-migrations",
            "settings.py": """
                INSTALLED_APPS = ["notes"]
                DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
                DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
            """,
            "notes/__init__.py": "",
            "notes/models.py": """
                from django.db import models
                class Note(models.Model):
                    text = models.CharField(max_length=9, default="hi")
                    def shout(self):
                        return self.text.upper()
            """,
            "test_a.py": """
                from django.test import TestCase
                from notes.models import Note
                class Notes(TestCase):
                    @classmethod
                    def setUpTestData(cls): Note.objects.create()
                    def test_default(self): assert Note.objects.get().text == "hi"
                    def test_shout(self): assert Note(text="a").shout() == "A"
            """,
        }
    )
    edit = ("notes/models.py", "upper", "lower")
    assert len(check_cycle(project, edit=edit, failing=["test_a.py::Notes::test_shout"]).ran) == 1
    project.edit("notes/models.py", '"hi"', '"ho"')
    assert len(project.aqe().failed) == 2


def test_django_tests_that_flush_the_database_stay_last(project):
    project.plugins.append("django")
    case = """
        import app, django.test, time
        class Case(django.test.{}):
            def test_it(self):
                time.sleep({})
                assert app.one()
    """
    project.write(
        {
            "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings",
            "settings.py": 'DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}',
            "app.py": "def one():\n    return 1\n",
            # The slower test would otherwise run second.
            "test_a.py": case.format("TestCase", 0.5),
            "test_b.py": case.format("TransactionTestCase", 0),
        }
    )
    assert project.aqe().code == 0
    project.edit("app.py", "1", "2")
    assert project.aqe().ran == ["test_a.py::Case::test_it", "test_b.py::Case::test_it"]


def test_hypothesis(project):
    project.plugins.append("hypothesispytest")
    project.write(
        {
            "app.py": "def size(n):\n    return abs(n)\ndef unused():\n    return 1\n",
            "test_a.py": """
                import app
                from hypothesis import given, strategies
                @given(strategies.integers())
                def test_size(n): assert app.size(n) >= 0
            """,
        }
    )
    check_cycle(project, edit=("app.py", "abs(n)", "n"), failing=["test_a.py::test_size"])
    project.edit("app.py", "return n", "return abs(n)")
    assert project.aqe().code == 0
    # Hypothesis reads the source of every module, but the test does not depend on that.
    project.edit("app.py", "return 1", "return 2")
    assert project.aqe().ran == []


@pytest.mark.parametrize(
    "test",
    [
        "import freezegun\n@freezegun.freeze_time('2001-01-01')\ndef test_it():",
        "def test_it(fs):\n    fs.create_file('/fake/a', contents='1'); open('/fake/a').close()",
        "def test_it(fs_session):\n    fs_session.create_dir('/fake')",
        "def test_it(monkeypatch, tmp_path):\n    monkeypatch.chdir(tmp_path)",
        "def test_it(monkeypatch):\n    monkeypatch.setattr('builtins.open', None)",
        "def test_it(monkeypatch):\n    monkeypatch.setattr('os.environ', {})",
    ],
)
def test_suites_that_patch_the_world(project, test):
    project.plugins.append("pyfakefs.pytest_plugin")
    source = f"import app\n{test}\n    assert app.one() == 1\n"
    project.write({"app.py": "def one():\n    return 1\n", "test_a.py": source})
    assert project.aqe().code == 0
    project.edit("app.py", "1", "2")
    assert project.aqe().failed == {"test_a.py::test_it"}
    project.edit("app.py", "2", "1")
    project.aqe()
    assert project.aqe().ran == []
    assert project.report["run"]["started"] > "2002"


def test_doctests_in_text_files(shop):
    shop.write({"guide.txt": ">>> import shop\n>>> shop.shipping(101)\n0\n"})
    check_cycle(shop, "--doctest-glob=*.txt", failing=[LARGE, "guide.txt::guide.txt"])
    shop.edit("guide.txt", "\n0", "\n1")
    assert shop.aqe("--doctest-glob=*.txt").failed == {LARGE}


def test_subtests(project):
    project.write(
        {
            "app.py": "def same(n):\n    return n\n",
            "test_a.py": """
                import unittest, app
                class Same(unittest.TestCase):
                    def test_each(self):
                        for n in range(3):
                            with self.subTest(n=n): assert app.same(n) == n
            """,
        }
    )
    failing = ["test_a.py::Same::test_each"]
    check_cycle(project, edit=("app.py", "return n", "return n or 1"), failing=failing)
    assert project.aqe().code == 1


def test_rootdir_below_the_git_root_with_a_sibling_library(shop):
    library = shop.root.parent / "library"
    library.mkdir()
    (shop.root / "shop.py").rename(library / "shop.py")
    subprocess.run(["git", "init", "-q"], cwd=shop.root.parent, check=True)
    shop.env["PYTHONPATH"] += f":{library}"
    assert check_cycle(shop, edit=("../library/shop.py", "return 0", "return 1")).ran == [LARGE]
    sarif = json.loads((shop.root / ".aqe/reports/results.sarif").read_text())
    place = sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "project/test_shipping.py"


def test_project_installed_as_a_copy(shop):
    site = shop.root.parent / "site-packages"
    origin = json.dumps({"url": shop.root.as_uri(), "dir_info": {}})
    info = "../site-packages/shop-1.0.dist-info"
    shop.write({f"{info}/RECORD": "shop.py,,", f"{info}/direct_url.json": origin})
    (shop.root / "shop.py").rename(site / "shop.py")
    edit = ("../site-packages/shop.py", "return 0", "return 1")
    assert check_cycle(shop, edit=edit).ran == [LARGE]
