"""What the code does when its files and sockets fail."""

import ast
import os
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pytest_aqe import bits, fingerprints, settings
from pytest_aqe.checks.chaos import handlers
from pytest_aqe.coverage.runners import Runners
from pytest_aqe.errors import require_fork
from pytest_aqe.evidence import SERVICE, Kind, is_within
from pytest_aqe.findings import Checked, CheckRequest, Finding, Level, Rule
from pytest_aqe.mutation.bench import Answer, Suite, Worker, own_paths
from pytest_aqe.operations import checking
from pytest_aqe.operations.base import Project, Use, now_and_then
from pytest_aqe.operations.checking import Audit
from pytest_aqe.operations.last_run import LastRun, last_run
from pytest_aqe.phrases import count, some
from pytest_aqe.source.parse import tree_of

EXPECTED: settings.Expected = {
    "paths": settings.TEXTS,
    "tests": settings.COUNT,
    "seed": settings.COUNT,
}
_FAULTS = {"file": ("io-error",), "socket": ("reset", "timeout")}
_WATCH, _AMPLE = "pytest_aqe.checks.chaos.trial:watch", 60
_RULES: dict[str, tuple[Level, str, str]] = {
    "hang": (
        "error",
        "The code hangs on a fault",
        "Give the call a time-out, and bound the retries.",
    ),
    "swallowed-error": (
        "warning",
        "An error is caught, and nobody is told",
        "Raise it, log it, or catch less.",
    ),
    "untested-error-path": (
        "warning",
        "No test runs this handler",
        "Test it, with the aqe_chaos fixture.",
    ),
}


