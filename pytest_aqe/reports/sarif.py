"""Findings as SARIF 2.1.0, within what GitHub and GitLab accept."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_aqe import __version__, git
from pytest_aqe.findings import LEVELS, NO_PLACE, Finding, Rule
from pytest_aqe.hooks import hookimpl
from pytest_aqe.phrases import count
from pytest_aqe.reports.files import write_whole

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MAX_RESULTS, _MAX_BYTES, _MAX_MESSAGE, _MAX_NAME, _MAX_TAGS = 5000, 9_500_000, 1024, 255, 10


@hookimpl
def aqe_write_report(findings: list[Finding], root: Path, folder: Path) -> None:
    write_whole(folder / "results.sarif", json.dumps(to_sarif(findings, root)))


def to_sarif(findings: list[Finding], root: Path) -> dict[str, Any]:
    # Paths count from the top of the repository, wherever pytest's rootdir is.
    top, room = git.top_folder(root) or root, _MAX_BYTES
    ordered = sorted(findings, key=lambda each: LEVELS.index(each.level))
    rules, results = dict[str, Any](), []
    for each in ordered[:_MAX_RESULTS]:
        rule = {} if each.rule.id in rules else {each.rule.id: _rule(each.rule)}
        result = _result(each, root, top)
        if (room := room - len(json.dumps((rule, result)))) < 0:
            break
        rules |= rule
        results.append(result)
    driver = {"name": "pytest-aqe", "version": __version__, "rules": list(rules.values())}
    run: dict[str, Any] = {"tool": {"driver": driver}, "results": results}
    if left := ordered[len(results) :]:
        notice = {"level": "warning", "message": {"text": _left_out(left)}}
        run["properties"] = {"resultsLeftOut": len(left)}
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": [notice]}]
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _left_out(left: list[Finding]) -> str:
    levels, rules = Counter(f.level for f in left), Counter(f.rule.id for f in left)
    return (
        "To stay within the limits of GitHub and GitLab, these are left out: "
        + ", ".join(count(number, level) for level, number in levels.items())
        + ". Most are of "
        + ", ".join(f"{name[:_MAX_NAME]} ({number:,})" for name, number in rules.most_common(5))
    )


# sarif-om is imported only here, since a green run has no findings and it takes 35 ms.
def _rule(rule: Rule) -> Any:
    import sarif_om as om

    def text(words: str) -> Any:
        return om.MultiformatMessageString(text=(words or rule.id)[:_MAX_MESSAGE])

    properties: dict[str, Any] = (
        {"tags": [*dict.fromkeys(rule.tags)][:_MAX_TAGS]} if rule.tags else {}
    )
    if rule.severity:
        properties["security-severity"] = f"{rule.severity:.1f}"
    return _plain(
        om.ReportingDescriptor(
            id=rule.id[:_MAX_NAME],
            short_description=text(rule.title),
            full_description=text(f"{rule.title}."),
            help=text(rule.help),
            help_uri=rule.url or None,
            properties=properties or None,
        )
    )


def _result(finding: Finding, root: Path, top: Path) -> Any:
    from urllib.parse import quote

    import sarif_om as om

    def place(name: str, line: int) -> Any:
        path = os.path.relpath((root / (name or NO_PLACE)).resolve(), top.resolve()).replace(
            os.sep, "/"
        )
        return om.PhysicalLocation(
            artifact_location=om.ArtifactLocation(uri=quote(path, errors="surrogateescape")),
            region=om.Region(start_line=max(line, 1), start_column=1, end_line=max(line, 1)),
        )

    def message(text: str) -> Any:
        # SARIF reads square brackets as links.
        return om.Message(text=text[: _MAX_MESSAGE - 24].replace("](", "] ("))

    related = [
        om.Location(physical_location=place(*each[:2]), message=message(each[2]))
        for each in finding.related
    ]
    return _plain(
        om.Result(
            rule_id=finding.rule.id[:_MAX_NAME],
            level=finding.level,
            message=message(f"{finding.message or finding.rule.title}\n{finding.detail}".rstrip()),
            locations=[om.Location(physical_location=place(finding.path, finding.line))],
            related_locations=related or None,
            partial_fingerprints={"pytestAqe/v1": finding.fingerprint},
        )
    )


def _plain(value: Any) -> Any:
    """sarif-om has no serialiser. Defaults are left out, except the level."""
    import attrs

    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not attrs.has(type(value)):
        return value
    return {
        field.metadata["schema_property_name"]: _plain(own)
        for field in attrs.fields(type(value))
        if (own := getattr(value, field.name)) is not None
        if own != field.default or field.name == "level"
    }
