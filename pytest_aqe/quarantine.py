"""The reviewed file of tests whose known failure does not block."""

import tomllib
from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import documents, settings
from pytest_aqe.errors import BadInput

FILENAME = "aqe-quarantine.toml"
PASSES_TO_RELEASE = 20
_TEXT = "a text that is not empty", lambda value: isinstance(value, str) and bool(value.strip())
_EXPECTED: settings.Expected = {
    **dict.fromkeys(("id", "reason", "owner", "signature"), _TEXT),
    "expires": settings.DATE,
}


class Entry(NamedTuple):
    id: str
    reason: str
    owner: str
    expires: date
    signature: str


class Quarantine:
    def __init__(self, content: bytes = b"", name: str = FILENAME) -> None:
        self.entries: list[Entry] = []
        self._today = settings.today()  # before a test can freeze it
        try:
            tables = tomllib.loads(content.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise BadInput(f"cannot read {name}: {error}") from error
        settings.check(tables, {"test": settings.TABLES}, name)
        for place, table in enumerate(tables.get("test", ()), 1):
            settings.check(table, _EXPECTED, where := f"entry {place} of {name}")
            if lacking := _EXPECTED.keys() - table.keys():
                raise BadInput(f"{where} has no {', '.join(sorted(lacking))}")
            self.entries.append(Entry(**table))
        self.ids = {each.id for each in self.entries}

    @classmethod
    def read(cls, root: Path) -> "Quarantine":
        return cls(documents.content(path) if (path := root / FILENAME).is_file() else b"")

    def objection(self, nodeid: str, signatures: Collection[str]) -> str | None:
        """Why these failures of a quarantined test are not excused. None if they are."""
        own = [each for each in self.entries if each.id == nodeid]
        if not {each.signature for each in own}.issuperset(signatures):
            return "it is quarantined for another failure"
        if not {e.signature for e in own if e.expires >= self._today}.issuperset(signatures):
            return "its quarantine has expired"
        return None

    def excuses(self, nodeid: str, signatures: Collection[str]) -> bool:
        return nodeid in self.ids and self.objection(nodeid, signatures) is None