class _Experiment:
    def __init__(self, run: LastRun, request: CheckRequest) -> None:
        self._run, self._request, self._runners = run, request, Runners(run.ledger)
        self._names = {
            os.path.realpath(run.root / source): name
            for name, file in run.files.items()
            if name.endswith(".py")
            for source in file.sources
        }
        self._tree = cache(self._parse)

    def _is_wanted(self, path: str) -> bool:
        return any(
            is_within(self._names[path], e) for e in self._request.settings.get("paths", ["."])
        )

    def _parse(self, name: str) -> ast.AST:
        return tree_of((self._run.root / name).read_bytes())

    def _tests(self) -> list[int]:
        """Scratch files are no input, so a test also counts if it ran a line that opens one."""
        runners, inputs = self._runners, self._run.ledger.inputs
        found = runners.using(
            n
            for each, n in inputs.items()
            if each[0] in (Kind.FILE, Kind.UNSEEN) or each == SERVICE
        )
        for name in {name for path, name in self._names.items() if self._is_wanted(path)}:
            for source in self._run.files[name].sources:
                found |= runners.running(source, handlers.opening_lines(self._tree(name)))
        random.Random(self._request.settings.get("seed", 1)).shuffle(tests := bits.unpack(found))
        return tests

    def conduct(self, scratch: Path) -> Checked:
        run, ids, everything = self._run, self._runners.tests, self._tests()
        tests, history = (
            everything[: self._request.settings.get("tests", 500)],
            run.ledger.history(),
        )
        seconds = [history[each].seconds if each in history else 1 for each in ids]
        suite = Suite(
            run.root, run.report["scope"]["args"], os.environ, ids, seconds, [], own_paths(run.root)
        )
        places, unsteady, findings = (
            dict[tuple[Any, ...], tuple[int, Answer]](),
            [],
            dict[str, Finding](),
        )
        self._request.progress(f"looking for input and output in {count(len(tests), 'test')}")
        with closing(Worker(suite, scratch / "worker", tests)) as worker:
            say = now_and_then(self._request.progress)
            for done, test in enumerate(sorted(tests, key=seconds.__getitem__)):
                say(f"looked at {done:,} of {len(tests):,}")
                calm = worker.alone(test, _AMPLE, watch=[_WATCH, [*self._names], None, ""])
                unsteady += [ids[test]] * (calm.outcome != "passed")
                for place in (
                    calm.notes["places"] if calm.outcome == "passed" and calm.notes else ()
                ):
                    if self._is_wanted(place[0]):
                        places.setdefault(tuple(place), (test, calm))
            for place, (test, calm) in sorted(places.items()):
                self._request.progress(
                    f"failing the {place[2]} at {self._names[place[0]]}:{place[1]}"
                )
                for fault in _FAULTS[place[2]]:
                    answer = worker.alone(
                        test, 1 + 3 * calm.seconds, watch=[_WATCH, [*self._names], place, fault]
                    )
                    for each in self._findings(place, f"{fault} in {ids[test]}", calm, answer):
                        findings.setdefault(each.fingerprint, each)
        notes = [f"Left out, as they do not pass alone: {some(unsteady)}."] * bool(unsteady)
        notes += [f"Of {len(everything):,} such tests, {len(tests):,} were drawn."] * (
            len(tests) < len(everything)
        )
        notes += ["No test does input or output through the project's code."] * (not places)
        missed = ["none of the tests passes alone"] * bool(tests and len(unsteady) == len(tests))
        return Checked(
            [*findings.values()], missed, {"tests": len(tests), "places": len(places)}, notes
        )

    def _finding(self, kind: str, path: str, line: int, text: str) -> Finding:
        (level, title, advice), name = _RULES[kind], self._names[path]
        outline = self._run.world.outline(name)
        around = [
            each
            for each in (outline.functions if outline else ())
            if each.first <= line <= each.last
        ]
        row = (self._run.root / name).read_bytes().splitlines()[line - 1].strip()
        subject = f"{name}:{around[-1].name if around else ''}:{fingerprints.of_bytes(row)}"
        return Finding(Rule(kind, title, advice), level, text, name, line, subject)

    def _findings(
        self, place: tuple[Any, ...], about: str, calm: Answer, answer: Answer
    ) -> Iterator[Finding]:
        if answer.outcome == "hung" or (answer.notes and answer.notes["waits"]):
            why = "it did not end" if answer.outcome == "hung" else "the socket has no time-out"
            yield self._finding("hang", place[0], place[1], f"With a {about}, {why}.")
            return
        steps = {*map(tuple, answer.notes["steps"] if answer.notes else ())} - {
            *map(tuple, calm.notes["steps"])
        }
        for path in {each[0] for each in steps}:
            lines = {end for own, _, end in steps if own == path}
            raising = {start for own, start, end in steps if own == path and end < 0}
            for each in handlers.entered(self._tree(self._names[path]), lines, raising):
                where = f"a {about}, at {self._names[place[0]]}:{place[1]}"
                # One that a test runs on purpose is a fallback that somebody has thought about.
                if not each.body or self._run.files[self._names[path]].missing >> each.body & 1:
                    kind = "swallowed-error" if each.is_silent else "untested-error-path"
                    yield self._finding(
                        kind, path, each.line, f"{_RULES[kind][1]}. It caught {where}."
                    )


def check(request: CheckRequest) -> Checked:
    settings.check(request.settings, EXPECTED, "[tool.aqe.checks.chaos]")
    require_fork()
    project = Project.of(request)
    with last_run(project) as run, tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        run.check_current()
        return _Experiment(run, request).conduct(Path(scratch))


def chaos(
    project: Project,
    paths: Annotated[
        Sequence[str], "Files or folders whose input and output is to fail.", Use.PATH
    ] = (),
    *,
    tests: Annotated[int, "How many tests to look at, at most. Default: 500."] = 0,
    seed: Annotated[int, "For drawing them. Default: 1."] = 0,
) -> Audit:
    """Rerun the tests that use files or sockets with faults, to find hangs and unhandled paths.

    Only the test's own process is touched. It needs a `pytest --aqe` on the present code.
    """
    named = [*map(project.name, paths)]
    return checking.run(
        "chaos", check, checking.asked(project, "chaos", paths=named, tests=tests, seed=seed)
    )
