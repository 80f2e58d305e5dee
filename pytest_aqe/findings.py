"""What every check yields. SARIF and the other reports are written once, over this type."""

from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple

Level = Literal["error", "warning", "note"]


class Rule(NamedTuple):
    id: str
    title: str
    help: str


class Finding(NamedTuple):
    rule: Rule
    level: Level
    message: str
    path: str
    """Relative to pytest's rootdir, with forward slashes."""
    line: int
    subject: str
    """What the finding is about, such as a test id. It stays the same when lines move."""
    related: tuple[tuple[str, int, str], ...] = ()
    """Other places that bear on it: a path, a line and a remark."""

    @property
    def fingerprint(self) -> str:
        return sha256(f"{self.rule.id}\0{self.subject}".encode(errors="replace")).hexdigest()[:32]


class CheckRequest(NamedTuple):
    root: Path
    """pytest's rootdir."""
    changed: Mapping[str, str | None] | None
    """The files that differ from the base, each with its name there. None without a base."""


class Check(NamedTuple):
    name: str
    run: Callable[[CheckRequest], list[Finding]]
    """It raises if it could not look at everything. The gate then blocks."""
