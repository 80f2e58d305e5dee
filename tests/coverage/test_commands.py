"""`aqe coverage`, `aqe coverage gaps` and the coverage formats."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

CART = """
    def total(prices, discount=0):
        amount = sum(
            prices,
            start=0,
        )
        if discount:
            amount -= discount
        return amount

    def label(amount):
        return f"{amount}"
"""


@pytest.fixture
def cart(project):
    project.write(
        {
            "shop/__init__.py": "",
            "shop/cart.py": CART,
            "tests/test_cart.py": """
                from shop.cart import label, total
                def test_total(): assert total([1, 2]) == 3
                def test_label(): assert label(1) == "1"
            """,
            ".coveragerc": "[run]\nbranch = True\nsource = shop\n",
        }
    )
    project.commit()
    assert project.aqe().code == 0
    return project


def patch(project, **options):
    found = project.json("coverage", "--base", "main", **options)["patch"]
    return {f["path"]: (f["covered_lines"], f["lines"], f["missing"]) for f in found["files"]}


def module(project, *args):
    command = [sys.executable, "-m", *args]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_formats_agree_with_coverage_py_after_a_partial_run(cart):
    cart.edit("shop/cart.py", 'f"{amount}"', "str(amount)")
    assert cart.aqe().names == {"test_label"}
    total = cart.json("coverage")["total"]
    assert (total["lines"], total["measured_lines"], total["carried_lines"]) == (7, 3, 3)
    ours = json.loads(cart.cli("report", "--format", "coverage-json").stdout)["files"]
    assert ours["shop/cart.py"]["contexts"]["2"] == ["carried"]
    cart.json("report", "--format", "coverage-data")
    table = module(cart, "coverage", "report", "-m")
    cart.json("report", "--format", "coverage-html")
    assert "shop/cart.py" in (cart.root / "htmlcov/status.json").read_text()

    module(cart, "coverage", "run", "-m", "pytest")
    assert table == module(cart, "coverage", "report", "-m")
    theirs = json.loads(module(cart, "coverage", "json", "-o", "-"))["files"]
    for key in ("executed_lines", "missing_lines", "executed_branches", "missing_branches"):
        assert ours["shop/cart.py"][key] == theirs["shop/cart.py"][key]


@pytest.mark.programs
def test_genhtml_reads_the_lines_and_branches(cart, tmp_path):
    cart.json("report", "--format", "lcov", "-o", "out/cover.info")
    command = ["genhtml", "--branch-coverage", "-o", tmp_path / "html", "out/cover.info"]
    done = subprocess.run(command, cwd=cart.root, capture_output=True, text=True, check=True)
    assert "(6 of 7 lines)" in done.stdout
    assert "(1 of 2 branches)" in done.stdout


def test_patch_coverage_follows_commits_renames_and_untracked_files(cart):
    cart.write({"shop/gone.py": "A = 1\n", "shop/old.py": CART.replace("total", "sum_up")})
    cart.commit()
    cart.git("checkout", "-qb", "topic")
    cart.edit("shop/cart.py", "start=0,", "start=0 * 1,")
    cart.commit()
    cart.git("checkout", "-q", "main")
    cart.edit("shop/cart.py", 'f"{amount}"', "str(amount)")  # not the topic's doing
    cart.commit()
    cart.git("checkout", "-q", "topic")
    cart.edit(
        "shop/cart.py", "amount -= discount", "# Never below it.\n        amount -= +discount"
    )
    (cart.root / "shop/gone.py").unlink()
    (cart.root / "shop/old.py").rename(cart.root / 'shop/café "au" lait.py')
    cart.edit('shop/café "au" lait.py', "return amount", "return +amount")
    cart.write({"shop/new one.py": "B = 1\n\nC = 2\n", "scripts/tool.py": "D = 1\n"})
    cart.write({".coveragerc": "[run]\ninclude = shop/*\n"})
    cart.write({"tests/test_odd.py": "import runpy\nrunpy.run_path('shop/new one.py')\n"})
    cart.edit("tests/test_odd.py", "import runpy", """import runpy
