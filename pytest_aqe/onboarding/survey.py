"""What a project's files say about its layout, tools and CI."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pytest_aqe import __version__
from pytest_aqe.coverage import config
from pytest_aqe.errors import BadInput
from pytest_aqe.git.repository import Repository

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_NOT_SOURCE = ("test", "doc", "example", "bench", "script", "build", "tool")
_LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}
_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([^:/]+)(?::\d+)?[:/](.+?)(?:\.git)?/?$")
NEWEST_PYTHON = "3.14"


@dataclass(frozen=True)
class Source:
    """Where pytest-aqe itself comes from."""

    host: str = "github.com"
    path: str = "OWNER/pytest-aqe"
    ref: str = f"v{__version__}"

    @classmethod
    def parse(cls, url: str, ref: str) -> "Source | None":
        found = (
            _REMOTE.match(url.removeprefix("git+")) if not url.startswith(("/", "file:")) else None
        )
        return cls(found[1], found[2], ref) if found else None


@dataclass(frozen=True)
class Survey:
    provider: str = "github"
    manager: str = "pip"
    install: tuple[str, ...] = ("python -m pip install --editable . pytest",)
    python: str = "python"
    """The interpreter that `install` fills."""
    version: str = NEWEST_PYTHON
    branch: str = "main"
    folder: str = "."
    packages: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    has_coverage_settings: bool = False

    @property
    def args(self) -> str:
        return "-n auto" if "pytest-xdist" in self.plugins else ""


def own_source() -> Source | None:
    """From the URL that pip installed it from, or the origin of that clone."""
    direct = json.loads(metadata.distribution("pytest-aqe").read_text("direct_url.json") or "{}")
    url = direct.get("url", "")
    if not url.startswith("file:"):
        return Source.parse(url, direct["vcs_info"]["commit_id"]) if "vcs_info" in direct else None
    clone = Path(url2pathname(urlsplit(url).path))
    if not (clone / ".git").exists():
        return None
    repository = Repository(clone, clone)
    return Source.parse(repository.line("config", "remote.origin.url"), repository.commit("HEAD"))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def survey(root: Path, provider: str | None) -> Survey:
    try:
        project = tomllib.loads(_text(root / "pyproject.toml"))
    except ValueError as error:
        raise BadInput(f"cannot read {root / 'pyproject.toml'}: {error}") from error
    repository, tools = Repository.around(root), project.get("tool", {})
    top = repository.top if repository else root
    manager = next((name for lock, name in _LOCKS.items() if (root / lock).exists()), "pip")
    manager = "poetry" if manager == "pip" and "poetry" in tools else manager
    lists = sorted(
        each for p in ("*requirements*.txt", "requirements/*.txt") for each in root.glob(p)
    )
    declared = " ".join(map(_text, (root / "pyproject.toml", root / "setup.cfg", *lists)))
    version = re.match(r"3\.1[1-9]", _text(root / ".python-version").strip())
    return Survey(
        provider or _provider(top, repository),
        manager,
        tuple(_install(root, manager, project, lists)),
        "python" if manager == "pip" else ".venv/bin/python",
        version[0] if version else NEWEST_PYTHON,
        _branch(repository),
        repository.prefix if repository else ".",
        tuple(_packages(root)),
        tuple(
            sorted(
                {
                    *re.findall(
                        r"\bpytest-(?!aqe)[a-z]+", declared.lower().replace("pytest_", "pytest-")
                    )
                }
            )
        ),
        "coverage" in tools or any(map(_sets_coverage, (root / name for name in config.FILES))),
    )


def _sets_coverage(path: Path) -> bool:
    return path.is_file() and ("coveragerc" in path.name or "[coverage:" in _text(path))


def _provider(top: Path, repository: Repository | None) -> str:
    remote = repository.line("config", "remote.origin.url") if repository else ""
    if (top / ".gitlab-ci.yml").exists():
        return "gitlab"
    if (top / ".github").is_dir() or "github" in remote:
        return "github"
    return "gitlab" if "gitlab" in remote else "none"


def _branch(repository: Repository | None) -> str:
    if not repository:
        return "main"
    remote = repository.line("symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD")
    usual = (name for name in ("main", "master") if repository.commit(f"refs/heads/{name}"))
    return (
        remote.partition("/")[2]
        or next(usual, "")
        or repository.line("branch", "--show-current")
        or "main"
    )


def _packages(root: Path) -> Iterator[str]:
    for file in sorted((*root.glob("*/__init__.py"), *root.glob("src/*/__init__.py"))):
        if not file.parent.name.startswith(_NOT_SOURCE):
            yield file.parent.relative_to(root).as_posix()


def _install(
    root: Path, manager: str, project: Mapping[str, Any], lists: list[Path]
) -> Iterator[str]:
    extras = project.get("project", {}).get("optional-dependencies", {})
    extra = next((name for name in _TEST_GROUPS if name in extras), "")
    group = next(
        (name for name in _TEST_GROUPS if name in project.get("dependency-groups", {})), ""
    )
    if manager != "pip":
        yield f"python -m pip install {manager}"
    if manager == "uv":
        yield (
            "uv sync --locked"
            + f" --group {group}" * bool(group)
            + f" --extra {extra}" * bool(extra)
        )
    elif manager == "poetry":
        yield "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-groups --all-extras"
    elif manager == "pdm":
        yield "pdm install --check --group :all"
    else:
        wanted = []
        if "project" in project or (root / "setup.py").exists():
            wanted.append(f"--editable '.[{extra}]'" if extra else "--editable .")
        names = (each.relative_to(root).as_posix() for each in lists)
        plain = (n for n in names if re.fullmatch(r"[\w./-]+", n))
        wanted += (f"-r {n}" for n in plain if n == "requirements.txt" or re.search("test|dev", n))
        if group:
            yield "python -m pip install 'pip>=25.1'"
            wanted.append(f"--group {group}")
        yield " ".join(("python -m pip install", *wanted, "pytest"))
