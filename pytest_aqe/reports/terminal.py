"""The few lines at the end of a run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pytest_aqe.phrases import count, duration, percent, printable, some

_MAX_REASONS, _MAX_CAUSES = 3, 5


def reasons(tests: Iterable[Mapping[str, Any]], most: int = _MAX_REASONS) -> list[str]:
    found = Counter(each["reason"]["text"] for each in tests if "reason" in each).most_common()
    lines = [f"{number:>7,}  {printable(text)}" for text, number in found[:most]]
    if rest := found[most:]:
        lines.append(
            f"{sum(number for _, number in rest):>7,}  for {count(len(rest), 'other reason')}"
        )
    return lines


def summary(report: Mapping[str, Any], is_dry: bool) -> list[str]:
    run, tests = report["run"], report["tests"]
    parts = [
        f"{run['owed']:,} owed" if is_dry else f"{run['ran']:,} ran",
        f"{run['fresh']:,} unaffected",
    ]
    if run["owed"] and not is_dry:
        parts.append(f"{run['owed']:,} not run and still owed")
    if run["deferred"]:
        parts.append(f"{run['deferred']:,} deferred")
    if run["fresh"]:
        parts.append(f"about {duration(run['seconds_saved'])} of tests saved")
    lines = [f"aqe: {', '.join(parts)}", *reasons(tests)]
    if effort := run.get("effort"):
        why = f", as {'; '.join(effort['reasons'])}" if effort["reasons"] else ""
        lines.append(printable(f"aqe: effort: {effort['tier']}{why}"))
    if run["deferred"]:
        names = [each["id"] for each in tests if each["status"] == "deferred"]
        lines.append(printable(f"aqe: stopped early, as {run['stopped']}"))
        lines.append(printable(f"aqe: deferred, and still owed: {some(names)}"))
    if "would_skip" in run:
        lines.append(
            f"aqe: selection would have skipped {count(run['would_skip'], 'test')}"
            f" ({duration(run['would_save'])}), of which {run['unexplained']:,} failed"
        )
    for test in tests:
        if test.get("needs_order"):
            lines.append(
                f"aqe: passed only in pytest's own order, now kept: {printable(test['id'])}"
            )
        elif test.get("outcome") == "flaky":
            first = f", after {test['failures'][0]['message']}" if "failures" in test else ""
            lines.append(
                printable(f"aqe: {_FLAKY}: {test['id']}{first.partition(chr(10))[0][:200]}")
            )
        elif test.get("is_suspect") and "doubt" not in test and not test.get("quarantined"):
            lines.append(f"aqe: {_DOUBTS['unexplained']}: {printable(test['id'])}")
        elif "doubt" in test:
            lines.append(f"aqe: {_DOUBTS[test['doubt']]}: {printable(test['id'])}")
    if len(lines) > 15:
        lines[14:] = [f"aqe: and {len(lines) - 14:,} more in report.json"]
    return lines if is_dry else lines + _causes(report["causes"]) + _coverage(report["coverage"])


_DOUBTS = {
    "unexplained": "failed although nothing that it uses was seen to change",
    "miss": "selection missed this failure, so the test will always run",
    "unsteady": "passed, and then failed when it was repeated",
}
_FLAKY = "flaky, as it failed and then passed on the same code"


def suspect(cause: Mapping[str, Any]) -> str:
    """The likeliest line, if it has changed. An unchanged one is too often a guess."""
    first = next(iter(cause["suspects"]), None)
    inside = f" in {first['function']}" if first and first["function"] else ""
    return f"{first['path']}:{first['line']}{inside}" if first and first["changed"] else ""


def remarks(cause: Mapping[str, Any]) -> list[str]:
    found = (
        [f"in earlier runs it has always followed {cause['follows']}"] if "follows" in cause else []
    )
    if known := cause.get("seen_before"):
        said = f"seen {count(known['times'], 'time')} before"
        if fix := known.get("fix"):
            when = (
                f" {'in' if fix['is_committed'] else 'after'} {fix['commit'][:10]}"
                if fix["commit"]
                else ""
            )
            said += f", and fixed then by a change to {some(fix['symbols'])}{when}"
        if known.get("diagnosis", "regression") != "regression":
            said += f", when it was found to be {known['diagnosis']}"
        found.append(said)
    return found


def _causes(causes: Sequence[Mapping[str, Any]]) -> list[str]:
    if not any(suspect(each) or remarks(each) or len(each["tests"]) > 1 for each in causes):
        return []
    failures = sum(len(each["tests"]) for each in causes)
    lines = [f"aqe: {count(failures, 'failure')}, {count(len(causes), 'cause')}"]
    for each in causes[:_MAX_CAUSES]:
        said = f"suspect {where}: " if (where := suspect(each)) else "error: "
        lines.append(f"{len(each['tests']):>7,}  {said}{each['message'][:120]}")
        lines += (f"{'':>9}{remark}" for remark in remarks(each))
    return list(map(printable, lines))


def _coverage(coverage: Mapping[str, Any]) -> list[str]:
    if coverage["status"] != "whole":
        return [f"aqe: the suite's coverage is not measured: {printable(coverage['reason'])}"]
    if not coverage["lines"]:
        return []
    line = f"aqe: the suite covers {percent(coverage['covered_lines'], coverage['lines'])} of lines"
    if coverage["branches"]:
        line += f" and {percent(coverage['covered_branches'], coverage['branches'])} of branches"
    return [line]