runpy.run_path('shop/café "au" lait.py')""")  # fmt: skip
    status = cart.git("status", "--porcelain")
    cart.aqe()
    assert patch(cart, cwd=cart.root / "tests") == {
        "shop/cart.py": (1, 2, [[8, 8]]),
        'shop/café "au" lait.py': (0, 1, [[8, 8]]),
        "shop/new one.py": (2, 2, []),
    }
    assert "scripts/tool.py: not measured" in cart.cli("coverage", "--base", "main").stdout
    assert cart.git("status", "--porcelain") == status


def test_a_line_cut_from_a_statement_changes_it_and_line_ends_do_not(cart):
    cart.edit("shop/cart.py", "        start=0,\n", "")
    file = cart.root / "shop/cart.py"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    cart.aqe()
    assert patch(cart) == {"shop/cart.py": (1, 1, [])}


def test_paths_below_the_top_of_the_repository(cart):
    shutil.rmtree(cart.root / ".git")
    cart.git("init", "-q", "-b", "main", "..")
    cart.git("add", ".")
    cart.git("commit", "-qm", "start")
    cart.edit("shop/cart.py", "amount -= discount", "amount -= +discount")
    cart.aqe()
    assert patch(cart) == {"shop/cart.py": (0, 1, [[7, 7]])}
    xml = ElementTree.fromstring(cart.cli("report", "--format", "cobertura").stdout)
    assert "project/shop/cart.py" in {each.get("filename") for each in xml.iter("class")}
    assert (xml.get("lines-covered"), xml.get("branches-covered")) == ("6", "1")


def test_shallow_clone_is_told_how_to_deepen(cart, tmp_path):
    cart.git("checkout", "-qb", "topic")
    cart.edit("shop/cart.py", "start=0", "start=+0")
    cart.commit()
    clone = tmp_path / "clone"
    cart.git("clone", "-q", "--depth=1", "--no-single-branch", cart.root.as_uri(), str(clone))
    cart.root = clone
    cart.aqe()
    done = cart.cli("coverage", "--base", "origin/main")
    assert (done.returncode, "git fetch --unshallow" in done.stderr) == (2, True)
    cart.git("fetch", "-q", "--unshallow")
    assert cart.json("coverage", "--base", "origin/main")["patch"]["percent"] == 100
    assert "did you mean origin/main" in cart.cli("coverage", "--base", "main").stderr
    assert cart.cli("coverage", "--base", "--output=x").returncode == 2


def test_coverage_of_older_code_is_refused(cart):
    cart.edit("shop/cart.py", "def label", "\ndef label")
    done = cart.cli("coverage")
    assert (done.returncode, "shop/cart.py has changed" in done.stderr) == (3, True)


def test_an_installed_copy_is_reported_under_the_mapped_path(project):
    project.write(
        {
            "src/shop/__init__.py": CART,
            "build/copy/shop/__init__.py": CART,
            "pytest.ini": "[pytest]\npythonpath = build/copy\n",
            ".coveragerc": "[run]\nsource = shop\n[paths]\nsource =\n  src\n  */copy\n",
            "test_a.py": "import shop\ndef test_a(): assert shop.label(1)\n",
        }
    )
    project.aqe()
    files = project.json("coverage")["files"]
    assert [(f["path"], f["covered_lines"]) for f in files] == [("src/shop/__init__.py", 3)]
    asked = project.json("coverage", "gaps", "src/shop/__init__.py:11")
    assert asked["lines"][0]["tests"] == ["test_a.py::test_a"]


def test_gaps_are_ranked_by_risk_with_reasons_and_near_tests(cart):
    plain = "def {0}(x):\n    return x\n"
    tangled = "def tangled(x):\n" + "".join(f"    if x == {n}: x += 1\n" for n in range(6))
    cart.write({f"shop/{name}.py": plain.format(name) for name in ("calm", "buggy", "popular")})
    cart.write(
        {f"shop/user{n}.py": "from shop.popular import popular\nX = popular\n" for n in "123"}
    )
    cart.write({"shop/tangled.py": tangled, "shop/fresh.py": plain.format("fresh")})
    imports = "calm, buggy, user1, user2, user3, tangled, fresh"
    cart.write({"tests/test_imports.py": f"from shop import {imports}\n"})
    cart.git("add", "-A")
    cart.git("commit", "-q", "--amend", "-m", "start")
    cart.edit("shop/buggy.py", "return x\n", "return x\n# Mended.\n")
    cart.git("commit", "-qam", "Fix a crash")
    cart.edit("shop/fresh.py", "return x", "return +x")
    cart.aqe()
    gaps = {each["path"]: each for each in cart.json("coverage", "gaps")["gaps"]}
    assert list(gaps)[-1] == "shop/calm.py"
    assert {path: each["reasons"] for path, each in gaps.items() if each["reasons"]} == {
        "shop/fresh.py": ["changed in the last 30 days"],
        "shop/tangled.py": ["its function makes 6 decisions"],
        "shop/popular.py": ["its function is used in about 3 files"],
        "shop/buggy.py": ["commits that fixed its file: 1"],
    }
    assert gaps["shop/cart.py"]["nearest_tests"][0] == "tests/test_cart.py::test_total"


def test_which_tests_run_a_line(cart):
    lines = (f"shop/cart.py:{n}" for n in (4, 7, 9, 10, 999999999))
    found = cart.json("coverage", "gaps", *lines)
    assert [(each["status"], each["tests"]) for each in found["lines"]] == [
        ("covered", ["tests/test_cart.py::test_total"]),
        ("not covered", []),
        ("no statement", []),
        ("covered", []),
        ("no statement", []),
    ]
    assert [each["first_line"] for each in found["gaps"]] == [7]
    assert cart.cli("coverage", "gaps", "nowhere").returncode == 2
