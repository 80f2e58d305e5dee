"""What every check yields. SARIF and the other reports are written once, over this type."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")
# Both platforms want a file for each finding, also one about a site or an installed package.
NO_PLACE = "pyproject.toml"
# The name under which a test's findings travel in pytest's user_properties.
PROPERTY = "aqe-findings"


class Rule(NamedTuple):
    id: str
    title: str
    help: str
    url: str = ""
    tags: tuple[str, ...] = ()
    severity: float | None = None
    """Of a security fault, from 0 to 10."""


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
    detail: str = ""
    """Lines to be shown as they are, such as a diff or a command."""
    pictures: tuple[tuple[str, str], ...] = ()
    """A caption and the path of a PNG file in the state folder, for each."""
    suppressed: str = ""
    """The reason for which the user has set it aside."""

    @classmethod
    def from_json(cls, row: Sequence[Any]) -> "Finding":
        rule, *rest = _tuples(row)
        return cls(Rule(*rule), *rest)

    def masked(self, mask: Callable[[str], str]) -> "Finding":
        return self._replace(message=mask(self.message), detail=mask(self.detail))

    @property
    def urgency(self) -> tuple[int, float]:
        """Sorts the worst first."""
        return LEVELS.index(self.level), -(self.rule.severity or 0)

    @property
    def fingerprint(self) -> str:
        return sha256(f"{self.rule.id}\0{self.subject}".encode(errors="replace")).hexdigest()[:32]


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def on_base(text: str, path: str, changed: Mapping[str, str | None] | None) -> str:
    before = (changed or {}).get(path)
    return text.replace(path, before, 1) if before else text


def not_among(
    findings: Iterable[Finding], known: Mapping[str, int], changed: Mapping[str, str | None] | None
) -> Iterator[Finding]:
    """Those that the base did not have. One more of a kind that it had is new."""
    left = Counter(known)
    # Of several alike, the suppressed one must not be the one that is taken for new.
    for each in sorted(findings, key=lambda each: not each.suppressed):
        key = each._replace(subject=on_base(each.subject, each.path, changed)).fingerprint
        left[key] -= 1
        if left[key] < 0:
            yield each


class CheckRequest(NamedTuple):
    root: Path
    """pytest's rootdir."""
    changed: Mapping[str, str | None] | None
    """The files that differ from the base, each with its name there. None without a base."""
    settings: Mapping[str, Any] = {}
    """The check's own table, `[tool.aqe.checks.NAME]`."""
    state: Path = Path(".aqe")
    base: str | None = None
    """The merge base."""
    progress: Callable[[str], None] = lambda text: None
    hosts: Sequence[str] | None = None
    """If given, the only hosts beside loopback that may be reached."""


class Checked(NamedTuple):
    findings: Sequence[Finding] = ()
    not_measured: Sequence[str] = ()
    """What could not be looked at, and why. Any of these blocks the gate."""
    metrics: Mapping[str, float] = {}
    notes: Sequence[str] = ()
    on_base: Sequence[Finding] | None = None
    """What the base has, if the check has looked itself. Else the recorded baseline counts."""
    settles: Callable[[str, str], bool] | None = None
    """If it looked only at a part: whether an earlier finding's subject and path lie in that."""
    beyond_base: Sequence[Finding] = ()
    """Those findings that `on_base` says nothing of. For them the recorded baseline counts."""

    def joined(self, other: "Checked") -> "Checked":
        return Checked(
            [*self.findings, *other.findings],
            [*self.not_measured, *other.not_measured],
            {**self.metrics, **other.metrics},
            [*self.notes, *other.notes],
            self.on_base,
            None,
            [*self.beyond_base, *(other.findings if other.on_base is None else ())],
        )


class Check(NamedTuple):
    name: str
    run: Callable[[CheckRequest], Checked | list[Finding]]
    """If it raises, the gate blocks."""
