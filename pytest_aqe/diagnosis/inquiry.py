"""Finds by experiment what kind of failure a test has."""

import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import comb
from typing import Any, NamedTuple

from pytest_aqe.diagnosis.laboratory import Conditions, Copy, Laboratory, Observation, OutOfTime
from pytest_aqe.evidence import path_of

USUAL = Conditions()
# POSIX counts hours to the west. These need no time zone database, and span the whole day.
_ZONES = ("", "EAST-14", "", "WEST+12", "", "HALF-5:30", "", "UTC0")
_SEARCHES, _WHILE_FAILING, _ON_BASE, _ROUNDS_UNLINKED = 24, 7, 8, 3
# A missing module, service, permission, file or variable.
_FROM_OUTSIDE = re.compile(
    r"ModuleNotFoundError|Connection\w*Error|Connection refused|PermissionError|gaierror|URLError"
    r"|No such file or directory|^KeyError: '[A-Z][A-Z0-9_]+'"
)
_FACTORS = {
    "hash_seed": ("flaky", "the hash seed", "Sort what comes out of a set before comparing it."),
    "random_seed": ("flaky", "the random seed", "Seed the generator, or assert what always holds."),
    "zone": ("environment", "the time zone", "Use aware times, or set TZ in a fixture."),
}


class Conclusion(NamedTuple):
    kind: str
    summary: str
    fixes: Sequence[str]
    reproduce: str
    culprits: Sequence[str] = ()


class Case(NamedTuple):
    """What is known before any experiment."""

    nodeid: str
    recorded: list[str]
    """What ran before it in its process."""
    earlier: list[str]
    """What a plain run has before it: the other test files, and the tests that come first."""
    sharers: set[str]
    """The tests that were seen to change something that it reads."""
    signature: str
    command: str
    """How to start pytest so that it keeps the order of its arguments."""


