"""Sets a project up."""

import json
import os
import re
import sys
import tomllib
from dataclasses import dataclass, replace
from difflib import unified_diff
from pathlib import Path
from typing import Annotated, Literal

from pytest_aqe import documents, git, settings
from pytest_aqe.errors import BadInput, writing_to
from pytest_aqe.onboarding import agents, workflows
from pytest_aqe.onboarding.survey import Source, Survey, own_source, survey
from pytest_aqe.operations.base import Project, Result

_GATE = """\
[tool.aqe.gate]
# Failing tests always block. Give a rule a threshold to make it block, where it would only warn:
# patch_coverage = 80
# tests_removed = 0
"""


@dataclass(frozen=True)
class Change:
    path: str
    addition: str
    """It is added at the end of the file, which is made if it is not there."""
    diff: str
    before_last: int = 0
    """Or before this many bytes at its end."""


@dataclass(frozen=True)
class Proposal(Result):
    found: Survey
    changes: list[Change]
    notes: list[str]
    status: Literal["proposed", "written", "declined"] = "proposed"
    is_shown: bool = False

    def offer(self) -> str:
        found = self.found
        facts = (
            f"CI: {found.provider}",
            f"package manager: {found.manager}",
            f"packages: {', '.join(found.packages) or 'none found'}",
            f"plugins: {', '.join(found.plugins) or 'none'}",
        )
        return "\n".join(("; ".join(facts), "", *(each.diff for each in self.changes), *self.notes))

    def text(self) -> str:
        ends = {
            "proposed": "Nothing was written. Run it with --yes, or on a terminal.",
            "declined": "Nothing was written.",
            "written": "Written. Run `pytest --aqe`, then `aqe gate`.",
        }
        end = ends[self.status] if self.changes else "There is nothing to add."
        return end if self.is_shown else f"{self.offer()}\n{end}"


def init(
    project: Project,
    *,
    yes: Annotated[bool, "Write without asking."] = False,
    ci: Annotated[Literal["github", "gitlab", "none"] | None, "Default: as it finds."] = None,
    source: Annotated[
        str, "The git URL of pytest-aqe, as URL@REF. Default: where it came from."
    ] = "",
    mcp: Annotated[bool, "Also set up the MCP server, and a guide for coding agents."] = False,
) -> Proposal:
    """Look at the project, propose settings and a CI workflow, and show the diff.

    It only adds: no file is replaced, and no line is changed.
    """
    proposal = _Proposing(project, survey(project.root, ci), _source(source), mcp).proposal
    if proposal.changes and not yes:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            return proposal
        print(proposal.offer())
        proposal = replace(proposal, is_shown=True)
        if input("Write these? [y/N] ").strip().lower() not in ("y", "yes"):
            return replace(proposal, status="declined")
    for each in proposal.changes:
        path = project.root / each.path
        with writing_to(each.path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("r+b" if path.exists() else "wb") as file:
                old = file.read() if each.before_last else b""
                file.seek(-each.before_last, os.SEEK_END)
                file.write(each.addition.encode() + old[len(old) - each.before_last :])
    return replace(proposal, status="written")


def _source(given: str) -> Source | None:
    if not given:
        return own_source()
    url, _, ref = given.rpartition("@")
    if ":" in ref or not (found := Source.parse(url, ref)):
        raise BadInput(f"--source must be like https://github.com/NAME/pytest-aqe@REF, not {given}")
    return found


class _Proposing:
    def __init__(self, project: Project, found: Survey, source: Source | None, mcp: bool) -> None:
        self._root, self._found = project.root, found
        self.proposal = Proposal(found, [], [])
        self._settings()
        top, notes = git.top_folder(project.root) or project.root, self.proposal.notes
        before = len(self.proposal.changes)
        if found.provider == "github":
            for name, text in workflows.github(found, source or Source()).items():
                self._new(top / ".github/workflows" / name, text)
        elif found.provider == "gitlab":
            main, text = top / ".gitlab-ci.yml", workflows.gitlab(found, source or Source())
            if not main.exists():
                self._new(main, text)
            elif b"aqe.yml" not in main.read_bytes():
                self._new(top / ".gitlab/aqe.yml", text)
                notes.append("Add `- local: .gitlab/aqe.yml` under `include:` in .gitlab-ci.yml.")
        else:
            notes.append("There is no CI provider to write a workflow for. --ci names one.")
        if source is None and len(self.proposal.changes) > before:
            notes.append(
                "Where pytest-aqe is hosted is not known: replace OWNER, or give --source."
            )
        if "pytest-testmon" in found.plugins:
            notes.append("Do not give --testmon and --aqe to the same run.")
        if mcp:
            self._for_agents()

    def _for_agents(self) -> None:
        guide, servers = self._root / "AGENTS.md", self._root / ".mcp.json"
        old = guide.read_text(encoding="utf-8-sig", errors="replace") if guide.exists() else ""
        if "qe_tests_execute" not in old:
            self._add(guide, old, "\n" * bool(old) + agents.GUIDE)
        entry = json.dumps({"aqe": agents.server(self._root, self._found.manager)})[1:-1]
        try:
            old = documents.content(servers).decode("utf-8-sig") if servers.exists() else ""
            has_it = "aqe" in json.loads(old or "{}").get("mcpServers", ())
        except (ValueError, AttributeError, TypeError, RecursionError) as error:
            raise BadInput(f".mcp.json cannot be read: {error}") from error
        if not old:
            self._add(servers, "", f'{{\n  "mcpServers": {{\n    {entry}\n  }}\n}}\n')
        elif not (opening := re.search(r'"mcpServers"\s*:\s*\{', old)):
            self.proposal.notes.append(f"Add this to mcpServers in .mcp.json: {entry}")
        elif not has_it:
            rest = old[opening.end() :]
            comma = "," * (rest.lstrip()[:1] != "}")
            self._add(servers, old, f"\n    {entry}{comma}", rest)

    def _settings(self) -> None:
        path, found = self._root / "pyproject.toml", self._found
        tools = settings.read_tool_tables(self._root)
        tables = [] if settings.parse(tools).gate or "gate" in tools.get("aqe", {}) else [_GATE]
        if found.packages and not found.has_coverage_settings:
            tables.append(f"[tool.coverage.run]\nsource = {json.dumps(found.packages)}\n")
        if not tables:
            return
        old = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        gap = "" if not old else "\n" if old.endswith("\n") else "\n\n"
        addition = (gap + "\n".join(tables)).replace("\n", "\r\n" if "\r\n" in old else "\n")
        try:
            tomllib.loads(old + addition)
        except ValueError:  # as where [tool] is an inline table
            self.proposal.notes.append(
                "pyproject.toml is left alone, as no table can be added to it."
            )
        else:
            self._add(path, old, addition)

    def _new(self, path: Path, text: str) -> None:
        if os.path.lexists(path):
            self.proposal.notes.append(
                f"{os.path.relpath(path, self._root)} is there, and is left alone."
            )
        else:
            self._add(path, "", text)

    def _add(self, path: Path, old: str, addition: str, rest: str = "") -> None:
        name = Path(os.path.relpath(path, self._root)).as_posix()
        lines = unified_diff(
            old.splitlines(),
            (old.removesuffix(rest) + addition + rest).splitlines(),
            name if old else os.devnull,
            name,
            lineterm="",
        )
        self.proposal.changes.append(
            Change(name, addition, "\n".join(lines) + "\n", len(rest.encode()))
        )
