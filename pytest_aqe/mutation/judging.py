"""Decides each mutant's fate. A kill counts only if the same tests pass without the mutant."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from pytest_aqe.evidence import path_of
from pytest_aqe.mutation.bench import Answer, Suite, Worker
from pytest_aqe.mutation.mutants import Mutant
from pytest_aqe.mutation.planting import FEW

KILLS = ("killed", "hung", "crashed")
_LEAD, _FIRST_FILES = 8, 2
# Of processor time for a test, beside five times its own. A run with no mutant gets far more.
_SLACK, _AMPLE = 0.3, 120.0


class Case(NamedTuple):
    mutant: Mutant
    source: bytes
    paths: list[str]
    tests: list[int]
    """The likeliest killer first."""
    at_import: bool


class Fate(NamedTuple):
    status: str
    """One of KILLS, survived, uncovered or not measured."""
    test: str = ""
    """The killer, or why it is not measured."""


class Bench(NamedTuple):
    warm: Worker
    cold: Worker


class Judge:
    def __init__(self, suite: Suite) -> None:
        self._suite, self._slack, self._to_collect = suite, _SLACK, 0.0
        self._controls: dict[Any, Answer] = {}
        self._killers: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)

    def fates(self, cases: Sequence[Case], jobs: int) -> Generator[Fate, None, None]:
        """In the order of the cases."""
        warm = sorted({test for each in cases if not each.at_import for test in each.tests})
        idle: SimpleQueue[Bench] = SimpleQueue()

        def judge(case: Case) -> Fate:
            bench = idle.get()
            try:
                return self._fate(bench, case)
            finally:
                idle.put(bench)

        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="aqe-")))
            pool = stack.enter_context(ThreadPoolExecutor(jobs))
            for job in range(jobs):
                workers = (
                    Worker(self._suite, scratch / f"{name}-{job}", tests)
                    for name, tests in (("warm", warm), ("cold", None))
                )
                idle.put(Bench(*(stack.enter_context(closing(each)) for each in workers)))
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            yield from pool.map(judge, cases)

    def _fate(self, bench: Bench, case: Case) -> Fate:
        mutant = case.mutant
        killers, own = self._killers[mutant.path, mutant.function], set(case.tests)
        proven = [test for test, _ in Counter(dict(killers)).most_common() if test in own]
        tests = list(dict.fromkeys((*proven[: _LEAD // 2], *case.tests)))
        planted = mutant.planted(case.source, case.paths)
        stages: list[Callable[[], Fate | None]] = [
            lambda: self._try(bench.cold, planted, self._likeliest(tests), _LEAD, is_last=False),
            lambda: self._try(bench.cold, planted, tests, _LEAD),
            # Some tests pass only after others, as in a plain run.
            lambda: self._try(bench.cold, planted, list(range(len(self._suite.tests))), 0),
        ]
        if not case.at_import:
            stages[0] = lambda: self._try(bench.warm, planted, tests, _LEAD, is_warm=True)
        fate = next(filter(None, (each() for each in stages)), None)
        if fate and fate.status in KILLS and fate.test:
            killers[self._suite.tests.index(fate.test)] += 1
        if fate:
            return fate
        # Another test may still kill it. That none does proves nothing.
        failing = {each.test for each in [*self._controls.values()] if each.outcome != "passed"}
        rest = [each for each in tests if each not in failing]
        if (fate := self._try(bench.cold, planted, rest, _LEAD)) and fate.status in KILLS:
            return fate
        names = (self._suite.tests[each] for each in tests if each in failing)
        return Fate("not measured", f"{next(names, 'a test')} fails without it too")

    def _likeliest(self, tests: list[int]) -> list[int]:
        """Those in the first few files, which take little time to collect."""
        ids = self._suite.tests
        files = list(dict.fromkeys(path_of(ids[each]) for each in tests[:FEW]))[:_FIRST_FILES]
        return [each for each in tests if path_of(ids[each]) in files][:FEW]

    def _try(
        self,
        worker: Worker,
        planted: Any,
        tests: list[int],
        lead: int,
        is_warm: bool = False,
        is_last: bool = True,
    ) -> Fate | None:
        """None if this way tells nothing."""
        if not is_warm and not self._to_collect:
            everything = list(range(len(self._suite.tests)))
            self._to_collect = 2 + 3 * self._control(worker, [], 0, everything).seconds
        trial = {"tests": tests, "lead": lead, "collect": [] if is_warm else tests}
        slack = self._slack
        answer = worker.ask(
            trial | {"mutant": planted, "slack": slack, "to_collect": self._to_collect}
        )
        if answer.outcome == "passed":
            if is_warm or (is_last and answer.is_planted):
                return Fate("survived")
            return Fate("not measured", "its file was not loaded by an import") if is_last else None
        if answer.outcome in ("absent", "unfit") or not self._is_sound(
            worker, planted, trial, answer
        ):
            return None
        if answer.outcome == "hung" and self._slack > slack:  # it may only have been slow to set up
            return self._try(worker, planted, tests, lead, is_warm, is_last)
        status = "killed" if answer.outcome == "failed" else answer.outcome
        return Fate(status, self._suite.tests[answer.test] if answer.test >= 0 else "")

    def _is_sound(
        self, worker: Worker, planted: Any, trial: dict[str, Any], answer: Answer
    ) -> bool:
        tests, collect = trial["tests"], trial["collect"]
        alone = [answer.test] if answer.test >= 0 else []
        # Of a cold fork, the time is mostly that of collecting.
        control = self._control(worker, alone, 1, collect and (alone or collect))
        if control.outcome == "passed":
            if not collect:
                self._slack = max(
                    self._slack,
                    3 * (control.seconds - self._suite.seconds[answer.test]) if alone else 0,
                )
            elif answer.outcome == "hung":
                self._slack = max(self._slack, control.seconds)
            if not alone or (trial["lead"] and tests[0] == answer.test):
                return True
            again = {"tests": alone, "lead": 1, "collect": collect and alone, "mutant": planted}
            limits = {"slack": self._slack, "to_collect": self._to_collect}
            if worker.ask(again | limits).outcome == answer.outcome:
                return True
        return self._control(worker, tests, trial["lead"], collect).outcome == "passed"

    def _control(self, worker: Worker, tests: list[int], lead: int, collect: list[int]) -> Answer:
        key = tuple(tests), lead, tuple(collect)
        if key not in self._controls:
            trial = {"tests": tests, "lead": lead, "collect": collect, "mutant": None}
            self._controls[key] = worker.ask(trial | {"slack": _AMPLE, "to_collect": 5 * _AMPLE})
        return self._controls[key]
