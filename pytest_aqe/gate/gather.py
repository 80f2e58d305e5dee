"""Collects the facts: pytest's results, other tools', the checks' findings and the base's."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from glob import glob
from pathlib import Path
from typing import Any

from pytest_aqe.coverage.patch import patch_coverage, unmeasured
from pytest_aqe.coverage.suite import Files, counting
from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import FAILING, UNFINISHED
from pytest_aqe.findings import Checked, Finding
from pytest_aqe.gate import exclusions, soundness
from pytest_aqe.gate.base import Base
from pytest_aqe.gate.facts import Baseline, Facts, Past
from pytest_aqe.gate.imported.results import Imported, NoTests
from pytest_aqe.gate.rules import coverage_now
from pytest_aqe.git import edits
from pytest_aqe.git.changes import changed_files, changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.impact.world import World
from pytest_aqe.phrases import count, some
from pytest_aqe.quarantine import Quarantine
from pytest_aqe.risk.assessing import assess
from pytest_aqe.risk.knowledge import Knowledge
from pytest_aqe.store import baselines
from pytest_aqe.store.ledger import Ledger
from pytest_aqe.verdict import FailedTest

_ANCESTORS = 50


class Gathering:
    """Call its methods in the order in which they stand."""

    def __init__(
        self, world: World, ledger: Ledger, repository: Repository | None, base: Base | None
    ) -> None:
        self._world, self._ledger, self._repository, self._base = world, ledger, repository, base
        self._root = world.root
        self._imported = Imported(world.root)
        self._other_tests: dict[str, str] = {}
        self.facts = Facts(changed=base.changed if base else None)

    def add_run(self, report: Mapping[str, Any]) -> None:
        facts = self.facts
        facts.report = report
        facts.problems += soundness.problems(report, self._world, self._repository)
        facts.outcomes = {each["id"]: each.get("outcome", UNFINISHED) for each in report["tests"]}
        self._add_failures(report)
        for test in report["tests"]:
            for check, rows in test.get("findings", ()):
                facts.findings.setdefault(check, []).extend(map(Finding.from_json, rows))
        if report["scope"]["paths"] != ["."]:
            facts.notes.append(
                f"The suite is taken to be the tests in {some(report['scope']['paths'])}."
            )
        if (effort := report["run"].get("effort")) and effort["reasons"]:
            facts.notes.append(
                f"The effort was {effort['tier']}, as {'; '.join(effort['reasons'])}."
            )
        fresh = [each["id"] for each in report["tests"] if each["status"] == "fresh"]
        if self._base and (loosened := list(self._base.loosened(fresh))):
            said = f"declared inputs differ from the base's ({some(loosened)})"
            if fresh:
                facts.problems.append(f"{said}, so no test may be skipped: run `pytest --aqe-all`")
            else:
                facts.notes.append(f"The {said}. No test was skipped on their word.")

    def _add_failures(self, report: Mapping[str, Any]) -> None:
        facts, excused = self.facts, []
        quarantine = self._base.quarantine() if self._base else Quarantine.read(self._root)
        for each in (*report["collection_errors"], *report["tests"]):
            if failure := each.get("failure"):
                nodeid, signatures = each["id"], each.get("signatures", [""])
                if quarantine.excuses(nodeid, signatures):
                    excused.append(nodeid)
                    continue
                if each.get("quarantined"):
                    facts.notes.append(f"The base's quarantine does not excuse {nodeid}.")
                where = failure["message"], failure["path"], failure["line"]
                facts.failed.append(FailedTest(nodeid, *where, None, self._reproduce(nodeid)))
        if excused:
            facts.notes.append(f"Failed in quarantine: {some(excused)}.")

    def _reproduce(self, nodeid: str) -> str:
        folder = self._repository.prefix if self._repository else "."
        command = shlex.join(("pytest", "./" + nodeid if nodeid[:1] in "-@" else nodeid))
        return command if folder == "." else f"cd {shlex.quote('./' + folder)} && {command}"

    def add_coverage(self, files: Files) -> None:
        """`files` has the omitted ones too."""
        self.facts.coverage = counting(files)
        if self._base:
            snapshots = self._ledger.snapshot_ids()
            roots = [".", *(self._ledger.snapshot(snapshots[0]).roots if snapshots else ())]
            if (found := exclusions.by_the_bases_settings(self._base, files, roots)) is not None:
                self.facts.coverage = found
                self.facts.notes.append(
                    "The coverage settings differ from the base's, which count."
                )

    def add_files(self, patterns: Iterable[tuple[Path, str]]) -> None:
        """Each pattern comes with the folder from which it counts."""
        facts, files = self.facts, dict[Path, str]()
        for folder, pattern in patterns:
            is_plain = (folder / pattern).is_file()
            found = (
                [pattern] if is_plain else sorted(glob(pattern, root_dir=folder, recursive=True))
            )
            files |= {(folder / each).resolve(): each for each in found}
            if not found:
                facts.problems.append(f"{pattern} is missing")
        if not files:
            return
        from pytest_aqe.gate.imported.reading import read

        (edited, newest), empty = self._last_edit(files), []
        for file, name in files.items():
            try:
                read(file, self._imported)
                if file.stat().st_mtime < newest:
                    facts.problems.append(f"{name} is stale, as {edited} changed after it")
            except NoTests:
                empty.append(name)
            except BadInput as error:
                facts.problems.append(f"{name} cannot be used, as {error}")
        if empty and not self._imported.cases:  # one module of many may well have none
            facts.problems.append(f"{some(empty)} cannot be used, as it holds no tests")
        self._take_imported()

    def _last_edit(self, results: Iterable[Path]) -> tuple[str, float]:
        """Of the tracked files with uncommitted edits. A checkout gives the rest its own time."""
        repository = self._repository
        if not (repository and (commit := repository.commit("HEAD"))):
            return "", 0
        changed = changed_files(repository, commit)
        paths = {name: self._root / name for name in changed.keys() - {*repository.untracked()}}
        times = (
            (name, path.stat().st_mtime)
            for name, path in paths.items()
            if path.is_file() and path.resolve() not in results
        )
        # A pull request's merge commit can be made after an earlier job has run, so not its time.
        authored = repository.line("log", "-1", "--no-merges", "--format=%at", commit)
        return max((("the code", int(authored or 0)), *times), key=lambda each: each[1])

    def _take_imported(self) -> None:
        facts, imported = self.facts, self._imported
        for case in imported.cases:
            if self._other_tests.get(case.id) not in FAILING:
                self._other_tests[case.id] = case.outcome
            if case.outcome in FAILING:
                failure = case.message, case.path, case.line
                facts.failed.append(FailedTest(case.id, *failure, None, ""))
        facts.outcomes |= self._other_tests
        facts.findings |= imported.findings
        # Other tools' coverage must not stand in for the suite's, where that is missing.
        if imported.lines and (facts.coverage is not None or facts.report is None):
            facts.coverage = imported.joined_with(facts.coverage or {})

    def add_checked(self, name: str, checked: Checked) -> None:
        facts = self.facts
        facts.findings.setdefault(name, []).extend(checked.findings)
        facts.problems += (f"the check {name} did not run: {why}" for why in checked.not_measured)
        facts.notes += (f"{name}: {each}" for each in checked.notes)
        if checked.on_base is not None:
            facts.seen_on_base[name] = Counter(each.fingerprint for each in checked.on_base)
            facts.beyond_base[name] = {each.fingerprint for each in checked.beyond_base}

    def compare_with_base(self) -> None:
        facts, base = self.facts, self._base
        facts.trend = baselines.summaries(self._ledger, baselines.PYTEST)
        if not base:
            return
        if facts.report and facts.coverage is not None:
            if left_out := unmeasured(self._root, base.changed, facts.coverage):
                facts.notes.append(
                    f"coverage.py's settings leave out the changed {some(left_out)}."
                )
        if facts.coverage:
            names = base.changed.keys() & facts.coverage.keys()
            patches = changed_lines(base.repository, base.merge_base, names)
            facts.patch = patch_coverage(facts.coverage, patches)
            if pragmas := exclusions.new_pragmas(self._root, patches):
                facts.notes.append(f"The change exempts code from coverage at {some(pragmas)}.")
        known = Knowledge.load(self._ledger.cache)
        change = edits.working(base.repository, base.merge_base, time.time())
        if change.edits:
            patch = {each.path: (each.lines, each.covered_lines) for each in facts.patch}
            facts.risk = assess(known, change, patch), known.about
        commits = base.repository.ancestors(base.merge_base, _ANCESTORS)
        commit, stored = baselines.nearest(self._ledger.db, self._ledger.environment, commits)
        if not commit:  # as when the change is to another version of Python
            commit, stored = baselines.nearest(self._ledger.db, None, commits)
            if commit:
                facts.notes.append("The base's results are from another environment.")
        if commit and (facts.report is None or baselines.PYTEST in stored):
            facts.baseline = self._baseline(stored)
            if behind := commits.index(commit):
                facts.notes.append(
                    f"No run on the base is recorded, so {commit[:10]} stands in for it, which is"
                    f" {count(behind, 'commit')} older."
                )

    def _baseline(self, stored: Mapping[str, Mapping[str, Any]]) -> Baseline:
        # Where pytest is not judged, its tests have not been removed.
        run = stored.get(baselines.PYTEST, {}) if self.facts.report else {}
        gate = stored.get(baselines.GATE, {})
        tests = {nodeid: Past(*each) for nodeid, each in run.get("outcomes", {}).items()}
        tests |= {nodeid: Past(each) for nodeid, each in gate.get("outcomes", {}).items()}
        own = 100 * run["covered_lines"] / run["lines"] if run.get("lines") else None
        coverage = gate.get("joint_coverage") if self._imported.lines else own
        return Baseline(tests, coverage, gate.get("findings", {}))

    def keep_as_baseline(self, now: float) -> None:
        """Only if these are the whole results of a commit, as it was committed."""
        facts, repository = self.facts, self._repository
        if facts.problems or not (repository and (commit := repository.commit("HEAD"))):
            return
        if not (facts.findings or self._other_tests or self._imported.lines):
            return
        # An install step may rewrite a lock file. Any other edit makes these results no commit's.
        modified = repository.names("diff", "--name-only", "-z", "--no-relative", commit)
        if edited := [name for name in modified if "lock" not in name.rpartition("/")[2].lower()]:
            if self._base is None and facts.findings:
                facts.notes.append(f"No baseline is kept, as files are modified: {some(edited)}.")
            return
        untracked = {*repository.untracked(), *modified}
        content = {
            "outcomes": self._other_tests,
            "joint_coverage": coverage_now(facts) if self._imported.lines else None,
            "findings": {
                check: Counter(each.fingerprint for each in found if each.path not in untracked)
                for check, found in facts.findings.items()
            },
        }
        baselines.save(self._ledger, commit, baselines.GATE, now, {}, content)
