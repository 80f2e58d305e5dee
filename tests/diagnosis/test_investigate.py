"""`aqe investigate`."""

import subprocess

import pytest

SHOP = "STOCK = {}\n\ndef fee():\n    return 5\n"
FILLERS = "".join(f"def test_{n}(): pass\n" for n in range(20))


@pytest.fixture
def case(project):
    def investigate(files, edit=None, *args):
        project.write({"src/shop.py": SHOP, "test_a.py": FILLERS} | files)
        # As an editable install does, this leads to the user's own files.
        project.env["PYTHONPATH"] += f":{project.root / 'src'}"
        project.commit()
        if edit:
            project.aqe()
            project.edit("src/shop.py", *edit)
        project.aqe()
        before = project.git("status", "--porcelain", "--ignored")
        found = project.json("investigate", "test_z.py::test_it", *args)
        assert project.git("status", "--porcelain", "--ignored") == before
        return found

    return investigate


def reproduces(project, found):
    script = f'pytest() {{ {" ".join(project.command())} "$@"; }}; {found["reproduce"]}'
    done = subprocess.run(
        ["bash", "-c", script], cwd=project.root, env=project.env, capture_output=True
    )
    return b"1 failed" in done.stdout


def test_a_regression_with_its_line_and_related_failures(case, project):
    tests = (
        "import shop\ndef test_it(): assert shop.fee() == 5\ndef test_too(): assert shop.fee() < 6"
    )
    found = case({"test_z.py": tests + "\nopen('litter', 'w').close()"}, ("5", "6"))
    assert (found["kind"], found["related"]) == ("regression", ["test_z.py::test_too"])
    assert "src/shop.py:4 in fee" in found["fixes"][0]
    assert reproduces(project, found)


@pytest.mark.parametrize(
    ("body", "kind"), [("assert shop.fee() == 0", "pre-existing"), ("import absent", "environment")]
)
def test_failures_that_the_change_did_not_make(case, body, kind):
    assert case({"test_z.py": f"import shop\ndef test_it(): {body}"}, ("5", "6"))["kind"] == kind


@pytest.mark.parametrize(
    ("polluter", "culprit"),
    [
        ("import decimal\ndef test_it(): decimal.getcontext().prec = 1", "test_m.py::test_it"),
        ("import decimal\ndecimal.getcontext().prec = 1\ndef test_it(): pass", "test_zz.py"),
    ],
)
def test_the_polluter_is_named(case, project, polluter, culprit):
    victim = "from decimal import Decimal\ndef test_it(): assert Decimal(11) + 0 == 11"
    found = case({culprit.partition("::")[0]: polluter, "test_n.py": FILLERS, "test_z.py": victim})
    assert (found["kind"], found["culprits"]) == ("order-dependent", [culprit])
    assert reproduces(project, found)


def test_the_enabling_test_is_found_at_once_from_the_evidence(case):
    filler = "import shop\ndef test_fill(): shop.STOCK['a'] = 1"
    found = case(
        {"test_b.py": filler, "test_z.py": "import shop\ndef test_it(): assert shop.STOCK"}
    )
    assert (found["culprits"], found["runs"]) == (["test_b.py::test_fill"], 5)


def test_a_time_zone_and_a_budget(case, project):
    project.env["TZ"] = "UTC0"
    found = case({"test_z.py": "import time\ndef test_it(): assert time.localtime(0).tm_hour == 0"})
    assert (found["kind"], found["reproduce"].split()[1]) == ("environment", "TZ=EAST-14")
    assert reproduces(project, found)
    assert project.json("investigate", "test_z.py::test_it", "--budget=0.01")["kind"] == "unknown"
    assert (
        "did you mean 'test_z.py::test_it'"
        in project.cli("investigate", "test_z.py::test_ti").stderr
    )


def test_a_hash_seed(case):
    found = case({"test_z.py": "def test_it(): assert list({'a', 'b'}) == ['a', 'b']"})
    assert (found["kind"], found["summary"]) == (
        "flaky",
        "Whether it fails depends on the hash seed.",
    )
