"""Writes tests for the riskiest gaps and for surviving mutants."""

import os
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from typing import Annotated, Literal

from pytest_aqe import bits, settings
from pytest_aqe.bank.feeding import gap_text
from pytest_aqe.coverage.covering import tests_running
from pytest_aqe.errors import AqeError, BadInput, require, require_fork, writing_to
from pytest_aqe.evidence import Kind, path_of
from pytest_aqe.generation import engines, providers
from pytest_aqe.generation.candidates import Naming, file_of
from pytest_aqe.generation.formatting import formatted
from pytest_aqe.generation.prompting import Prompting
from pytest_aqe.generation.providers import Models, OverBudget, Provider, Reply
from pytest_aqe.generation.sandbox import Sandbox
from pytest_aqe.generation.sieve import STEPS, Sieve
from pytest_aqe.generation.subject import Subject, module_of, test_file_for
from pytest_aqe.git.changes import changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.mutation.mutants import Source
from pytest_aqe.operations import checking, gaps
from pytest_aqe.operations.base import Base, Project, Result, Use, at_least, seconds_in
from pytest_aqe.operations.graph import Loaded
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.operations.mutate import Mutating
from pytest_aqe.phrases import count, printable
from pytest_aqe.source.outline import Function
from pytest_aqe.store import database, work

EXPECTED: settings.Expected = {
    "providers": settings.TABLES,
    **dict.fromkeys(("max_tokens", "rounds", "functions"), settings.COUNT),
    "max_cost": settings.between(0, 10**6),
}


@dataclass(frozen=True)
class NewFile:
    path: str
    subject: str
    tests: int
    lines: int
    """Of the subject, that no test ran before."""
    diff: str


@dataclass(frozen=True)
class Generated(Result):
    files: list[NewFile]
    candidates: int
    fell: dict[str, int]
    """How many candidates were dropped at each step. Empty if there was nothing to test."""
    is_written: bool
    problems: list[str]

    def shell_code(self) -> int:
        return AqeError.exit_code if self.problems and not self.files else 0

    def text(self) -> str:
        if not self.fell:
            return "No function there has an untested line, or a survivor that `aqe mutate` found."
        lines = [line for each in self.files for line in (*each.diff.splitlines(), "")]
        lines += (
            f"{e.path}: {count(e.tests, 'test')}, for {count(e.lines, 'more line')} of {e.subject}"
            for e in self.files
        )
        fell = "".join(f", {number:,} {step}" for step, number in self.fell.items())
        lines.append(
            f"{count(self.candidates, 'candidate')}: {sum(e.tests for e in self.files):,}"
            f" kept{fell}."
        )
        lines += (f"problem: {each}" for each in self.problems)
        if self.files:
            end = "They are written." if self.is_written else "Nothing is written without --write."
            lines.append(f"These pin what the code does today, right or wrong. {end}")
        return "\n".join(map(printable, lines))


def _subjects(run: LastRun, folders: list[str], base: str | None, most: int) -> Iterator[Subject]:
    """The riskiest first."""
    project, files = run.project, run.files
    names = [each for each in run.within(folders) if each.endswith(".py")]
    request = checking.asked(project, "mutation", base, paths=folders)
    lines = dict.fromkeys(names, -1)
    if request.base:
        lines = {
            n: each.added
            for n, each in changed_lines(
                Repository.needed(project.root), request.base, names
            ).items()
        }
    # For a change it is quick to try the mutants now. Else an earlier `aqe mutate` must have.
    has_tests = bool(run.ledger.snapshot_ids() and run.report["tests"])
    judged = Mutating(run, request).judge(only_known=not base) if has_tests else []
    survivors = [each.mutant for each in judged if each.fate.status == "survived"]
    risk = Counter(each.path for each in survivors)
    for each in gaps.rank(run, [name for name in lines if files[name].missing & lines[name]]):
        risk[each.path] += round(
            each.risk * bool(each.function and lines[each.path] & bits.span(each.first, each.last))
        )
    wanted = [name for name, amount in risk.most_common(most) if amount]
    running = tests_running(run.ledger, {name: (files[name].sources, -1) for name in wanted})
    all_tests = {
        path_of(each["id"]) for each in run.report["tests"] if path_of(each["id"]).endswith(".py")
    }
    for name in wanted:
        file, source = files[name], Source(name, (project.root / name).read_bytes())
        missing, module = (
            frozenset(bits.unpack(file.missing & lines[name])),
            module_of(project.root, name)[1],
        )
        near = [
            each
            for each, _ in Counter(map(path_of, running[name])).most_common()
            if each in all_tests and each != name
        ]
        near.sort(key=lambda each: Path(name).stem.strip("_") not in each)
        living = {m.key for m in survivors if m.path == name} | {
            m.key for m in source.mutants if m.statement[0] in missing
        }
        branches = frozenset(
            (a, max(b, 0))
            for a, b, is_taken in file.branches
            if not is_taken and lines[name] >> a & 1
        )
        all_tests.add(target := test_file_for(project.root, module, near, all_tests))
        yield Subject(
            name,
            module,
            source.text,
            missing,
            branches,
            source.mutants,
            frozenset(living),
            near,
            target,
        )


