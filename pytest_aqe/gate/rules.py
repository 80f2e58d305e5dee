"""The built-in rules of the gate."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median

from pytest_aqe.coverage.suite import totals
from pytest_aqe.evidence import path_of
from pytest_aqe.gate.facts import Facts
from pytest_aqe.hooks import hookimpl
from pytest_aqe.phrases import count, duration, percent, some
from pytest_aqe.risk.knowledge import HIGH
from pytest_aqe.verdict import GateRule, Reading

_NO_BASE = Reading(None, "there is no base to compare with", applies=False)
_NO_BASELINE = Reading(None, "no run on the base is recorded: run `pytest --aqe` on it")
_SKIPPED = ("skipped", "xfailed")
# A test is slower beyond noise if it takes this many times as long, and this many seconds more.
_SLOWER_BY, _SLOWER_SECONDS = 2, 0.5
_TREND_COMMITS = 5


def _results(facts: Facts) -> Reading:
    problems = facts.problems
    return Reading(len(problems), problems[0] if problems else "all are there", problems[1:])


def _failures(facts: Facts) -> Reading:
    failures = facts.failures
    if not (failures or facts.outcomes):
        return Reading(None, "there are no results", applies=False)
    old = sum(bool(each.failed_on_base) for each in failures)
    text = f"{count(len(failures), 'test')} failed"
    return Reading(len(failures), f"{text}, {old:,} of them on the base too" if old else text)


def _deferred(facts: Facts) -> Reading:
    if not (facts.report and facts.report["run"]["deferred"]):
        return Reading(0, "none was deferred")
    found = [each["id"] for each in facts.report["tests"] if each["status"] == "deferred"]
    said = f"{count(len(found), 'owed test')} did not run, as {facts.report['run']['stopped']}"
    return Reading(len(found), said, found)


def _patch_coverage(facts: Facts) -> Reading:
    if facts.changed is None:
        return _NO_BASE
    if facts.coverage is None:
        return Reading(None, facts.why_no_coverage)
    lines, covered = sum(f.lines for f in facts.patch), sum(f.covered_lines for f in facts.patch)
    if not lines:
        return Reading(None, "no statement that counts has changed", applies=False)
    said = f"tests run {covered:,} of {count(lines, 'changed statement')}"
    return Reading(100 * covered / lines, said)


def coverage_now(facts: Facts) -> float | None:
    found = totals((facts.coverage or {}).values())
    return 100 * found["covered_lines"] / found["lines"] if found["lines"] else None


def _against_base(measure: Callable[[Facts], Reading]) -> Callable[[Facts], Reading]:
    return lambda facts: (
        _NO_BASE if facts.changed is None else measure(facts) if facts.baseline else _NO_BASELINE
    )


def _coverage_drop(facts: Facts) -> Reading:
    assert facts.baseline
    before, now = facts.baseline.coverage, coverage_now(facts)
    if facts.coverage is None:
        return Reading(None, facts.why_no_coverage)
    if now is None:
        return Reading(None, "no statement counts towards coverage", applies=False)
    if before is None:
        return Reading(None, "the base's coverage is not recorded")
    return Reading(before - now, f"line coverage went from {before:.2f}% to {now:.2f}%")


def _tests_removed(facts: Facts) -> Reading:
    assert facts.baseline

    def functions(ids: Iterable[str]) -> Counter[str]:
        # Counted, because the ids of parameters can differ in every run.
        return Counter(each.partition("[")[0] for each in ids)

    before = functions(facts.baseline.tests)
    now = functions(facts.on_base(each, path_of(each)) for each in facts.outcomes)
    arrived = Counter(each.rpartition("::")[2] for each in (now - before).elements())
    removed = Counter[str]()
    for each in (before - now).elements():
        arrived[name := each.rpartition("::")[2]] -= 1
        if arrived[name] < 0:  # else it has only moved
            removed[each] += 1
    details = [name if now[name] == 0 else f"{name} ({n} cases)" for name, n in removed.items()]
    return Reading(removed.total(), f"{count(removed.total(), 'test')} of the base gone", details)


def _tests_skipped(facts: Facts) -> Reading:
    found = [
        nodeid
        for nodeid, outcome in facts.outcomes.items()
        if outcome in _SKIPPED and (past := facts.past(nodeid)) and past.outcome not in _SKIPPED
    ]
    return Reading(len(found), f"{count(len(found), 'test')} newly skipped or xfailed", found)


def _slower_tests(facts: Facts) -> Reading:
    pairs = [
        (each["id"], each["call_seconds"], past)
        for each in (facts.report["tests"] if facts.report else ())
        if each["status"] == "ran" and each["outcome"] == "passed"
        if (past := facts.past(each["id"])) and past.outcome == "passed"
    ]
    ratios = [now / past.call for _, now, past in pairs if past.call >= 0.005]
    # If most tests are slower, this machine is. Beyond a point the change is the likelier cause.
    machine = min(max(median(ratios), 1), 2) if len(ratios) >= 5 else 1
    slower = sorted(
        (past.call - now, f"{nodeid}: {duration(past.call)} to {duration(now)}")
        for nodeid, now, past in pairs
        if now > machine * (_SLOWER_BY * past.call + 3 * past.spread) + _SLOWER_SECONDS
    )
    said = f"{count(len(slower), 'test')} slower than on the base, beyond noise"
    return Reading(len(slower), said, [text for _, text in slower])


def _new_flaky(facts: Facts) -> Reading:
    """A flaky pass leaves evidence, so on the next push the test's record has to speak."""
    found = [
        each["id"]
        for each in (facts.report["tests"] if facts.report else ())
        if (each.get("flakes") and facts.baseline) or each.get("outcome") == "flaky"
        if not ((past := facts.past(each["id"])) and past.flakes)
    ]
    return Reading(len(found), f"{count(len(found), 'test')} flaky, but not on the base", found)


