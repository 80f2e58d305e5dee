"""Stores a run: its evidence, then what it means for the history of each test."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_aqe.evidence import FAILING, PASSING, History, Kind, path_of
from pytest_aqe.fingerprints import ABSENT
from pytest_aqe.impact import rotation
from pytest_aqe.impact.aftermath import Aftermath
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.plan import Plan
from pytest_aqe.learning.model import Record, blend
from pytest_aqe.record.recording import Recording, TestRecord
from pytest_aqe.store.ledger import OF_FAILURES

_NO_HISTORY = History()
_OUTAGE_TESTS, _OUTAGE_SHARE = 10, 0.8
_OUTAGE = Kind.UNSEEN, "whatever failed nearly every test"


class Outcome(NamedTuple):
    outcome: str
    seconds: float
    call: float
    retries: int
    signature: str
    """Of its first failure."""


_NO_OUTCOME = Outcome("", 0, 0, 0, "")


class Stored(NamedTuple):
    commit: Commit
    pending: dict[str, list[str]]
    """Tests that turned out to be owed after all."""
    doubts: dict[str, str]
    """Fresh tests that failed, now or last time: "unexplained", "miss" or "flaky"."""
    history: dict[str, History]
    """Of the tests for which it has changed."""
    gone: list[str]
    flaky: dict[str, str]
    """Tests that passed on what they had failed on, each with that failure's signature."""


def store_run(
    plan: Plan,
    recordings: list[Recording],
    outcomes: Mapping[str, Outcome],
    fresh: set[str],
    started: int,
    skipped_files: bool,
) -> Stored:
    """Call it inside a write transaction. `fresh` has the tests that could have been skipped."""
    ledger = plan.ledger
    passed = {nodeid for nodeid, each in outcomes.items() if each.outcome in PASSING}
    commit = Commit(plan, recordings, passed, started)
    gone = _forget_what_is_gone(commit, outcomes)
    history = plan.history if commit.generation == plan.generation + 1 else ledger.history()
    now = started / 1e9
    records = {nodeid: test for each in recordings for nodeid, test in each.tests.items()}
    is_outage = _is_outage(outcomes)
    flaky = {
        nodeid: each.signature if each.retries else plan.failure_evidence[nodeid].detail
        for nodeid, each in outcomes.items()
        if each.outcome == "passed" and (each.retries or nodeid in plan.failing_alike)
    }
    changed, doubts = _new_history(plan, history, outcomes, records, fresh, now)
    for nodeid, each in outcomes.items():
        if not (is_outage and each.outcome in FAILING):
            own = records.get(nodeid)
            record = _counted(
                changed[nodeid].record, each, own.correction if own else 0, nodeid in flaky
            )
            changed[nodeid] = changed[nodeid]._replace(**record._asdict())
    turns = rotation.turns({nodeid: changed[nodeid] for nodeid in passed})
    changed |= {nodeid: changed[nodeid]._replace(turn=turn) for nodeid, turn in turns.items()}
    ledger.drop_evidence(OF_FAILURES, plan.failure_evidence.keys() & outcomes.keys())
    ledger.add_evidence(
        OF_FAILURES,
        commit.number,
        (
            # With no inputs that can hold, a pass after an outage is not taken for a flake.
            (
                nodeid,
                [*test.inputs, *([ledger.input_id(*_OUTAGE)] if is_outage else ())],
                each.signature,
            )
            for recording in commit.recordings
            for nodeid, test in recording.tests.items()
            if (each := outcomes.get(nodeid, _NO_OUTCOME)).outcome in FAILING
        ),
    )
    recorded = set(records)
    # Evidence that holds for this very code must not outlive a failure, or a pass that left none.
    spent = [n for n in outcomes if n in plan.holding and outcomes[n].outcome in FAILING]
    spent = [n for n in spent if doubts.get(n) != "unexplained"]
    ledger.drop_evidence(False, {*spent, *(passed - recorded)})
    for nodeid in outcomes.keys() - (passed & recorded):
        commit.tests.pop(nodeid, None)
    pending: dict[str, list[str]] = {}
    if outcomes or gone or plan.owed or any(each.paths for each in recordings):
        aftermath = Aftermath(commit, passed, gone)
        aftermath.find(skipped_files)
        ledger.save_sharers(aftermath.sharers)
        pending = {nodeid: why for nodeid, why in aftermath.pending.items() if nodeid not in gone}
        for nodeid, why in (aftermath.alone | pending).items():
            changed[nodeid] = (changed.get(nodeid) or history.get(nodeid, _NO_HISTORY))._replace(
                pending=why, updated=now
            )
        ledger.drop_evidence(
            False, {*aftermath.outdated, *pending} & commit.tests.keys(), commit.number
        )
    ledger.save_history(changed)
    ledger.save_shared_seconds(
        {k: v for each in recordings for k, v in each.shared_seconds.items()}
    )
    commit.world.forget_other_files()
    ledger.cache.save()
    return Stored(commit, pending, doubts, changed, gone, flaky)


