"""The one filter that every candidate passes through, whoever wrote it."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from pytest_aqe.errors import AqeError
from pytest_aqe.generation.candidates import Candidate, file_of
from pytest_aqe.generation.sandbox import Sandbox
from pytest_aqe.generation.subject import Subject
from pytest_aqe.mutation.bench import Worker
from pytest_aqe.mutation.mutants import Mutant

STEPS = ("asserts nothing", "fails alone", "fails with its file", "adds nothing", "kills no mutant")
_TIMES, _SECONDS, _MOST_MUTANTS = 5, 3.0, 40
_TRACE = "pytest_aqe.mutation.tracing:tracing"


class Kept(NamedTuple):
    candidate: Candidate
    reached: set[int]


class Sieve:
    def __init__(self, sandbox: Sandbox, subject: Subject) -> None:
        self._sandbox, self._subject, self._path = (
            sandbox,
            subject,
            str(sandbox.root / subject.path),
        )
        self.kept: list[Kept] = []
        self.fell = Counter[str]()
        self.missing, self.living = set(subject.missing), set(subject.living)
        self._taken: set[tuple[int, int]] = set()

    def sift(self, candidates: Sequence[Candidate]) -> dict[str, str]:
        """Returns why each of those that fell did."""
        fallen = {each.name: (STEPS[0], "") for each in candidates if not each.asserts_something}
        if new := [each for each in candidates if each.name not in fallen]:
            fallen |= self._run(new)
        self.fell.update(step for step, _ in fallen.values())
        # What differs from run to run would keep the next prompt from the cache.
        passing = re.compile(rf"{re.escape(str(self._sandbox.folder))}| at 0x[0-9a-f]+")
        return {
            name: passing.sub("", f"{step}. {error}").strip()[-1000:]
            for name, (step, error) in fallen.items()
        }

    def _run(self, new: list[Candidate]) -> dict[str, tuple[str, str]]:
        subject, everything = self._subject, [*(each.candidate for each in self.kept), *new]
        names, first = [each.name for each in everything], len(self.kept)
        self._sandbox.write(subject.test_file, file_of(subject.module, everything))
        with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
            # They differ in the seed for hashes and in sys.argv, so that neither is pinned.
            workers = [
                stack.enter_context(self._sandbox.worker(subject.test_file, names, subject.path, n))
                for n in range(_TIMES)
            ]
            fallen, places = dict[int, tuple[str, str]](), range(first, len(names))
            for own in pool.map(lambda worker: self._alone(worker, places), workers):
                fallen |= own
            for worker in workers:
                self._together(worker, first, len(names), fallen)
            for place in places:
                if place not in fallen and (
                    step := self._weigh(workers[0], place, everything[place])
                ):
                    fallen[place] = step, ""
            # One may have leant on another that has now gone.
            kept = [names.index(each.candidate.name) for each in self.kept]
            if (
                workers[0]
                .ask({"tests": kept, "lead": 0, "mutant": None, "slack": _SECONDS})
                .outcome
                != "passed"
            ):
                fallen |= dict.fromkeys(kept[first:], (STEPS[2], ""))
                del self.kept[first:]
        return {names[place]: why for place, why in fallen.items()}

    def _alone(self, worker: Worker, places: range) -> dict[int, tuple[str, str]]:
        try:
            answers = {n: worker.alone(n, _SECONDS, is_strict=True, explains=True) for n in places}
        except AqeError as error:
            return dict.fromkeys(places, (STEPS[1], str(error)))
        return {
            n: (STEPS[1], str(each.notes or worker.output() or each.outcome))
            for n, each in answers.items()
            if each.outcome != "passed"
        }

    def _together(
        self, worker: Worker, first: int, total: int, fallen: dict[int, tuple[str, str]]
    ) -> None:
        while len(tests := [each for each in range(total) if each not in fallen]) > first:
            answer = worker.ask({"tests": tests, "lead": 0, "mutant": None, "slack": _SECONDS})
            if answer.outcome == "passed":
                return
            fallen[answer.test if answer.test >= first else tests[-1]] = STEPS[2], ""

    def _weigh(self, worker: Worker, place: int, candidate: Candidate) -> str:
        """The step at which it falls, or nothing."""
        traced = worker.alone(place, 10 * _SECONDS, watch=[_TRACE, [self._path]]).notes or ()
        steps = {(start, end) for _, start, end in traced if end >= 0}
        lines, subject = {end for _, end in steps}, self._subject
        gain = {
            e
            for e in steps - self._taken
            if e in subject.branches or not subject.missing.isdisjoint(e)
        }
        fresh = {line for step in gain for line in step}
        reached = [
            m
            for m in subject.mutants
            if m.home and not lines.isdisjoint(range(m.statement[0], m.statement[1] + 1))
        ]
        reached = [each for each in reached if gain or each.key in self.living]
        reached.sort(
            key=lambda m: (
                m.key not in candidate.hints,
                m.key not in self.living,
                m.line not in fresh,
            )
        )
        killed = next((m for m in reached[:_MOST_MUTANTS] if self._kills(worker, place, m)), None)
        if not killed:
            return STEPS[4] if gain else STEPS[3]
        self.kept.append(Kept(candidate, lines))
        self._taken |= steps
        self.missing -= lines
        self.living.discard(killed.key)
        return ""

    def _kills(self, worker: Worker, place: int, mutant: Mutant) -> bool:
        planted = mutant.planted(self._subject.source, [self._path])
        return worker.alone(place, 1.0, mutant=planted).outcome in ("failed", "hung", "crashed")