def _too_short(series: list[float]) -> Reading:
    said = f"it takes runs on {_TREND_COMMITS} commits, and there are {len(series)}"
    return Reading(None, said, applies=False)


def _coverage_trend(facts: Facts) -> Reading:
    series = [100 * each["covered_lines"] / each["lines"] for each in facts.trend if each["lines"]]
    if len(series) < _TREND_COMMITS:
        return _too_short(series)
    now = facts.report["coverage"] if facts.report else {}
    if not now.get("lines"):
        return Reading(None, facts.why_no_coverage)
    start = median(series[:3])
    return Reading(
        start - 100 * now["covered_lines"] / now["lines"],
        f"line coverage went from {start:.1f}% to {percent(now['covered_lines'], now['lines'])}"
        f" over {len(series)} commits",
    )


def _duration_trend(facts: Facts) -> Reading:
    series = [each["suite_seconds"] for each in facts.trend]
    if len(series) < _TREND_COMMITS:
        return _too_short(series)
    # Medians, since any one run may have had a slow machine. The floor hides tiny suites' noise.
    start, end = median(series[:3]), median(series[-3:])
    said = f"the suite went from {duration(start)} to {duration(end)} over {len(series)} commits"
    return Reading(100 * (end - start) / max(start, 10), said)


def _new_findings(level: str, facts: Facts) -> Reading:
    if not facts.findings:
        return Reading(None, "no check is set up", applies=False)
    found = sum(each.level == level for _, each in facts.new_findings)
    blind = [name for name, each in facts.findings.items() if each and facts.known(name) is None]
    text = count(found, f"new {level}")
    return Reading(found, f"{text}; {', '.join(blind)}: no baseline" if found and blind else text)


def _checks_loosened(facts: Facts) -> Reading:
    if facts.changed is None or not facts.findings:
        return Reading(None, "it takes a base and a check", applies=False)
    found = [f"{f.path}:{f.line} {f.rule.id}: {f.suppressed}" for f in facts.newly_suppressed]
    said = f"{count(len(found), 'new finding')} suppressed"
    if facts.retuned:
        said += f", and the settings of {some(facts.retuned)} differ from the base's"
    return Reading(len(found) + len(facts.retuned), said, found)


def _change_risk(facts: Facts) -> Reading:
    if not facts.risk:
        return Reading(None, "it takes a base, and a change to Python code", applies=False)
    risk, model = facts.risk
    return Reading(
        100 * risk.chance, f"a {risk.chance:.0%} chance of a defect, by {model}", risk.reasons
    )


# No setting can loosen these.
FIXED = (
    GateRule("failures", "Failing tests", _failures, blocks=True),
    GateRule("results", "Missing or stale results", _results, blocks=True),
)
DEFERRED = GateRule("deferred", "Deferred tests", _deferred)


@hookimpl
def aqe_gate_rules() -> list[GateRule]:
    return [
        GateRule("new_errors", "New errors", partial(_new_findings, "error"), blocks=True),
        GateRule("new_warnings", "New warnings", partial(_new_findings, "warning")),
        GateRule("checks_loosened", "Checks loosened", _checks_loosened),
        GateRule("patch_coverage", "Patch coverage", _patch_coverage, 80, "%", is_minimum=True),
        GateRule("coverage_drop", "Coverage lost", _against_base(_coverage_drop), 0.5, " points"),
        GateRule("new_flaky", "Newly flaky tests", _new_flaky),
        GateRule("tests_removed", "Tests removed", _against_base(_tests_removed)),
        GateRule("tests_skipped", "Tests newly skipped", _against_base(_tests_skipped)),
        GateRule("slower_tests", "Slower tests", _against_base(_slower_tests)),
        GateRule(
            "change_risk", "Risk of the change", _change_risk, 100 * HIGH, "%", may_block=False
        ),
        GateRule("coverage_trend", "Coverage lost over time", _coverage_trend, 2, " points"),
        GateRule("duration_trend", "Suite slower over time", _duration_trend, 50, "%"),
    ]
