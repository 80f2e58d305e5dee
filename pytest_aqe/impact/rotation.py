"""Lets each pass expire, so that every test is run again in bounded time with no nightly job."""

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
    return max(past.phase, sum(past.seconds >= each for each in _FROM_SECONDS) - 1)


def period(past: History, days: float) -> float:
    is_poor = past.flakes > _POOR_RATE * past.runs or past.failure_rate > _POOR_RATE
    days *= _PERIODS[phase(past)] * (_POOR_PERIOD if is_poor else 1)
    return DAY * (days // 1 or days)  # whole days, which a daily run can keep to


def expiries(history: Mapping[str, History], days: float) -> dict[str, float]:
    """Tests of one period are spread evenly by cost, and neighbours in a file expire together."""
    groups = defaultdict(list)
    for nodeid in sorted(history):
        groups[period(history[nodeid], days)].append(nodeid)
    found = {}
    for length, tests in groups.items():
        # Half by time and half by number, so that neither bunches.
        mean = sum(history[nodeid].seconds for nodeid in tests) / len(tests) or 1
        total, before = sum(history[nodeid].seconds + mean for nodeid in tests), 0.0
        for nodeid in tests:
            own = history[nodeid].seconds + mean
            share = _EARLIEST + (_LATEST - _EARLIEST) * (before + own / 2) / total
            found[nodeid], before = history[nodeid].verified + length * share, before + own
    return found


def expired(history: Mapping[str, History], days: float, clock: float) -> dict[str, str]:
    """Each with the name of its phase."""
    oldest = min((each.verified for each in history.values()), default=clock)
    if not days or clock < oldest + period(History(failure_rate=1), days) * _EARLIEST:
        return {}
    return {
        n: PHASES[phase(history[n])] for n, at in expiries(history, days).items() if at <= clock
    }


def clock(ledger: Ledger, now: float) -> float:
    """It stands still while runs follow each other closely, so a rerun finds nothing newly due."""
    last = ledger.cache.get("rotation", str(ledger.environment))
    is_rerun = last and now - last["ended"] < _RERUN_WITHIN and 0 <= now - last["clock"] < DAY / 4
    return float(last["clock"]) if is_rerun else now


def note_run(ledger: Ledger, clock: float, ended: float) -> None:
    ledger.cache.put("rotation", str(ledger.environment), {"clock": clock, "ended": ended})
