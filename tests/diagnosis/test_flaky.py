"""Flaky tests, and quarantine."""

import json
import sqlite3
from contextlib import closing

import pytest

# posix.stat is a look at the outside that is not recorded, as the clock is.
MOODY = """
    import posix, shop

    def test_moody():
        assert shop.fee() > 0
        assert posix.stat("../mood").st_size == 0, "bad mood"
"""


@pytest.fixture
def moody(project):
    project.write({"shop.py": "def fee():\n    return 5\n", "test_a.py": MOODY, "../mood": ""})
    project.commit()
    project.aqe()
    return project


def outcome(project):
    return project.report["tests"][0]["outcome"]


def test_a_failure_and_then_a_pass_on_the_same_evidence_is_flaky_everywhere(moody):
    moody.git("checkout", "-qb", "topic")
    moody.edit("shop.py", "5", "6")
    moody.write({"../mood": "bad"})
    assert moody.aqe().code == 1
    assert moody.json("flaky")["tests"] == []  # it has only started failing
    moody.write({"../mood": "", "other.py": ""})
    run = moody.aqe()
    assert (run.code, outcome(moody), "aqe: flaky" in run.output) == (0, "flaky", True)
    (found,) = moody.json("flaky")["tests"]
    assert (found["flakes"], found["runs"], found["low"], found["high"]) == (1, 3, 0.0615, 0.7923)
    assert "Newly flaky tests" in moody.json("gate", "--base=main")["warnings"][0]
    for kind, said in {
        "junit": "flakyFailure",
        "sarif": "flaky-test",
        "markdown": "Flaky in",
    }.items():
        assert said in moody.cli("report", "--format", kind).stdout
    assert moody.aqe().ran == []
    assert "Newly flaky tests" in moody.json("gate", "--base=main")["warnings"][0]


@pytest.mark.parametrize("mend", [{"shop.py": "def fee():\n    return 7\n"}, {"data": "ok"}])
def test_a_pass_after_a_change_is_not(moody, mend):
    test = "import shop\ndef test_a(): assert open('data').read() or shop.fee() > 6"
    moody.write({"test_a.py": test, "data": ""})
    assert moody.aqe().code == 1
    moody.write(mend)
    moody.aqe()
    assert outcome(moody) == "passed"


def test_an_outage_does_not_count(moody):
    moody.edit(
        "test_a.py",
        "def test_moody()",
        "import pytest\n@pytest.mark.parametrize('n', range(12))\ndef test_moody(n)",
    )
    moody.write({"../mood": "bad"})
    assert len(moody.aqe().failed) == 12
    moody.write({"../mood": ""})
    assert moody.aqe().code == 0
    assert moody.json("flaky")["total"] == 0


def test_new_tests_can_be_repeated_before_they_merge(moody):
    moody.write({"test_new.py": "import posix\ndef test_once(): posix.mkdir('../made')\n"})
    run = moody.pytest("--aqe-repeat-new=2")
    assert (run.code, "failed when it was repeated: test_new.py" in run.output) == (1, True)


def test_quarantine_excuses_one_failure_until_it_expires_and_only_from_the_base(moody):
    moody.write({"../mood": "bad", "aqe-quarantine.toml": "# Reviewed.\n"})
    assert "failed although nothing" in moody.aqe("--aqe-all").output
    moody.json("quarantine", "add", "test_a.py::test_moody", "--reason=moods", "--owner=team")
    file = moody.root / "aqe-quarantine.toml"
    assert file.read_text().startswith("# Reviewed.")
    moody.edit("test_a.py", "import posix", "# Lines move.\nimport posix")
    run = moody.aqe("--tb=no")
    assert (run.code, "1 quarantined" in run.output) == (0, True)
    assert "does not excuse" in moody.json("gate", "--base=main", codes=(1,))["notes"][0]
    moody.commit()
    assert "Failed in quarantine" in moody.json("gate", "--base=main")["notes"][0]

    moody.edit("shop.py", "5", "0")
    run = moody.aqe()
    assert (run.code, "quarantined for another failure" in run.output) == (1, True)
    moody.edit("shop.py", "0", "5")
    good = file.read_text()
    file.write_text(good.replace("expires = 2", "expires = 1"))
    assert "quarantine has expired" in moody.aqe().output

    file.write_bytes(good.replace("\n", "\r\n").encode("utf-8-sig"))
    moody.write({"../mood": ""})
    moody.aqe()
    with closing(sqlite3.connect(moody.root / ".aqe/state.db")) as db, db:
        db.execute("UPDATE tests SET since_failure = 19, doubt = ''")
    assert "has passed 20 times" in moody.aqe().output
    assert moody.json("quarantine")["tests"][0]["may_be_released"]
    assert moody.json("quarantine", "release", "test_a.py::test_moody") == {"tests": []}


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('id = "a"', "has no expires, owner"),
        ('expires = "soon"', "must be a date"),
        ("ownr = 1", "'owner'"),
    ],
)
def test_a_bad_quarantine_file_is_named(project, entry, said):
    project.write({"aqe-quarantine.toml": f"[[test]]\n{entry}\n"})
    run = project.aqe()
    assert (run.code, said in run.output) == (4, True)
    assert said in json.loads(project.cli("quarantine", "--json").stdout)["error"]