def _is_outage(outcomes: Mapping[str, Outcome]) -> bool:
    """Where nearly everything fails, that says nothing about any one test."""
    failed = sum(each.outcome in FAILING for each in outcomes.values())
    ran = sum(each.outcome != "skipped" for each in outcomes.values())
    return failed >= max(_OUTAGE_TESTS, _OUTAGE_SHARE * ran)


def _counted(record: Record, outcome: Outcome, correction: float, is_flaky: bool) -> Record:
    """Each attempt is a run."""
    seconds = max(outcome.seconds + correction, 0) / (outcome.retries + 1)
    for _ in range(outcome.retries):
        record = record.after(True, seconds, is_flaky)
    return record.after(outcome.outcome in FAILING, seconds, is_flaky and not outcome.retries)


def _new_history(
    plan: Plan,
    history: Mapping[str, History],
    outcomes: Mapping[str, Outcome],
    records: Mapping[str, TestRecord],
    fresh: set[str],
    now: float,
) -> tuple[dict[str, History], dict[str, str]]:
    changed, doubts, needs = {}, {}, plan.request.only or {}
    for nodeid, (outcome, _, call, *_) in outcomes.items():
        before, own = history.get(nodeid, _NO_HISTORY), records.get(nodeid)
        if doubt := _doubt(before, outcome, nodeid in fresh, nodeid in plan.holding):
            doubts[nodeid] = doubt
        new: dict[str, Any] = {"outcome": outcome, "updated": now, "phase": (own or before).phase}
        new["doubt"] = "" if doubt == "flaky" else doubt or before.doubt
        if outcome in PASSING:
            new.update(needs=needs.get(nodeid) or before.needs, pending=[], verified=now)
        if outcome == "passed":
            new["call"] = blend(before.call, call) if before.call else call
            new["spread"] = blend(before.spread, abs(call - before.call)) if before.call else 0.0
        changed[nodeid] = before._replace(**new)
    return changed, doubts


def _doubt(before: History, outcome: str, was_fresh: bool, is_unchanged: bool) -> str:
    if before.doubt == "unexplained" and outcome in PASSING | FAILING:
        # A pass after an edit does not show that the failure was chance.
        return "flaky" if outcome in PASSING and is_unchanged else "miss"
    return "unexplained" if was_fresh and outcome in FAILING else ""


def _forget_what_is_gone(commit: Commit, outcomes: Mapping[str, Outcome]) -> list[str]:
    """A test is gone when its file is, or was collected whole without it."""
    plan = commit.plan
    collected = {path for each in commit.recordings for path in each.paths}
    lost = {
        path
        for path in {*commit.listings, *map(path_of, plan.owed)} - plan.holding_paths.keys()
        if plan.world.value("exists", path) == ABSENT
    }
    found = {nodeid for path in collected for nodeid in commit.listings[path].tests(path)}
    gone = [
        nodeid
        for nodeid in (plan.history if lost or collected else ())
        if (path := path_of(nodeid)) in lost or path in collected
        if nodeid not in found and nodeid not in outcomes
    ]
    commit.ledger.forget_tests(gone)
    commit.ledger.drop_evidence(True, lost)
    for nodeid in gone:
        commit.tests.pop(nodeid, None)
    return gone
