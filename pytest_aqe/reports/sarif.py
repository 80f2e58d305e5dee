"""Findings as SARIF 2.1.0, within what GitHub and GitLab accept."""

import json
import os
from pathlib import Path
from typing import Any

from pytest_aqe import __version__, git
from pytest_aqe.findings import Finding, Rule
from pytest_aqe.hooks import hookimpl
from pytest_aqe.reports.files import write_whole

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MAX_RESULTS, _MAX_MESSAGE = 5000, 1024


@hookimpl
def aqe_write_report(findings: list[Finding], root: Path, folder: Path) -> None:
    write_whole(folder / "results.sarif", json.dumps(to_sarif(findings, root)))


def to_sarif(findings: list[Finding], root: Path) -> dict[str, Any]:
    kept = sorted(findings, key=lambda each: each.level != "error")[:_MAX_RESULTS]
    rules = list(dict.fromkeys(each.rule for each in kept))
    # Paths count from the top of the repository, wherever pytest's rootdir is.
    top = git.top_folder(root) or root
    run: dict[str, Any] = {
        "tool": {
            "driver": {"name": "pytest-aqe", "version": __version__, "rules": [*map(_rule, rules)]}
        },
        "results": [_result(each, root, top) for each in kept],
    }
    if len(kept) < len(findings):
        run["properties"] = {"resultsLeftOut": len(findings) - len(kept)}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


# sarif-om is imported only here, since a green run has no findings and it takes 35 ms.
def _rule(rule: Rule) -> Any:
    import sarif_om as om

    return _plain(
        om.ReportingDescriptor(
            id=rule.id,
            short_description=om.MultiformatMessageString(text=rule.title),
            full_description=om.MultiformatMessageString(text=f"{rule.title}."),
            help=om.MultiformatMessageString(text=rule.help),
        )
    )


def _result(finding: Finding, root: Path, top: Path) -> Any:
    from urllib.parse import quote

    import sarif_om as om

    def place(name: str, line: int) -> Any:
        path = os.path.relpath((root / name).resolve(), top.resolve()).replace(os.sep, "/")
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
            rule_id=finding.rule.id,
            level=finding.level,
            message=message(finding.message or finding.rule.title),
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
