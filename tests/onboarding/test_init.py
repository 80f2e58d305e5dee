"""`aqe init`."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_aqe.onboarding import workflows
from pytest_aqe.onboarding.survey import Source, Survey

SOURCE = "--source=https://github.com/team/pytest-aqe@v1"
PROJECT = '[project]\r\nname = "shop"\r\n[dependency-groups]\r\ntest = ["pytest-xdist"]'


def test_it_only_proposes_until_told_and_then_only_adds(project):
    project.write({"src/shop/__init__.py": "", "uv.lock": "", ".python-version": "3.12.1\n"})
    project.write({".github/workflows/aqe-comment.yml": "mine"})
    (project.root / "pyproject.toml").write_bytes(original := PROJECT.encode("utf-8-sig"))
    shown = project.cli("init", SOURCE).stdout
    assert '+source = ["src/shop"]' in shown
    assert not (project.root / ".github/workflows/aqe.yml").exists()

    project.json("init", "--yes", SOURCE)
    settings = (project.root / "pyproject.toml").read_bytes()
    assert settings.startswith(original)
    assert settings.count(b"\n") == settings.count(b"\r\n")
    assert (project.root / ".github/workflows/aqe-comment.yml").read_text() == "mine"
    workflow = yaml.safe_load((project.root / ".github/workflows/aqe.yml").read_text())
    _, python, install, action = workflow["jobs"]["test"]["steps"]
    assert python["with"] == {"python-version": "3.12"}
    assert "uv sync --locked --group test" in install["run"]
    assert action == {
        "uses": "team/pytest-aqe/actions/run@v1",
        "with": {"python": ".venv/bin/python", "args": "-n auto"},
    }
    assert project.json("init", "--yes", SOURCE)["changes"] == []


def test_gitlabs_own_file_is_left_alone(project):
    project.write({".gitlab-ci.yml": "lint: {script: ruff}\n", "requirements-dev.txt": "pytest"})
    notes = project.json("init", "-y", "--source=git@lab.test:tools/pytest-aqe.git@v1")["notes"]
    assert "local: .gitlab/aqe.yml" in notes[0]
    (include,) = yaml.safe_load((project.root / ".gitlab/aqe.yml").read_text())["include"]
    assert include["remote"] == "https://lab.test/tools/pytest-aqe/-/raw/v1/templates/aqe.yml"
    assert include["inputs"]["install"] == "python -m pip install -r requirements-dev.txt pytest"


@pytest.mark.parametrize(("answer", "is_written"), [(b"y\n", True), (b"\n", False)])
def test_it_asks_on_a_terminal(project, answer, is_written):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [sys.executable, "-m", "pytest_aqe", "init"]
    subprocess.run(
        command, cwd=project.root, stdin=theirs, stdout=theirs, stderr=theirs, check=True
    )
    assert b"+[tool.aqe.gate]" in os.read(ours, 10_000)
    for each in (ours, theirs):
        os.close(each)
    assert (project.root / "pyproject.toml").exists() == is_written


def test_the_ready_workflows_are_those_that_init_writes():
    files = workflows.github(Survey(), Source()) | {
        "gitlab.yml": workflows.gitlab(Survey(), Source())
    }
    for name, text in files.items():
        assert (Path(__file__).parents[2] / "ci" / name).read_text() == text
