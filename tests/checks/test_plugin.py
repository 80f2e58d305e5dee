"""A third party's check in the gate, and what all checks share."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ON = '[tool.aqe.gate]\nchecks = ["todo"]\n'
SUPPRESS = ON + '[[tool.aqe.suppress]]\nrule = "todo-*"\npath = "notes.py"\n'


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    example, folder = (
        Path(__file__).parents[2] / "examples/todo_check",
        tmp_path_factory.mktemp("site"),
    )
    install = [find_uv_bin(), "pip", "install", "-q", "--python", sys.executable]
    subprocess.run([*install, "--target", folder, example], check=True)
    return folder


@pytest.fixture
def todo(change, installed):
    change.env["PYTHONPATH"] += f":{installed}"
    change.on_main({"pyproject.toml": ON, "notes.py": "# TODO: old\n"}, "--check", "todo")

    def judge(files):
        change.write(files)
        change.aqe()
        return change.gate()

    return judge


def test_only_a_new_finding_blocks(todo):
    verdict = todo({"notes.py": "# TODO: SHOP-1\n# TODO: old\n"})
    assert (verdict["decision"], verdict["measures"]) == ("deploy", {"todo": {"TODOs": 1}})
    verdict = todo({"notes.py": "# TODO: new\n# TODO: old\n"})
    assert [(each["check"], each["line"]) for each in verdict["findings"]] == [("todo", 1)]
    assert verdict["decision"] == "block"
    assert "notes.py cannot be read" in todo({"notes.py": "'''"})["blockers"][0]


def test_a_suppression_needs_a_reason_and_is_named(todo):
    above = "# aqe: ignore[todo-without-ticket]{}\n# TODO: new\n"
    assert "needs a reason" in todo({"notes.py": above.format("")})["findings"][0]["message"]
    verdict = todo({"notes.py": above.format(" it is a joke")})
    assert verdict["decision"] == "warn"
    assert verdict["metrics"]["checks_loosened"]["details"] == [
        "notes.py:2 todo-without-ticket: it is a joke"
    ]


def test_suppressions_in_the_settings(todo, change):
    change.write({"notes.py": "# TODO: new\n"})
    assert todo({"pyproject.toml": SUPPRESS + 'reason = "soon"'})["decision"] == "warn"
    assert todo({"pyproject.toml": SUPPRESS + 'reason = "soon"\nuntil = 2020-01-01'})["findings"]
    change.write({"pyproject.toml": SUPPRESS})
    assert "needs a reason" in change.json("gate", codes=(2,))["error"]
    retuned = todo({"pyproject.toml": ON + '[tool.aqe.checks.todo]\nticket = "."'})
    assert "the settings of todo differ" in retuned["warnings"][0]
