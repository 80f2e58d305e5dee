"""One page that needs nothing else. Its script draws it from data, so no text becomes markup."""

import json
import re
from base64 import b64encode
from dataclasses import asdict
from hashlib import sha256
from importlib.resources import files
from typing import Any

from pytest_aqe import bits
from pytest_aqe.coverage.suite import totals
from pytest_aqe.errors import AqeError
from pytest_aqe.hooks import Results
from pytest_aqe.phrases import line_ranges
from pytest_aqe.reports import wording

_CHARTED_RUNS, _PICTURE_BYTES = 100, 20_000_000


def _coverage(results: Results) -> dict[str, Any]:
    try:
        found = results.files
    except AqeError as error:
        return {"reason": str(error)}
    return {
        "total": totals(found.values()),
        "files": [
            totals([each])
            | {
                "path": name,
                "missing": line_ranges(
                    bits.ranges(bits.unpack(each.missing), int(each.statements, 16)), 12
                ),
            }
            for name, each in found.items()
            if each.statements != "0"
        ],
    }


def _pictures(results: Results) -> list[dict[str, Any]]:
    """Only from the state folder, since a finding can name any path."""
    found, room = [], _PICTURE_BYTES
    for finding in results.findings:
        shown = []
        for caption, name in finding.pictures:
            file = (results.root / name).resolve()
            if file.suffix == ".png" and file.is_relative_to(results.state.resolve()):
                if file.is_file() and (room := room - file.stat().st_size) >= 0:
                    shown.append((caption, b64encode(file.read_bytes()).decode()))
        if finding.pictures:
            left = len(finding.pictures) - len(shown)
            found.append({"message": finding.message, "pictures": shown, "left_out": left})
    return found


def _data(results: Results) -> dict[str, Any]:
    report, verdict = results.report, results.verdict
    reasons: dict[str, int] = {}  # each is stored once, since thousands of tests share it
    tests = [
        (
            *(each["id"], each["status"], each.get("outcome", "not run"), each["seconds"]),
            reasons.setdefault(
                each["reason"]["text"] if "reason" in each else "nothing that it used has changed",
                len(reasons),
            ),
        )
        for each in report["tests"]
    ]
    return {
        "title": results.root.name,
        "started": report["run"]["started"],
        "environment": report["environment"],
        "verdict": asdict(verdict),
        "weakest": wording.weakest(verdict),
        "rules": [
            (each.title, *wording.figures(each), wording.standing(each), each.text, each.details)
            for each in verdict.metrics.values()
        ],
        "tests": tests,
        "reasons": list(reasons),
        "coverage": _coverage(results),
        "pictures": _pictures(results),
        "measures": {name: each[-_CHARTED_RUNS:] for name, each in results.measures.items()},
        "runs": results.runs[-_CHARTED_RUNS:],
    }


def to_html(results: Results) -> str:
    page, style, script = (
        files(__name__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    parts = {
        "style": style,
        "script": script,
        "style_hash": b64encode(sha256(style.encode()).digest()).decode(),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
        "data": json.dumps(_data(results), separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], page)
