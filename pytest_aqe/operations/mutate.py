"""Would the tests notice a fault?"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Annotated, Any, NamedTuple

from pytest_aqe import bits, fingerprints, settings
from pytest_aqe.coverage.runners import Runners
from pytest_aqe.errors import AqeError, require_fork
from pytest_aqe.findings import Checked, CheckRequest, Finding, Rule
from pytest_aqe.git.changes import changed_lines
from pytest_aqe.git.repository import Repository
from pytest_aqe.mutation.bench import Suite, own_paths
from pytest_aqe.mutation.choosing import Choosing
from pytest_aqe.mutation.judging import KILLS, Case, Fate, Judge
from pytest_aqe.mutation.mutants import Mutant, Source
from pytest_aqe.operations import checking
from pytest_aqe.operations.base import Base, Project, Use, at_least, now_and_then
from pytest_aqe.operations.checking import Audit
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.phrases import count, some
from pytest_aqe.settings import matches

SURVIVED = Rule(
    "mutant-survived",
    "No test notices this fault",
    "Add a test that fails with this change. If it changes nothing, suppress it with that reason.",
)
EXPECTED: settings.Expected = {
    **dict.fromkeys(("paths", "exclude"), settings.TEXTS),
    "jobs": settings.COUNT,
    "fresh": settings.SWITCH,
}
_TO_COLLECT_PER_JOB = 8


class Judged(NamedTuple):
    mutant: Mutant
    fate: Fate
    diff: str
    is_kept: bool = False
    """From an earlier run."""


class Mutating:
    def __init__(self, run: LastRun, request: CheckRequest) -> None:
        settings.check(request.settings, EXPECTED, "[tool.aqe.checks.mutation]")
        require_fork()
        run.check_current()
        self._run, self._request, self._cache = run, request, run.ledger.cache
        self._runners = Runners(run.ledger)
        self._choosing = Choosing(self._runners)
        self._kept: dict[str, dict[str, Any]] = {}

    def _lines(self) -> dict[str, int]:
        """Those to mutate, in each file."""
        own, request = self._request.settings, self._request
        names = self._run.within(own.get("paths", ()))
        names = [n for n in names if n.endswith(".py") and not matches(n, own.get("exclude", ()))]
        if not request.base:
            return dict.fromkeys(names, -1)
        changed = [each for each in names if each in (request.changed or ())]
        patches = changed_lines(Repository.needed(request.root), request.base, changed)
        return {name: each.added for name, each in patches.items()}

    def _cases(self) -> Iterator[tuple[Case, int]]:
        """Each with its tests as bits."""
        root = self._run.root
        for name, lines in self._lines().items():
            file, source = self._run.files[name], Source(name, (root / name).read_bytes())
            try:
                mutants = source.mutants
            except (SyntaxError, RecursionError) as error:
                raise AqeError(f"{name} cannot be mutated: {error}") from error
            stored = self._cache.get("mutants", name) or {}
            self._kept[name] = {m.key: stored[m.key] for m in mutants if m.key in stored}
            paths = [os.path.realpath(root / each) for each in file.sources]
            counted = int(file.statements, 16) | int(file.continued, 16)
            for mutant in mutants:
                if lines & counted & bits.span(mutant.line, mutant.last):
                    order, tests, at_import = self._choosing.tests(mutant, file.sources)
                    yield Case(mutant, source.text, paths, order, at_import), tests

    def _stamp(self, fate: Fate, tests: int) -> str:
        is_by_one = fate.status in KILLS and fate.test
        return self._choosing.stamp_of(fate.test) if is_by_one else self._choosing.stamp(tests)

    def judge(self, only_known: bool = False) -> list[Judged]:
        found, due = [], []
        for case, tests in self._cases():
            mutant = case.mutant
            *fate, stamp = self._kept[mutant.path].get(mutant.key) or ("", "", None)
            if not tests:
                found.append(Judged(mutant, Fate("uncovered"), mutant.diff(case.source)))
            elif stamp == self._stamp(Fate(*fate), tests) and not self._request.settings.get(
                "fresh"
            ):
                found.append(Judged(mutant, Fate(*fate), mutant.diff(case.source), True))
            else:
                due.append((case, tests))
        if only_known:
            return found
        try:  # what is done is kept, even after Ctrl-C
            found += self._judge(sorted(due, key=lambda each: each[0].at_import))
        finally:
            for name, each in self._kept.items():
                self._cache.put("mutants", name, each)
            for name in self._cache.keys("mutants") - self._run.files.keys():
                self._cache.drop("mutants", name)
            self._run.save_cache()
        return sorted(found, key=lambda each: (each.mutant.path, each.mutant.start))

    def _judge(self, due: list[tuple[Case, int]]) -> Iterator[Judged]:
        if not due:
            return
        run, cases = self._run, [case for case, _ in due]
        suite = Suite(
            *(
                run.root,
                run.report["scope"]["args"],
                os.environ,
                self._runners.tests,
                self._choosing.seconds,
            ),
            sorted({path for each in cases for path in each.paths}),
            own_paths(run.root),
        )
        # Tests that share a database or a port would fail each other.
        usual = 1 if self._choosing.shares_a_service else os.cpu_count() or 1
        jobs = min(self._request.settings.get("jobs", usual), -(-len(due) // _TO_COLLECT_PER_JOB))
        say, survived = now_and_then(self._request.progress), 0
        self._request.progress(f"trying {count(len(due), 'mutant')} in {count(jobs, 'job')}")
        with closing(Judge(suite).fates(cases, jobs)) as fates:
            for done, ((case, tests), fate) in enumerate(zip(due, fates, strict=True), 1):
                if fate.status != "not measured":
                    self._kept[case.mutant.path][case.mutant.key] = [
                        *fate,
                        self._stamp(fate, tests),
                    ]
                survived += fate.status == "survived"
                say(f"{done:,} of {len(due):,} mutants, {survived:,} survived")
                yield Judged(case.mutant, fate, case.mutant.diff(case.source))


def judged(request: CheckRequest) -> list[Judged]:
    with last_run(Project.of(request)) as run:
        return Mutating(run, request).judge()


def finding(each: Judged) -> Finding:
    mutant = each.mutant
    said = f"The tests pass with this fault in {mutant.function or mutant.path}."
    subject = f"{mutant.path}:{mutant.function}:{fingerprints.of_text(''.join(each.diff.split()))}"
    return Finding(SURVIVED, "warning", said, mutant.path, mutant.line, subject, detail=each.diff)


def _metrics(found: Sequence[Judged]) -> Mapping[str, float]:
    counts = Counter(each.fate.status for each in found)
    kills = sum(counts[each] for each in KILLS)
    tried = kills + counts["survived"]
    score = {"score": round(100 * kills / tried, 1)} if tried else {}
    return (
        score
        | {"mutants": len(found)}
        | {each: counts[each] for each in (*KILLS, "survived", "uncovered")}
    )


def check(request: CheckRequest) -> Checked:
    found = judged(request)
    unknown = [
        f"{each.mutant.path}:{each.mutant.line} ({each.fate.test})"
        for each in found
        if each.fate.status == "not measured"
    ]
    killed = {finding(each).subject for each in found if each.fate.status in KILLS}
    others = {
        finding(each).subject for each in found if each.fate.status not in ("survived", *KILLS)
    }
    whole = set() if request.base else {each.mutant.path for each in found}
    kept = sum(each.is_kept for each in found)
    notes = [f"{count(kept, 'verdict')} from earlier runs still held."] * bool(kept)
    notes += ["No statement that counts towards coverage was there to mutate."] * (not found)
    return Checked(
        [finding(each) for each in found if each.fate.status == "survived"],
        [f"{count(len(unknown), 'mutant')} could not be judged: {some(unknown)}"] * bool(unknown),
        _metrics(found),
        notes,
        [] if request.base else None,
        lambda subject, path: subject in killed or (path in whole and subject not in others),
    )


def mutate(
    project: Project,
    paths: Annotated[
        Sequence[str], "Files or folders. Default: all that is measured.", Use.PATH
    ] = (),
    *,
    base: Base = None,
    jobs: Annotated[int, "How many at once. Default: one for each core."] = 0,
    fresh: Annotated[bool, "Use no verdict of an earlier run."] = False,
) -> Audit:
    """Put small faults into the code, in memory only, and list those that no test notices.

    With --base, only changed lines are mutated. It needs a `pytest --aqe` on the present code.
    """
    at_least(0, jobs=jobs)
    named = [*map(project.name, paths)]
    return checking.run(
        "mutation",
        check,
        checking.asked(project, "mutation", base, paths=named, jobs=jobs, fresh=fresh),
    )
