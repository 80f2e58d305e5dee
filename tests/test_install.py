"""The package as users get it: outside the checkout, and with no compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).parent.parent


def uv(*args):
    no_compiler = os.environ | {"CC": "false", "CXX": "false"}
    subprocess.run([find_uv_bin(), "--quiet", *map(str, args)], check=True, env=no_compiler)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_main_job_after_installing(project, tmp_path, source):
    shutil.copytree(CHECKOUT / "pytest_aqe", project.root / "pytest_aqe")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, project.root)
    if source == "wheel":
        uv("build", "--wheel", "--python", sys.executable, "-o", tmp_path / "dist", project.root)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        project.commit()
        requirement = f"git+{project.root.as_uri()}"
    python = tmp_path / "venv/bin/python"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--compile-bytecode", "--python", python, requirement)
    shutil.rmtree(project.root)

    env = {name: value for name, value in project.env.items() if not name.startswith("PYT")}
    shown = subprocess.check_output([python, CHECKOUT / "examples/demo.py"], env=env, text=True)
    assert "aqe: 0 ran, 5 unaffected" in shown
    assert "aqe: 1 ran, 4 unaffected" in shown
    assert subprocess.check_output([python.with_name("aqe"), "--version"]).startswith(b"aqe")
