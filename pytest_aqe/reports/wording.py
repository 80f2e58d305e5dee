"""Words for a verdict, which the terminal, the comment and the page share."""

from pytest_aqe.phrases import count, duration, line_ranges, percent, printable
from pytest_aqe.verdict import FailedTest, Metric, Uncovered, Verdict

_SHOWN = 10
HEADLINES = {"deploy": "Deploy", "warn": "Warn", "block": "Block"}


def number(value: float | None, unit: str = "", sign: str = "") -> str:
    return "" if value is None else f"{round(value, 2) + 0:{sign},.10g}{unit}"


def figures(metric: Metric) -> tuple[str, str, str]:
    """Its value, threshold and margin."""
    bound = "at least" if metric.is_minimum else "at most"
    return (
        number(metric.value, metric.unit),
        f"{bound} {number(metric.threshold, metric.unit)}",
        number(metric.margin, " points" if metric.unit == "%" else metric.unit, "+"),
    )


def standing(metric: Metric) -> str:
    if metric.status == "missed":
        return "blocks" if metric.blocks else "warns"
    return (
        "not measured, blocks"
        if metric.status == "not measured" and metric.blocks
        else metric.status
    )


def weakest(verdict: Verdict) -> str:
    if not (metric := verdict.metrics.get(verdict.weakest or "")):
        return ""
    value, threshold, _ = figures(metric)
    return f"Weakest rule: {metric.title} ({value or 'not measured'}; needs {threshold})."


def tally(verdict: Verdict) -> str:
    counts = verdict.counts
    text = f"{count(counts.tests, 'test')}: {counts.ran:,} ran, {counts.fresh:,} unaffected"
    if counts.fresh:
        text += f", about {duration(counts.seconds_saved)} saved"
    if counts.lines:
        text += f". Line coverage: {percent(counts.covered_lines, counts.lines)}"
    return text + "."


def place(each: Uncovered) -> str:
    return f"{each.path}:{line_ranges([(each.first_line, each.last_line)])}"


def _failure(each: FailedTest) -> list[str]:
    said = " (failed on the base too)" if each.failed_on_base else ""
    return [
        f"- {each.id}{said}: {each.message.partition(chr(10))[0][:200]}",
        *([f"    $ {each.reproduce}"] if each.reproduce else []),
    ]


def _section(title: str, total: int, entries: list[list[str]]) -> list[str]:
    more = [f"  and {total - _SHOWN:,} more"] if total > _SHOWN else []
    return ["", title, *(row for each in entries[:_SHOWN] for row in each), *more] if total else []


def for_terminal(verdict: Verdict) -> str:
    """No line starts with a user's text, which a CI runner could take for a command."""
    counts = verdict.counts
    lines = [f"aqe gate: {verdict.decision.upper()}. {weakest(verdict)}"]
    lines += (f"  blocks: {each}" for each in verdict.blockers)
    lines += (f"  warns: {each}" for each in verdict.warnings)
    lines += (f"  note: {each}" for each in verdict.notes)
    lines += _section("Failing tests", counts.failures, [*map(_failure, verdict.failures)])
    for metric in verdict.metrics.values():
        if metric.status == "missed":
            lines += _section(
                metric.title, len(metric.details), [[f"- {d}"] for d in metric.details]
            )
    uncovered = [[f"- {place(each)}"] for each in verdict.uncovered]
    lines += _section("Changed lines that no test runs", counts.uncovered, uncovered)
    findings = [
        [f"- {f.path}:{f.line} {f.level} {f.rule}: {f.message[:200]}"] for f in verdict.findings
    ]
    lines += _section("New findings", counts.findings, findings)
    lines += ("", f"{'rule':<26}{'value':>12}{'threshold':>21}{'margin':>14}")
    for metric in verdict.metrics.values():
        value, threshold, margin = figures(metric)
        why = "" if value else f": {metric.text}"
        lines.append(
            f"{metric.title:<26}{value:>12}{threshold:>21}{margin:>14}  {standing(metric)}{why}"
        )
    return "\n".join(map(printable, (*lines, "", tally(verdict))))
