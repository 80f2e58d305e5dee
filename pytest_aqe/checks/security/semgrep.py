"""Finds, installs and runs semgrep, which needs an environment of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from pytest_aqe.errors import AqeError, BadInput, needs_extra

_RELEASE = "semgrep>=1.190,<2"
_OPTIONS = (
    "--json", "--quiet", "--metrics=off", "--disable-version-check", "--no-rewrite-rule-ids",
    "--no-git-ignore", "--max-target-bytes=0", "--timeout=30", "--oss-only",
    "--disable-nosem",  # its own suppressions need no reason
)  # fmt: skip
_BAD_RULES = (4, 5, 7, 8)


def _home() -> Path:
    with needs_extra("security"):
        from platformdirs import user_data_path

    return user_data_path("pytest-aqe") / "semgrep"


def _program(name: str) -> Path:
    return _home() / ("Scripts" if os.name == "nt" else "bin") / name


def find() -> Path:
    if found := shutil.which("semgrep") or shutil.which(_program("semgrep")):
        return Path(found)
    raise AqeError("semgrep is not on PATH: run `aqe security install`")


def install() -> Path:
    python = str(_program("python"))
    if uv := shutil.which("uv"):
        create = [uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable]
        add = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    else:
        create, add = [sys.executable, "-Pm", "venv"], [python, "-Pm", "pip", "install", "--quiet"]
    for command in ([*create, str(_home())], [*add, "--upgrade", _RELEASE]):
        done = subprocess.run(command, capture_output=True, text=True, cwd=Path.home(), check=False)
        if done.returncode:
            raise AqeError(f"semgrep could not be installed: {done.stderr.strip()[-600:]}")
    return _program("semgrep")


def identity(program: Path) -> str:
    """Changes with its release. `semgrep --version` takes most of a second."""
    real = program.resolve()
    releases = sorted(real.parents[1].glob("lib/*/site-packages/semgrep-*.dist-info"))
    return releases[0].name if releases else f"{real} {real.stat().st_mtime}"


def scan(program: Path, rules: list[Path], folder: Path) -> dict[str, Any]:
    """Of all files in a scratch folder."""
    (folder / ".semgrepignore").touch()  # else it leaves out folders such as tests and build
    environment = {name: v for name, v in os.environ.items() if not name.startswith("SEMGREP_")}
    environment |= {
        "SEMGREP_SETTINGS_FILE": f"{folder}.settings.yml",  # which could hold a login
        "SEMGREP_LOG_FILE": os.devnull,
        "PATH": f"{program.resolve().parent}{os.pathsep}{os.environ.get('PATH', '')}",
    }
    configs = [f"--config={each}" for each in rules]
    done = subprocess.run(
        [program, "scan", *_OPTIONS, f"--jobs={os.cpu_count()}", "--project-root=.", *configs, "."],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    try:
        found = json.loads(done.stdout)
        said = "; ".join(str(e.get("message") or e.get("long_msg")) for e in found["errors"][:3])
    except (ValueError, LookupError, TypeError):
        found, said = None, done.stderr.decode(errors="replace").strip()[-400:]
    if done.returncode in _BAD_RULES:
        raise BadInput(f"semgrep refuses a rule: {said[:600]}")
    if done.returncode or not found:
        raise AqeError(f"semgrep failed with exit code {done.returncode}: {said[:600]}")
    return dict(found)
