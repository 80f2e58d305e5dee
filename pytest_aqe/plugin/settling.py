"""Stores a run, and follows it up until no test of the suite is left in doubt."""

from collections.abc import Collection

import pytest

from pytest_aqe.evidence import FAILING, path_of
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.outcomes import Outcome, store_run
from pytest_aqe.impact.plan import NEW, Plan
from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.followup import FollowUp
from pytest_aqe.plugin.keeper import Keeper
from pytest_aqe.plugin.orders import Orders, orders_for
from pytest_aqe.plugin.results import Result
from pytest_aqe.plugin.stopping import BUDGET, ONE_CAUSE
from pytest_aqe.plugin.workers import Delivery
from pytest_aqe.store import database

# Each round can show more tests to be owed. After these, everything is run.
_ROUNDS = 3
_REPEATS = 2
_MANY, _MOST = 100, 0.75


class Settling:
    def __init__(
        self, context: Context, keeper: Keeper, account: Account, session: pytest.Session
    ) -> None:
        self._context, self._keeper, self._account = context, keeper, account
        self._session, self._clock = session, context.clock
        self._follow_up = FollowUp(context, account.results, session)
        self.commits: list[Commit] = []
        self._pending: dict[str, list[str]] | None = None
        """The tests that the last round showed to be owed. None if it could not be stored."""

    def store(self, plan: Plan, deliveries: list[Delivery], results: dict[str, Result]) -> None:
        account, self._pending = self._account, None
        with self._context.guard("this run was not stored"):
            with database.transaction(plan.ledger.db):
                stored = store_run(
                    plan,
                    [each.recording for each in deliveries if each.recording],
                    {
                        nodeid: Outcome(
                            each.outcome,
                            each.seconds,
                            each.call,
                            len(each.attempts),
                            each.signature,
                        )
                        for nodeid, each in results.items()
                    },
                    account.skippable - account.pending.keys(),
                    self._context.places.started,
                    any(
                        each.selected.skipped_paths or each.selected.postponed
                        for each in deliveries
                    ),
                )
            self.commits.append(stored.commit)
            self._pending = stored.pending
            account.pending |= stored.pending
            account.doubts |= stored.doubts
            account.gone.update(stored.gone)
            account.flaky |= stored.flaky
            account.history |= stored.history

    def follow_up(self, plan: Plan, deadline: float | None) -> None:
        """Confirm the failures that were held, and run the tests that are owed after all."""
        account, results = self._account, self._account.results
        held = {nodeid: needs for nodeid, (needs, _) in results.held.items()}
        tests = held
        if len(held) > 1 and account.stopped.startswith(ONE_CAUSE):
            # One is enough to show that the cause is not of our making.
            self._run_only(plan, dict([first := next(iter(held.items()))]))
            is_confirmed = results.results[first[0]].outcome in FAILING
            tests = (
                {} if is_confirmed else {n: needs for n, needs in held.items() if n in results.held}
            )
        is_late = False
        for _ in range(_ROUNDS):
            if self._pending is None:
                break
            owed = {nodeid: list[str]() for nodeid in self._pending if self._is_asked_for(nodeid)}
            if is_late := bool(owed) and deadline is not None and self._clock() >= deadline:
                account.stopped, owed = account.stopped or BUDGET, {}
            if not (tests := owed | tests) or (deadline is None and self._is_most(plan, owed)):
                break
            self._run_only(plan, tests)
            tests = {}
        is_open = self._pending is None or not (
            is_late or not any(map(self._is_asked_for, self._pending))
        )
        if is_open and account.is_partial and results.results:
            # What this run changed for the tests that it left out is not known, so run them.
            self._session.testsfailed += 1
            with self._context.guard("tests that may be owed could not be run"):
                self._run(None, Orders(), set(account.suite))
                self._session.testsfailed -= 1
        if not account.stopped and self._pending is not None:
            self._repeat(plan)
        account.confirmed = held.keys() - results.held.keys()
        account.extra_seconds = self._follow_up.extra_seconds

    def _is_most(self, plan: Plan, owed: Collection[str]) -> bool:
        """Then the whole suite costs little more, and leaves no doubt for another round."""
        suite = self._account.suite
        is_whole_run_next = self._account.is_partial and not plan.request.share
        return is_whole_run_next and len(owed) >= max(_MANY, _MOST * len(suite))

    def _is_asked_for(self, nodeid: str) -> bool:
        """A shard also answers for what it does to the tests of other shards."""
        plan = self._account.plan
        return nodeid in self._account.suite or bool(plan.request.share and plan.is_wanted(nodeid))

    def _repeat(self, plan: Plan) -> None:
        """Run tests that have passed again, in new processes. A failure there counts."""
        account, results = self._account, self._account.results.results
        times = dict.fromkeys(
            results.keys() - account.skippable, _REPEATS * plan.effort.reaches("repeats")
        )
        asked = self._context.config.option.aqe_repeat_new or plan.settings.repeat_new
        for nodeid in times if asked and plan.latest is not None else ():
            cause = plan.why_not_holding.get(nodeid, NEW)
            if cause is NEW or cause.path == path_of(nodeid):
                times[nodeid] = max(times[nodeid], asked)
        for turn in range(max(times.values(), default=0)):
            tests = [
                n for n, most in times.items() if most > turn and results[n].outcome == "passed"
            ]
            if tests:
                self._run_only(plan, {nodeid: [] for nodeid in tests})
                account.doubts |= {n: "unsteady" for n in tests if results[n].outcome in FAILING}

    def _run_only(self, plan: Plan, tests: dict[str, list[str]]) -> None:
        self._pending = None
        with self._context.guard("a follow-up run failed"):
            plan = self._keeper.plan(plan.request._replace(only=tests, share=None))
            self._run(plan, orders_for(plan, selects=True), set(tests))

    def _run(self, plan: Plan | None, orders: Orders, wanted: set[str]) -> None:
        delivery, results = self._follow_up.run(orders, wanted)
        with self._context.guard("a follow-up run was not stored"):
            plan = plan or self._keeper.plan(self._account.plan.request)
            self.store(plan, [delivery], results)

    def release_held(self) -> None:
        """Report the failures that could not be run again."""
        held = self._account.results.held
        for nodeid in list(held):
            self._follow_up.publish(held.pop(nodeid)[1])
