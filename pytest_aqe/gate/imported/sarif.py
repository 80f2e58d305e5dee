"""The results of a SARIF 2.1.0 log, as findings."""

import linecache
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pytest_aqe import fingerprints, git
from pytest_aqe.errors import BadInput
from pytest_aqe.findings import Finding, Level, Rule
from pytest_aqe.gate.imported.results import Imported

_LEVELS: dict[str, Level] = {"error": "error", "warning": "warning", "note": "note", "none": "note"}
_NO_FAULT, _LONGEST = ("pass", "notapplicable", "informational", "review", "open"), 4000


def read(log: dict[str, Any], file: Path, into: Imported) -> None:
    if not log.get("runs"):
        raise BadInput("it holds no SARIF runs")
    for run in log["runs"]:
        tool = str(run["tool"]["driver"]["name"])
        failed = any(map(_has_failed, run.get("invocations", ())))
        # An empty list means that nothing was found, and none at all that nothing was looked at.
        if failed or run.get("results") is None:
            raise BadInput(f"it says that {tool} did not finish")
        components = (run["tool"]["driver"], *run["tool"].get("extensions", ()))
        rules = {each["id"]: each for part in components for each in part.get("rules") or ()}
        into.findings.setdefault(tool, []).extend(
            _finding(each, run, rules, file, into) for each in run["results"] if _counts(each)
        )


def _has_failed(invocation: dict[str, Any]) -> bool:
    """Some tools call a run successful that could not read a file, and only note an error."""
    notes = (invocation.get(f"tool{kind}Notifications") for kind in ("Execution", "Configuration"))
    has_error = any(each.get("level") == "error" for own in notes for each in own or ())
    return has_error or invocation.get("executionSuccessful") is False


def _counts(result: dict[str, Any]) -> bool:
    suppressions = result.get("suppressions") or ()
    return (
        str(result.get("kind")).lower() not in _NO_FAULT
        and result.get("baselineState") != "absent"
        and not any(each.get("status", "accepted") == "accepted" for each in suppressions)
    )


def _finding(
    result: dict[str, Any], run: dict[str, Any], rules: dict[str, Any], file: Path, into: Imported
) -> Finding:
    name = result.get("ruleId") or result.get("rule", {}).get("id")
    if not name and result.get("ruleIndex", -1) >= 0:
        name = run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"]
    described = rules.get(name or "", {})
    title = described.get("shortDescription", {}).get("text") or name or "A finding"
    rule = Rule(str(name or "unnamed"), title, described.get("help", {}).get("text") or title)
    level = result.get("level") or described.get("defaultConfiguration", {}).get("level", "warning")
    with suppress(LookupError, TypeError, ValueError):  # some scanners call everything a warning
        rule = rule._replace(
            severity=(score := float(described["properties"]["security-severity"]))
        )
        level = "error" if score >= 7 else level
    said = result["message"]
    text = said.get("text") or described.get("messageStrings", {}).get(said.get("id"), {}).get(
        "text"
    )
    given = {f"{{{n}}}": str(each)[:_LONGEST] for n, each in enumerate(said.get("arguments", ()))}
    text = re.sub(r"\{\d+\}", lambda found: given.get(found[0], found[0]), (text or "")[:_LONGEST])
    path, line = _place(result, run, file, into)
    # What the line says stays the same when it moves. Tools' own fingerprints often do not.
    source = into.root / path
    is_ours = source.resolve().is_relative_to((git.top_folder(into.root) or into.root).resolve())
    about = linecache.getline(str(source), line) if is_ours else ""
    about = "".join(about.split()) or re.sub(r"\d+", "", text)
    subject = f"{path}:{fingerprints.of_text(about)}"
    return Finding(rule, _LEVELS[level.lower()], text[:_LONGEST] or title, path, line, subject)


def _place(
    result: dict[str, Any], run: dict[str, Any], file: Path, into: Imported
) -> tuple[str, int]:
    physical = (result.get("locations") or [{}])[0].get("physicalLocation", {})
    artifact = physical.get("artifactLocation", {})
    if "uri" not in artifact and artifact.get("index", -1) >= 0:
        artifact = run["artifacts"][artifact["index"]].get("location", {})
    base = run.get("originalUriBaseIds", {}).get(artifact.get("uriBaseId"), {}).get("uri")
    path = unquote(urlsplit(artifact.get("uri", "")).path)
    sources = [into.root / unquote(urlsplit(base).path)] if base else []
    line = int(physical.get("region", {}).get("startLine", 0))
    return (into.name(path, file, *sources) if path.strip("./") else ""), line
