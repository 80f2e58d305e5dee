"""Lets each pass expire, so that every test is run again in bounded time with no nightly job."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping

from pytest_aqe.evidence import PHASES, History
from pytest_aqe.store.ledger import Ledger

DAY = 86_400
# For each phase: the seconds from which a test is in it, and its period over the usual one.
_FROM_SECONDS, _PERIODS = (0, 0.25, 5, 60), (1, 1, 2, 4)
# The rest of the period is slack for a daily run that starts a little later than the day before.
_EARLIEST, _LATEST = 0.5, 0.98
_POOR_RATE, _POOR_PERIOD = 0.05, 0.5
_RERUN_WITHIN = 600


def phase(past: History) -> int:
    """The costlier of what its markers and its time say."""
    return max(past.phase, bisect(_FROM_SECONDS, past.seconds) - 1)


def period(past: History, days: float) -> float:
    is_poor = past.flakes > _POOR_RATE * past.runs or past.failure_rate > _POOR_RATE
    days *= _PERIODS[phase(past)] * (_POOR_PERIOD if is_poor else 1)
    return DAY * (days // 1 or days)  # whole days, which a daily run can keep to


def turns(passed: Mapping[str, History]) -> dict[str, float]:
    """Spreads the passes of one run from 0 to 1. Neighbours in a file stay together."""
    groups, found = defaultdict(list), {}
    for nodeid in sorted(passed):
        groups[period(passed[nodeid], 7)].append(nodeid)
    for tests in groups.values():
        # Half by time and half by number, so that neither bunches.
        mean = sum(passed[nodeid].seconds for nodeid in tests) / len(tests) or 1
        total, before = sum(passed[nodeid].seconds + mean for nodeid in tests), 0.0
        for nodeid in tests:
            own = passed[nodeid].seconds + mean
            found[nodeid], before = (before + own / 2) / total, before + own
    return found


def expiry(past: History, days: float) -> float:
    return past.verified + period(past, days) * (_EARLIEST + (_LATEST - _EARLIEST) * past.turn)


def expired(history: Mapping[str, History], days: float, clock: float) -> dict[str, str]:
    """Each with the name of its phase."""
    too_young = clock - period(History(failure_rate=1), days) * _EARLIEST
    return {
        nodeid: PHASES[phase(past)]
        for nodeid, past in (history.items() if days else ())
        if past.verified <= too_young and expiry(past, days) <= clock
    }


def clock(ledger: Ledger, now: float) -> float:
    """It stands still while runs follow each other closely, so a rerun finds nothing newly due."""
    last = ledger.cache.get("rotation", str(ledger.environment))
    is_rerun = last and now - last["ended"] < _RERUN_WITHIN and 0 <= now - last["clock"] < DAY / 4
    return float(last["clock"]) if is_rerun else now


def note_run(ledger: Ledger, clock: float, ended: float) -> None:
    ledger.cache.put("rotation", str(ledger.environment), {"clock": clock, "ended": ended})
