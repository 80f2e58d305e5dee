"""Holds the facts against the rules."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_aqe.coverage.suite import totals
from pytest_aqe.evidence import UNFINISHED
from pytest_aqe.gate.facts import Facts
from pytest_aqe.gate.rules import FIXED
from pytest_aqe.reports.terminal import remarks, suspect
from pytest_aqe.verdict import (
    Counts,
    GateRule,
    Metric,
    NewFinding,
    Reading,
    RootCause,
    Status,
    Uncovered,
    Verdict,
)

_LISTED = 200
# Sums of shares must not miss a threshold by a rounding error.
_DIGITS = 6


def decide(facts: Facts, rules: list[GateRule]) -> Verdict:
    metrics = {rule.name: _measure(rule, facts) for rule in (*FIXED, *rules)}
    blockers: list[str] = []
    warnings: list[str] = []
    for each in metrics.values():
        if each.status == "missed":
            (blockers if each.blocks else warnings).append(f"{each.title}: {each.text}")
        elif each.status == "not measured" and each.blocks:
            blockers.append(f"{each.title} is not measured: {each.text}")
    verdict = Verdict(
        "block" if blockers else "warn" if warnings else "deploy",
        _confidence(facts, metrics),
        blockers,
        warnings,
        facts.notes,
        min(metrics, key=lambda name: _strength(metrics[name])),
        metrics,
    )
    return _with_lists(verdict, facts)


def _measure(rule: GateRule, facts: Facts) -> Metric:
    try:
        reading = rule.measure(facts)
    except Exception as error:  # whoever's fault it is, it must not pass the gate
        reading = Reading(None, f"the rule raised {type(error).__name__}: {error}")
        rule = rule._replace(blocks=True)
    status: Status = "not measured" if reading.applies else "does not apply"
    value = margin = None
    if reading.value is not None:
        value = round(reading.value, _DIGITS)
        margin = value - rule.threshold if rule.is_minimum else rule.threshold - value
        margin, status = round(margin, _DIGITS), "met" if margin >= 0 else "missed"
    return Metric(
        *(rule.title, status, value, rule.threshold, margin, rule.unit, rule.is_minimum),
        *(rule.blocks, reading.text, list(reading.details[:_LISTED])),
    )


def _strength(metric: Metric) -> tuple[int, float]:
    if metric.margin is None:
        return (0 if metric.blocks and metric.status == "not measured" else 3), 0
    # A rule that allows nothing has no margin when it is met, and is none the weaker for that.
    share = metric.margin / metric.threshold if metric.threshold else metric.margin or 1
    return (2 if metric.status == "met" else 0 if metric.blocks else 1), share


def _confidence(facts: Facts, metrics: dict[str, Metric]) -> float:
    statuses = [each.status for each in metrics.values() if each.status != "does not apply"]
    rules = 1 - statuses.count("not measured") / len(statuses)
    unfinished = sum(each == UNFINISHED for each in facts.outcomes.values())
    if not facts.outcomes:
        return 0.0 if facts.problems else round(rules, 3)
    return round(rules * (1 - unfinished / len(facts.outcomes)), 3)


def _cause(cause: Mapping[str, Any]) -> RootCause:
    first: Any = cause["suspects"][0] if suspect(cause) else {"path": "", "line": 0}
    return RootCause(
        len(cause["tests"]), cause["message"], first["path"], first["line"], remarks(cause)
    )


def _with_lists(verdict: Verdict, facts: Facts) -> Verdict:
    run = facts.report["run"] if facts.report else {"tests": 0, "ran": 0, "fresh": 0}
    others = len(facts.outcomes) - run["tests"]
    uncovered = [Uncovered(f.path, *lines) for f in facts.patch for lines in f.missing]
    total = totals((facts.coverage or {}).values())
    return replace(
        verdict,
        failures=facts.failures[:_LISTED],
        causes=[_cause(each) for each in (facts.report["causes"] if facts.report else ())[:10]],
        flaky=[nodeid for nodeid, each in facts.outcomes.items() if each == "flaky"][:_LISTED],
        uncovered=uncovered[:_LISTED],
        findings=[
            NewFinding(
                *(check, each.rule.id, each.level, each.message[:1000], each.path, each.line),
                *(each.fingerprint, each.detail[:1000]),
            )
            for check, each in facts.new_findings[:_LISTED]
        ],
        measures={name: each for name, each in facts.measures.items() if each},
        counts=Counts(
            *(len(facts.outcomes), run["ran"] + others, run["fresh"], run.get("seconds_saved", 0)),
            *(len(facts.failures), len(uncovered), len(facts.new_findings)),
            *(total["lines"], total["covered_lines"]),
        ),
    )