class Inquiry:
    def __init__(
        self, case: Case, laboratory: Laboratory, present: Copy, base: Copy | None
    ) -> None:
        self._case, self._laboratory, self._present, self._base = case, laboratory, present, base
        self.evidence: list[str] = []
        self.failure: Mapping[str, Any] = {}
        self._alone: list[tuple[Conditions, bool]] = []

    def _run(
        self,
        about: str,
        before: Sequence[str] = (),
        under: Conditions = USUAL,
        copy: Copy | None = None,
    ) -> Observation:
        seen = self._laboratory.run(
            copy or self._present, [*before, self._case.nodeid], under, about
        )
        if copy is None and seen.failed:
            self.failure = self.failure or seen.failure
        if copy is None and not before:
            self._alone.append((under, seen.failed))
        return seen

    def _command(self, before: Sequence[str] = (), under: Conditions | None = None) -> str:
        variables = under.variables() if under else {}
        deselected = (f"--deselect={each}::" for each in before if "::" not in each)
        words = shlex.join((*before, self._case.nodeid, *deselected))
        return " ".join((*(f"{k}={v}" for k, v in variables.items()), self._case.command, words))

    def conclude(self) -> Conclusion:
        try:
            first = self._run("alone")
            self.evidence.append(f"Alone: {first.outcome}.")
            if first.outcome in ("absent", "skipped"):
                return Conclusion(
                    "unknown", f"The test is {first.outcome} here.", [], self._command()
                )
            found = self._fails_alone() if first.failed else self._passes_alone()
        except OutOfTime:
            found = Conclusion(
                "unknown", "The time ran out.", ["Give it a larger --budget."], self._command()
            )
        if failures := sum(failed for _, failed in self._alone):
            self.evidence.append(f"Alone, it failed in {failures} of {len(self._alone)} runs.")
        return found

    def _passes_alone(self) -> Conclusion:
        case = self._case
        orders = {"its recorded order": case.recorded, "pytest's own order": case.earlier}
        for about, order in orders.items():
            if order and (order is case.recorded or order != case.recorded):
                failed = self._run(f"in {about}", order).failed
                self.evidence.append(f"In {about}, it {'fails' if failed else 'passes'}.")
                if failed and (found := self._depends_on(order, fails=True)):
                    return found
        return self._varies(_SEARCHES) or Conclusion(
            "unknown",
            "It did not fail in any experiment, so it fails rarely or only on another machine.",
            ["Compare the variables, packages and services of the machine where it failed."],
            self._command(),
        )

    def _fails_alone(self) -> Conclusion:
        earlier = self._case.earlier
        if (
            earlier and self._case.signature != self.failure["signature"]
        ):  # it is not failing so now
            if found := self._is_enabled(earlier):
                return found
            earlier = []
        if found := self._varies(_WHILE_FAILING):
            return found
        return (earlier and self._is_enabled(earlier)) or self._always_fails()

    def _is_enabled(self, order: list[str]) -> Conclusion | None:
        failed = self._run("in pytest's own order", order).failed
        self.evidence.append(f"In pytest's own order, it {'fails too' if failed else 'passes'}.")
        return None if failed else self._depends_on(order, fails=False)

    def _weight(self, other: str) -> float:
        own = self._case.nodeid
        if other in self._case.sharers:
            return 1000
        if "::" not in other:
            return 0.2
        return (
            1
            + 4 * (path_of(other) == path_of(own))
            + 4 * (other.rpartition("::")[0] == own.rpartition("::")[0])
        )

    def _halves(self, tests: list[str]) -> tuple[list[str], list[str]]:
        """Equally likely to hold the culprit, the smaller first."""
        ranked = sorted(tests, key=self._weight)[::-1]  # among equals, the nearest first
        sums = list(accumulate(map(self._weight, ranked)))
        size = min(range(1, len(ranked)), key=lambda n: abs(sums[n - 1] - sums[-1] / 2))
        likely = set(ranked[:size])
        return [each for each in tests if each in likely], [
            each for each in tests if each not in likely
        ]

    def _depends_on(self, order: list[str], fails: bool) -> Conclusion | None:
        """Bisect for what makes it fail, or pass. None if that was only chance."""

        def shows(tests: list[str]) -> bool:
            return self._run(f"after {len(tests)} of them", tests).failed == fails

        left = proven = order
        while len(left) > 1:
            likely, rest = self._halves(left)
            left, proven = (likely, likely) if shows(likely) else (rest, proven)
        if left != proven and not shows(left):
            left = self._together(proven, shows)
        # Luck can fake one round, so it is enough only where the evidence links the two tests.
        rounds = 1 if self._case.sharers.issuperset(left) else _ROUNDS_UNLINKED
        if not left or any(
            self._run("alone again").failed == fails or not shows(left) for _ in range(rounds)
        ):
            self.evidence.append("That did not hold when it was tried again.")
            return None
        named = " and ".join(each if "::" in each else f"the import of {each}" for each in left[:3])
        self.evidence.append(f"After only {named}, it {'fails' if fails else 'passes'} each time.")
        fix = (
            f"Have {named} undo what it changes, with monkeypatch or a fixture."
            if fails
            else f"Move the set-up that {named} does into a fixture that both use."
        )
        said = f"It {'fails' if fails else 'passes only'} after {named}."
        return Conclusion(
            "order-dependent", said, [fix], self._command(left if fails else ()), left
        )

    def _together(self, tests: list[str], shows: Any) -> list[str]:
        """No one test does it. Drop ever smaller runs of them, for as long as it still shows."""
        if any(failed != self._alone[0][1] for _, failed in self._alone) or not shows(tests):
            return []
        size = len(tests) // 2
        while size:
            for start in reversed(range(0, len(tests), size)):
                if (rest := tests[:start] + tests[start + size :]) and shows(rest):
                    tests = rest
            size //= 2
        return tests

    def _varies(self, tries: int) -> Conclusion | None:
        """Whether it ends otherwise alone, by chance or under other conditions."""
        usual = self._alone[0][1]
        for turn in range(1, tries + 1):
            if any(failed != usual for under, failed in self._alone if under == USUAL):
                return self._by_chance()
            other = Conditions(turn, turn, _ZONES[turn % len(_ZONES)])
            if self._run("with other seeds or another time zone", under=other).failed != usual:
                return self._isolate(other, usual)
        return None

    def _isolate(self, other: Conditions, usual: bool) -> Conclusion:
        for factor, (kind, name, fix) in _FACTORS.items():
            only = USUAL._replace(**{factor: getattr(other, factor)})
            trials = ((only, not usual), (USUAL, usual)) * 3
            if only != USUAL and all(
                self._run(f"to see if {name} decides", under=u).failed == f for u, f in trials
            ):
                bad = USUAL if usual else only
                self.evidence.append(f"{name.capitalize()} alone decides whether it fails.")
                command = self._command(under=bad)
                if factor == "random_seed":
                    command = self._until_it_fails()
                if factor == "zone" and usual and self._passes_on_base([bad] * 2):
                    return self._regression(command)
                if factor != "zone" and self._is_new_weakness():
                    return self._regression(command, f" It depends on {name}.")
                return Conclusion(kind, f"Whether it fails depends on {name}.", [fix], command)
        return self._by_chance()

    def _until_it_fails(self) -> str:
        return f"for n in $(seq 50); do {self._command()} || break; done"

    def _by_chance(self) -> Conclusion:
        if self._is_new_weakness():
            return self._regression(self._until_it_fails(), " It does not fail every time.")
        fix = "Look for sleeps, threads, the clock and unseeded randomness in what it runs."
        return Conclusion(
            "flaky", "It passes and fails under the same conditions.", [fix], self._until_it_fails()
        )

    def _passes_on_base(self, conditions: list[Conditions]) -> bool:
        for under in conditions if self._base else ():
            seen = self._run("on the base", under=under, copy=self._base)
            if seen.outcome != "passed" or seen.escaped:
                return False
        return self._base is not None

    def _is_new_weakness(self) -> bool:
        """Whether the base passes so often that luck is no explanation (Fisher's exact test)."""
        varied = [Conditions(n, n) for n in range(1, 3 * _ON_BASE)]
        known = [under for under, failed in self._alone if failed][:2]
        if not self._passes_on_base([*known, *varied]):
            return False
        failures = sum(self._run("to count its failures", under=each).failed for each in varied)
        runs = len(varied)
        self.evidence.append(f"It failed in {failures} of {runs} runs, and in none on the base.")
        return comb(runs, failures) / comb(2 * runs, failures) < 0.06

    def _regression(self, command: str, more: str = "") -> Conclusion:
        return Conclusion(
            "regression", f"It passes on the base, so the change broke it.{more}", [], command
        )

    def _always_fails(self) -> Conclusion:
        command, seen = self._command(), None
        if self._base and (seen := self._run("on the base", copy=self._base)).escaped:
            self.evidence.append(f"The base cannot be tried, as it imports {seen.escaped[0]}.")
            return Conclusion("unknown", "It always fails, since when is not known.", [], command)
        if seen:
            self.evidence.append(f"On the base: {seen.outcome}.")
            if seen.outcome == "passed":
                return self._regression(command)
            if not seen.failed:
                return Conclusion(
                    "regression", "It always fails, and the base does not run it.", [], command
                )
        if _FROM_OUTSIDE.search(self.failure["message"]):
            fix = f"Provide what it lacks: {self.failure['message'].partition(chr(10))[0]}"
            return Conclusion(
                "environment", "It lacks something from outside the project.", [fix], command
            )
        if seen is None:
            return Conclusion(
                "unknown",
                "It always fails, and there is no base to try.",
                ["Give --base."],
                command,
            )
        return Conclusion(
            "pre-existing", "It fails on the base too.", ["Try an older --base."], command
        )
