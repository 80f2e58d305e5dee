"""Findings that the user has set aside, each for a reason."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from pytest_aqe import settings
from pytest_aqe.errors import BadInput
from pytest_aqe.findings import Finding
from pytest_aqe.settings import TEXT, matches

_TABLE = "[[tool.aqe.suppress]]"
_COMMENT = re.compile(
    r"(#|//|<!--|/\*) *aqe: *ignore\[([^\]]+)\](.*?)(?:-->|\*/|#\}|$)", re.IGNORECASE
)
EXPECTED: settings.Expected = {
    **dict.fromkeys(("rule", "path", "fingerprint", "reason"), TEXT),
    "until": settings.DATE,
}


class Suppressions:
    def __init__(self, root: Path, entries: Sequence[Mapping[str, Any]]) -> None:
        for entry in entries:
            settings.check(entry, EXPECTED, _TABLE)
            if not (name := entry.get("rule") or entry.get("fingerprint")):
                raise BadInput(f"each {_TABLE} needs a rule or a fingerprint")
            if not entry.get("reason", "").strip():
                raise BadInput(f"the {_TABLE} for {name} needs a reason")
        self._entries = [
            each for each in entries if each.get("until", date.max) >= settings.today()
        ]
        self._root, self._comments = root, cache(self._read_comments)

    def applied(self, finding: Finding) -> Finding:
        for entry in self._entries:
            if (
                matches(finding.rule.id.lower(), [entry.get("rule", "*").lower()])
                and matches(finding.path, [entry.get("path", "*")])
                and entry.get("fingerprint", finding.fingerprint) == finding.fingerprint
            ):
                return finding._replace(suppressed=entry["reason"].strip())
        reason = self._comments(finding.path).get((finding.line, finding.rule.id.lower()))
        if reason == "":
            return finding._replace(message=f"{finding.message} (Its suppression needs a reason.)")
        return finding._replace(suppressed=reason) if reason else finding

    def _read_comments(self, name: str) -> dict[tuple[int, str], str]:
        """One that stands alone on its line is meant for the next."""
        path, found = self._root / name, {}
        source = path.read_bytes() if path.is_file() else b""
        for number, row in enumerate(source.splitlines() if b"aqe:" in source.lower() else (), 1):
            if comment := _COMMENT.search(line := row.decode("utf-8-sig", "replace")):
                meant = number + (not line[: comment.start()].strip(" \t{"))
                for rule in comment[2].lower().split(","):
                    found[meant, rule.strip()] = comment[3].strip(" :-\t")
        return found