class _Generating:
    def __init__(
        self, run: LastRun, sandbox: Sandbox, models: Models | None, usage: sqlite3.Connection
    ) -> None:
        self._run, self._sandbox, self._models, self._usage = run, sandbox, models, usage
        self._own = settings.read(run.root).generate
        self.problems: list[str] = []
        self._functions_left = self._own.get("functions", 10)

    def sieve(self, subject: Subject, seconds: float, seed: int) -> Sieve:
        run, sieve, naming = self._run, Sieve(self._sandbox, subject), Naming()
        try:
            if seconds:
                run.project.progress(f"searching {subject.path}")
                uses_it = (Kind.PACKAGE, "hypothesis") in run.ledger.inputs or any(
                    b"hypothesis" in (run.root / each).read_bytes() for each in subject.near
                )
                found = engines.by_search(self._sandbox, subject, naming, seconds, seed, uses_it)
                run.project.progress(f"sifting {count(len(found), 'candidate')}")
                sieve.sift(found)
        except AqeError as error:
            self.problems.append(f"{subject.path}: {error}")
        self._by_function(subject, sieve, naming)
        return sieve

    def _by_function(self, subject: Subject, sieve: Sieve, naming: Naming) -> None:
        """Asks the model for what is left, and tells the bank how each function fared."""
        run, outline = self._run, self._run.world.outline(subject.path)
        for function in outline.functions if outline else ():
            lines = set(range(function.header + 1, function.last + 1))
            if not (
                subject.missing & lines
                or any(m.key in subject.living and m.line in lines for m in subject.mutants)
            ):
                continue
            bank = engines.Bank(run.ledger.db, gap_text(subject.path, outline, bits.pack(lines)))
            is_left = sieve.missing & lines or any(
                m.key in sieve.living and m.line in lines and m.line not in subject.missing
                for m in subject.mutants
            )
            was_asked = bool(is_left) and self._ask(subject, sieve, naming, function, bank)
            kept = [each.candidate for each in sieve.kept if not lines.isdisjoint(each.reached)]
            with database.transaction(run.ledger.db):
                bank.learn(f"{subject.path}::{function.name}", kept, was_asked)

    def _ask(
        self, subject: Subject, sieve: Sieve, naming: Naming, function: Function, bank: engines.Bank
    ) -> bool:
        project = self._run.project
        if not (self._models and self._functions_left):
            return False
        if f"{subject.path}::{function.name}" not in (graph := Loaded.of(project).graph).nodes:
            return False
        self._functions_left -= 1
        project.progress(f"asking a model about {function.name}")
        try:
            prompting = Prompting(project.root, graph, subject)
            engines.by_model(
                self._models, sieve, prompting, naming, function, bank, self._own.get("rounds", 3)
            )
        except OverBudget:
            self._models = None
            self.problems.append(
                "the next request could pass max_tokens or max_cost, so none is made"
            )
            return False
        except AqeError as error:
            self.problems += [str(error)] * (str(error) not in self.problems)
            return False
        task = engines.ADVISED if bank.advice else engines.PLAIN
        providers.record(self._usage, task, Provider(""), "tasks", Reply("", 0, 0))
        return True


def _new_file(project: Project, subject: Subject, sieve: Sieve, write: bool) -> NewFile:
    name = subject.test_file
    text = formatted(
        project.root, name, file_of(subject.module, [each.candidate for each in sieve.kept])
    )
    if write:
        with writing_to(name):
            (project.root / name).parent.mkdir(parents=True, exist_ok=True)
            with (project.root / name).open("x", encoding="utf-8", newline="") as file:
                file.write(text)
    diff = "\n".join(unified_diff([], text.splitlines(), os.devnull, f"b/{name}", lineterm=""))
    return NewFile(
        name, subject.path, len(sieve.kept), len(subject.missing - sieve.missing), diff + "\n"
    )


def generate(
    project: Project,
    paths: Annotated[
        Sequence[str], "Files or folders. Default: the riskiest of all.", Use.PATH
    ] = (),
    *,
    base: Base = None,
    write: Annotated[bool, "Add the new files. No file is ever replaced."] = False,
    engine: Annotated[
        Literal["both", "search", "model"],
        "With both, a configured model gets what the search leaves.",
    ] = "both",
    time: Annotated[str, "The most to search in each module."] = "20s",
    modules: Annotated[int, "How many modules to write tests for."] = 5,
    seed: Annotated[int, "Of the search."] = 0,
) -> Generated:
    """Write pytest tests for coverage gaps and surviving mutants, and keep those that prove useful.

    They are shown as a diff. With --base, only changed lines count.
    """
    at_least(1, modules=modules)
    own, seconds = settings.read(project.root).generate, seconds_in(time=time) * (engine != "model")
    settings.check(own, EXPECTED, "[tool.aqe.generate]")
    known = (
        providers.configured(own.get("providers", ()), project.hosts) if engine != "search" else []
    )
    if engine == "model" and not known:
        raise BadInput("no model is configured: add [[tool.aqe.generate.providers]]")
    if seconds:
        require("generate", "hypothesis")
    require_fork()
    with (
        last_run(project) as run,
        work.connect(project.state) as db,
        tempfile.TemporaryDirectory(prefix="aqe-") as scratch,
    ):
        run.check_current()
        subjects = list(_subjects(run, [*map(project.name, paths)], base, modules))
        if not subjects:
            return Generated([], 0, {}, write, [])
        roots = [*dict.fromkeys(module_of(project.root, each)[0] for each in run.files)]
        read = {key for kind, key in run.ledger.inputs if kind == Kind.ENV}
        sandbox = Sandbox(project.root, Path(scratch), roots, read)
        generating = _Generating(
            run, sandbox, Models(db, known, own, project.ask) if known else None, db
        )
        sieves = [generating.sieve(each, seconds, seed) for each in subjects]
    files = [
        _new_file(project, *each, write)
        for each in zip(subjects, sieves, strict=True)
        if each[1].kept
    ]
    fell = {step: sum(each.fell[step] for each in sieves) for step in STEPS}
    return Generated(
        files, sum(fell.values()) + sum(e.tests for e in files), fell, write, generating.problems
    )
