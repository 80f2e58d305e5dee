"""What the commands of all checks share: the request, suppressions, and the result."""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from pytest_aqe import settings
from pytest_aqe.errors import AqeError
from pytest_aqe.findings import Checked, CheckRequest, Finding, Level, not_among
from pytest_aqe.git.changes import changed_files
from pytest_aqe.git.repository import Repository
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import count, printable
from pytest_aqe.store import database, measures, work
from pytest_aqe.suppressions import Suppressions
from pytest_aqe.texts import with_texts

_SHOWN = 50


@dataclass(frozen=True)
class Found:
    level: Level
    rule: str
    path: str
    line: int
    message: str
    detail: str
    fingerprint: str
    suppressed: str

    @classmethod
    def of(cls, each: Finding) -> "Found":
        own = each.path, each.line, each.message, each.detail, each.fingerprint, each.suppressed
        return cls(each.level, each.rule.id, *own)

    def lines(self) -> list[str]:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return [
            " ".join(filter(None, ("-", place, self.level, f"{self.rule}:", self.message))),
            *(f"    | {each}" for each in self.detail.splitlines()),
        ]


@dataclass(frozen=True)
class Advice:
    title: str
    help: str
    url: str
    tags: list[str]
    severity: float | None


@dataclass(frozen=True)
class Audit(Result):
    check: str
    findings: list[Found]
    """The worst first."""
    suppressed: list[Found]
    not_measured: list[str]
    metrics: dict[str, float]
    notes: list[str]
    rules: dict[str, Advice]

    def is_bad(self) -> bool:
        return any(each.level == "error" for each in self.findings)

    def shell_code(self) -> int:
        return 1 if self.is_bad() else AqeError.exit_code if self.not_measured else 0

    def text(self) -> str:
        shown = self.findings[:_SHOWN]
        lines = [line for each in shown for line in each.lines()]
        if len(self.findings) > _SHOWN:
            lines.append(f"and {len(self.findings) - _SHOWN:,} more (--json lists all)")
        lines += [""] * bool(shown)
        for name in dict.fromkeys(each.rule for each in shown):
            lines.append(f"help for {name}: {self.rules[name].help} {self.rules[name].url}".strip())
        lines += (f"note: {each}" for each in self.notes)
        lines += (f"NOT MEASURED: {each}" for each in self.not_measured)
        levels = [count(n, level) for level, n in Counter(f.level for f in self.findings).items()]
        nothing = "no findings in what was measured" if self.not_measured else "no findings"
        said = levels or [nothing]
        said += [f"{len(self.suppressed):,} suppressed"] * bool(self.suppressed)
        figures = ", ".join(f"{name} {value:,.6g}" for name, value in self.metrics.items())
        lines.append(f"aqe {self.check}: {', '.join(said)}" + (f" ({figures})" if figures else ""))
        return "\n".join(map(printable, lines))


def request(
    project: Project, name: str, base: str | None, changed: Mapping[str, str | None] | None
) -> CheckRequest:
    own = settings.read(project.root).checks.get(name, {})
    return CheckRequest(
        project.root, changed, own, project.state, base, project.progress, project.hosts
    )


def asked(project: Project, name: str, base: str | None = None, **given: Any) -> CheckRequest:
    """For a command, whose options take the place of the check's settings."""
    commit = changed = None
    if base is not None:
        commit = (repository := Repository.needed(project.root)).merge_base(base)
        changed = changed_files(repository, commit)
    found = request(project, name, commit, changed)
    given = {key: list(v) if isinstance(v, tuple) else v for key, v in given.items() if v}
    return found._replace(settings={**found.settings, **given})


def shown(metrics: Mapping[str, float]) -> dict[str, float]:
    """A name that starts with an underscore is only for the check's own later runs."""
    return {name: value for name, value in metrics.items() if name[0] != "_"}


def keep_metrics(request: CheckRequest, name: str, metrics: Mapping[str, float]) -> None:
    if metrics:
        repository = Repository.around(request.root)
        commit = repository.commit("HEAD") if repository else ""
        if repository and commit and repository.line("diff", "--name-only", commit):
            commit = ""
        with closing(database.connect_or_forget(request.state)) as db, database.transaction(db):
            measures.add(db, name, commit, metrics)


def offer(
    request: CheckRequest, name: str, checked: Checked, suppressions: Suppressions, is_whole: bool
) -> None:
    """As work items. Those of an earlier run close only where this one has looked."""
    mask = Masker(os.environ)
    items = [
        work.Item(
            f"{f.rule.id} {f.subject}",
            mask(f"{f.rule.id}: {f.message}")[:300],
            f.path,
            f.line,
            3 - f.urgency[0] * 1.5,
        )
        for f in map(suppressions.applied, checked.findings)
        if not f.suppressed
    ]
    settles = checked.settles or (lambda subject, path: is_whole and not checked.not_measured)
    with suppress(AqeError, sqlite3.Error):  # the verdict does not depend on it
        work.offer(
            request.state, name, items, lambda key, path: settles(key.partition(" ")[2], path)
        )


def run(name: str, check: Callable[[CheckRequest], Checked], request: CheckRequest) -> Audit:
    suppressions = Suppressions(request.root, settings.read(request.root).suppress)
    checked = check(request)
    is_usual = request.settings == settings.read(request.root).checks.get(name, {})
    offer(request, name, checked, suppressions, is_whole=is_usual and not request.base)
    found = list(map(suppressions.applied, checked.findings))
    if checked.on_base is not None:
        known = Counter(each.fingerprint for each in checked.on_base)
        found = list(not_among(found, known, request.changed))
    found.sort(key=lambda each: (each.urgency, each.path, each.line))
    rules = {each.rule.id: each.rule for each in found}
    audit = Audit(
        name,
        [Found.of(each) for each in found if not each.suppressed],
        [Found.of(each) for each in found if each.suppressed],
        list(checked.not_measured),
        shown(checked.metrics),
        list(checked.notes),
        {n: Advice(r.title, r.help, r.url, list(r.tags), r.severity) for n, r in rules.items()},
    )
    return with_texts(audit, Masker(os.environ))
