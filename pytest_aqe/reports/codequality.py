"""Findings as a GitLab Code Quality report."""

import json
import posixpath
from collections import Counter

from pytest_aqe.findings import NO_PLACE, Finding

_SEVERITIES = {"error": "critical", "warning": "minor", "note": "info"}


def to_codequality(findings: list[Finding], folder: str) -> str:
    seen, entries = Counter[str](), []
    for each in findings:
        seen[each.fingerprint] += 1  # GitLab merges entries with the same fingerprint
        path = posixpath.normpath(f"{folder}/{each.path or NO_PLACE}")
        entries.append(
            {
                "description": each.message[:1000],
                "check_name": each.rule.id,
                "fingerprint": f"{each.fingerprint}-{seen[each.fingerprint]}",
                "severity": _SEVERITIES[each.level],
                "location": {"path": path, "lines": {"begin": max(each.line, 1)}},
            }
        )
    return json.dumps(entries)
