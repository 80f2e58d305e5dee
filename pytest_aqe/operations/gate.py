"""Decides whether a change may go on."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

from pytest_aqe import hooks, settings
from pytest_aqe.errors import AqeError, described
from pytest_aqe.findings import Check, Checked, CheckRequest, Finding
from pytest_aqe.gate import policy, rules
from pytest_aqe.gate.base import Base, own_gate_table
from pytest_aqe.gate.decide import decide
from pytest_aqe.gate.gather import Gathering
from pytest_aqe.git.repository import Repository
from pytest_aqe.masking import Masker
from pytest_aqe.operations import base as options
from pytest_aqe.operations import checking, checks
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.last_run import LastRun, read_report
from pytest_aqe.phrases import some
from pytest_aqe.reports import failures, saved, wording
from pytest_aqe.reports.files import write_whole
from pytest_aqe.reports.sarif import to_sarif
from pytest_aqe.store import database
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.ledger import Ledger
from pytest_aqe.suppressions import Suppressions
from pytest_aqe.texts import with_texts
from pytest_aqe.verdict import Verdict

_TABLE = "[tool.aqe.gate]"
Results = Annotated[
    Sequence[str],
    "Another tool's JUnit XML, LCOV, Cobertura or SARIF file, or a pattern. It can be repeated.",
    options.Use.PATH,
]


@dataclass(frozen=True)
class Decision(Verdict, Result):
    def text(self) -> str:
        return wording.for_terminal(self)

    def is_bad(self) -> bool:
        return self.decision == "block"


def gate(
    project: Project,
    *,
    base: options.Base = None,
    results: Results = (),
    check: Annotated[Sequence[str], "A check to run, beside those in the settings."] = (),
    dry_run: Annotated[bool, "Only decide: keep no verdict, report or baseline."] = False,
) -> Decision:
    """Decide from the last run and the checks: deploy, warn or block. Only block exits with 1.

    With --base, the base's settings count, and the change is compared with it.
    """
    if dry_run:
        return Decision(**vars(Judging(project, base, results, check).judge(keep=False)[0]))
    folder = project.state / "reports"
    try:
        verdict, findings = Judging(project, base, results, check).judge(keep=True)
    except Exception as error:
        # So that neither the last verdict nor an old comment stays in place of this one.
        with suppress(OSError):
            database.make_folder(project.state)
            saved.save(folder, undecided(error), [])
        raise
    try:
        saved.save(folder, verdict, findings)
        write_whole(folder / "results.sarif", json.dumps(to_sarif(findings, project.root)))
    except OSError as error:
        raise AqeError(f"the verdict cannot be written to {folder}: {error.strerror}") from error
    return Decision(**vars(verdict))


def undecided(error: Exception) -> Verdict:
    return Verdict(
        "block", 0.0, [Masker(os.environ).message(f"The gate could not decide: {error}")]
    )


def _attempt(check: Check | None, request: CheckRequest) -> Checked:
    try:
        if check is None:
            raise AqeError("no installed plugin has it")
        found = check.run(request)
        return found if isinstance(found, Checked) else Checked(list(found))
    except Exception as error:
        return Checked(not_measured=[described(error)])


class Judging:
    def __init__(
        self, project: Project, base: str | None, results: Sequence[str], more: Sequence[str] = ()
    ) -> None:
        self._project, self._results, self._more = project, results, more
        self._notes: list[str] = []
        self._plugins = hooks.manager([rules, checks])
        self._repository = Repository.around(project.root)
        self._base = None
        if base is not None:
            named = os.environ.get("COVERAGE_RCFILE")
            self._base = Base(Repository.needed(project.root), base, named and project.name(named))

    @cached_property
    def _policy(self) -> policy.Policy:
        # Later plugins are called first, and the built-in rules should lead.
        known = [rule for each in self._plugins.hook.aqe_gate_rules()[::-1] for rule in each]
        own = own_gate_table(self._project.root, self._repository)
        found = policy.parse(own, known, _TABLE)
        if not self._base:
            return found
        theirs = self._base.gate_table
        if differing := sorted(k for k in {*own, *theirs} if own.get(k) != theirs.get(k)):
            said = f"The gate's settings differ from the base's, which count: {some(differing)}."
            self._notes.append(said)
        # The base may name a rule whose plugin is gone. That is an error, and so not a way out.
        chosen = policy.parse(theirs, known, f"the base's {_TABLE}")
        # What the change newly requires must be there already, or it would block all after it.
        return chosen._replace(
            checks=list(dict.fromkeys(chosen.checks + found.checks)),
            results=list(dict.fromkeys(chosen.results + found.results)),
        )

    @contextmanager
    def _ledger(self, environment: str) -> Iterator[Ledger]:
        try:
            db = database.connect(self._project.state)
        except (AqeError, sqlite3.Error) as error:
            self._notes.append(f"Coverage and the base's results are not known: {error}.")
            db = database.connect_in_memory()
        with closing(db):
            yield Ledger(db, environment, Cache(db))

    def judge(self, keep: bool) -> tuple[Verdict, list[Finding]]:
        project, chosen, missing = self._project, self._policy, []
        report: dict[str, Any] = {}
        if chosen.pytest:
            try:
                report = read_report(project)
            except AqeError as error:
                missing.append(str(error))
        elif not (chosen.results or self._results or chosen.checks or self._more):
            missing.append("there is nothing to judge: pytest is off, and no results are named")
        with self._ledger(report.get("environment", "")) as ledger:
            run = LastRun(project, report, ledger)
            gathering = Gathering(run.world, ledger, self._repository, self._base)
            facts = gathering.facts
            facts.problems += missing
            facts.notes += self._notes
            if report:
                self._add_run(gathering, run)
            gathering.add_files(
                [(project.root, each) for each in chosen.results]
                + [(project.start, each) for each in self._results]
            )
            self._run_checks(gathering, [*dict.fromkeys((*chosen.checks, *self._more))], keep)
            gathering.compare_with_base()
            if keep:
                with database.transaction(ledger.db):
                    gathering.keep_as_baseline(time.time())
        mask, repository = Masker(os.environ).message, self._repository
        verdict = replace(
            with_texts(decide(facts, chosen.rules), mask),
            folder=repository.prefix if repository else ".",
            commit=(repository and repository.commit("HEAD")) or None,
            base=self._base.merge_base if self._base else None,
        )
        findings = [*(failures.aqe_findings(report) if report else ())]
        # The new ones first, since the formats have room for only so many.
        new = {id(each): each for _, each in facts.new_findings}
        rest = (each for found in facts.findings.values() for each in found if id(each) not in new)
        findings += (*new.values(), *(each for each in rest if not each.suppressed))
        return verdict, [each.masked(mask) for each in findings]

    def _run_checks(self, gathering: Gathering, names: list[str], keep: bool) -> None:
        project, base, facts = self._project, self._base, gathering.facts
        own = settings.read(project.root)
        suppressions = Suppressions(project.root, own.suppress)
        known = {c.name: c for each in self._plugins.hook.aqe_checks() for c in each}
        if stray := sorted(own.checks.keys() - known.keys()):
            facts.notes.append(f"No installed check reads [tool.aqe.checks.{stray[0]}].")
        for name in names:
            request = checking.request(
                project, name, base.merge_base if base else None, facts.changed
            )
            gathering.add_checked(name, checked := _attempt(known.get(name), request))
            if keep:
                checking.offer(request, name, checked, suppressions, is_whole=True)
                checking.keep_metrics(request, name, checked.metrics)
            facts.measures[name] = checking.shown(checked.metrics)
        for name, found in facts.findings.items():
            found[:] = map(suppressions.applied, found)
            theirs = base.check_tables.get(name, {}) if base else {}
            is_on_base = base and (theirs or name in base.gate_table.get("checks", ()))
            if is_on_base and theirs != own.checks.get(name, {}):
                facts.retuned.append(name)

    def _add_run(self, gathering: Gathering, run: LastRun) -> None:
        gathering.add_run(run.report)
        try:
            gathering.add_coverage(run.all_files)
        except AqeError as error:
            gathering.facts.why_no_coverage = str(error)
        if found := self._plugins.hook.aqe_findings(report=run.report):
            gathering.facts.findings["plugins"] = [each for own in found for each in own]
