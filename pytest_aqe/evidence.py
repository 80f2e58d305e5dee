"""The plain data that recording yields, the store keeps and deciding reads."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any, NamedTuple
from zlib import crc32

from pytest_aqe.learning.model import Record


class Kind(StrEnum):
    """The kinds of input. An input is a kind and a key."""

    LINES = "lines"  # some lines of a source file
    BODY = "body"  # the lines that a module's import ran outside functions; for coverage only
    CHILD = "child"  # lines that ran in a child process
    USES = "uses"  # a module that pytest loaded for the test: its file or a conftest
    SCRIPT = "script"  # a source file whose top level ran as part of the work itself
    DEFAULTS = "defaults"  # the default values of a function, as "path:name"
    IMPORT = "import"  # a module imported by a name computed at run time
    WORD = "word"  # an identifier in code that is not traced, such as a doctest
    FILE = "file"  # the content of a file
    KEPT = "kept"  # a file that a library has read for a test, and may keep for later ones
    EXISTS = "exists"  # whether a path is a file, a folder or absent
    FOLDER = "folder"  # the names in a folder
    GLOB = "glob"  # the content of all files that match a declared pattern
    ENV = "env"  # one environment variable, or "PREFIX*" for all that start so
    PACKAGE = "package"  # a third-party top-level module
    DISTRIBUTION = "distribution"  # an installed distribution's metadata, or "*" for all
    STATE = "state"  # the name of something in memory that tests share and change
    UNSEEN = "unseen"  # something that cannot be fingerprinted; the key says what


# Goes up when more is recorded, since older evidence would be trusted for what it never saw.
REVISION = 3

Input = tuple[str, str]
SLICES = frozenset((Kind.LINES, Kind.BODY, Kind.CHILD))
# These have a fingerprint in each snapshot. The others are judged by analysis.
FINGERPRINTED = frozenset((Kind.FILE, Kind.EXISTS, Kind.FOLDER, Kind.GLOB, Kind.ENV))
# The fingerprint of what changed while the tests ran. It matches nothing.
UNKNOWN = "?"

WORKING_FOLDER: Input = (Kind.STATE, "the working directory")
SERVICE: Input = (Kind.STATE, "a local service or database")
SUBCLASSES: Input = (Kind.STATE, "__subclasses__")


class Effect(StrEnum):
    """How a test left shared state changed."""

    FILL = "fill"  # it filled a cache, which any reader would have done for itself
    SET = "set"  # it changed a value
    WEAK = "weak"  # it ran something that may change state, perhaps only for a while


# The place in a write that says that entries were dropped from a cache.
RESET = "reset"
# The place that stands for all of a write's, where there are too many to keep apart.
MANY = "*"
# The start of a value in a write that is a number which went up.
COUNTED = "+"
# The values in a write that stand for a missing entry and for None.
EMPTY = ("absent", "none")


class Write(NamedTuple):
    """What one test or import left changed in one piece of shared state."""

    effect: str
    readers: list[Input]
    """A test with one of these inputs can see the change."""
    facts: dict[str, str]
    """A hash of each new value, by a hash of its place."""
    memos: list[str]
    """A SET is only a FILL if the project's code uses all of these names as memos."""
    authors: list[str] = []
    """If given, it counts only if a statement that ran changes one of these names."""
    holds: list[str] = []
    """The project's globals and classes that the values refer to, "/path" for their files, and
    "=name" for each module. The hashes only name these."""


Writes = dict[str, Write]


def writes_from_json(data: dict[str, Any]) -> Writes:
    return {
        cell: Write(effect, [(kind, key) for kind, key in readers], *rest)
        for cell, (effect, readers, *rest) in data.items()
    }


class Slice(NamedTuple):
    """What ran of one version of one source file, as sets of bits."""

    lines: int
    arcs: int
    """Positions in that version's table of arcs."""
    kind: str = Kind.LINES
    """Is LINES, BODY or CHILD."""
    unsure: int = 0
    """Lines that may have run: they shared a line with others when they were recorded."""

    @property
    def is_body(self) -> bool:
        return self.kind == Kind.BODY


Arc = tuple[int, int]


class Module(NamedTuple):
    """The evidence of a module's import."""

    name: str
    inputs: list[int]
    writes: Writes
    traced: bool
    """False for a compiled extension, and for a module loaded before recording began."""


def modules_from_json(data: dict[str, Any]) -> dict[str, Module]:
    return {
        path: Module(name, inputs, writes_from_json(writes), traced)
        for path, (name, inputs, writes, traced) in data.items()
    }


class Snapshot(NamedTuple):
    """The state of the world that a piece of evidence holds for."""

    sources: dict[str, str]
    values: dict[int, str]
    modules: dict[str, Module]
    session: list[int]
    """The inputs of all that ran outside tests and collection, which every test inherits."""
    plugins: list[str]
    """The project's modules that pytest registered, such as conftest files."""
    settings: dict[str, str]
    distributions: dict[str, str]
    package_users: dict[str, list[str]]
    """For each third-party package, those that were seen to import it."""
    roots: list[str]
    """The project's folders on the import path."""
    importable: dict[str, list[str]]
    """The module names in each of the project's folders that imports search."""
    data: dict[str, str]
    """The project's data files, kept only where native code could open them unseen."""


class Evidence(NamedTuple):
    """A finished pass, skip or expected failure of a test, or the collection of a path."""

    row: int
    snapshot: int
    inputs: Collection[int]
    detail: str
    """For a test, a hash of its fixtures, marks and parameters. For a path, what it holds."""


class Cause(NamedTuple):
    """Why a test is owed."""

    kind: str
    text: str
    path: str = ""
    line: int = 0

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        return self.text.replace("{}", place, 1)


class History(NamedTuple):
    """What is known of a test apart from its evidence."""

    outcome: str = ""
    seconds: float = 0.0
    """Without those of the wide fixtures that it happened to set up."""
    failure_rate: float = 0.0
    """Decayed, so that recent runs count most."""
    pending: list[str] = []
    """Shared state that makes it owed until it next passes, then the tests that changed it."""
    needs: list[str] = []
    """Tests that must run before it, or "*" for all that pytest would run first."""
    doubt: str = ""
    """Is "unexplained" or "miss" after it failed although it was fresh."""
    call: float = 0.0
    """Its seconds without set-up and teardown."""
    spread: float = 0.0
    """How far those have strayed from run to run."""
    runs: int = 0
    failures: int = 0
    flakes: int = 0
    since_failure: int = 0
    phase: int = 0
    """The place in PHASES that its markers name."""
    verified: float = 0.0
    """When it last passed."""
    turn: float = 0.0
    """From 0 to 1, how late in the second half of its period that pass expires."""
    updated: float = 0.0

    @property
    def record(self) -> Record:
        return Record(
            self.runs,
            self.failures,
            self.flakes,
            self.since_failure,
            self.failure_rate,
            self.seconds,
        )


class Share(NamedTuple):
    """One shard's. Every test has one owner, which answers for it whether it is owed or fresh."""

    number: int
    count: int  # type: ignore[assignment]
    owners: dict[str, int]
    planned: list[str]

    def owns(self, nodeid: str) -> bool:
        owner = self.owners.get(nodeid) or self.owners.get(nodeid.partition("[")[0])
        return self.number == (owner or crc32(path_of(nodeid).encode()) % self.count + 1)


class Sharer(NamedTuple):
    """A test, a wide fixture or an import that left shared state changed."""

    at: str
    """The test during which it did so. Empty for an import, which comes before all tests."""
    writes: Writes


def path_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]


PASSING = frozenset(("passed", "skipped", "xfailed", "xpassed"))
FAILING = frozenset(("failed", "error"))
UNFINISHED = "unfinished"
ALL_EARLIER = "*"
# In place of the state in History.pending: it is owed only by a run that has the tests listed.
ALONE = "state that was not set up when it last ran"
PHASES = ("unit", "integration", "end-to-end", "performance")
# The kinds of cause for which a test runs although nothing that it uses has changed.
RECHECKS = frozenset(("expired", "effort", "planned"))


def is_within(path: str, folder: str) -> bool:
    """Whether the path is the folder, or lies in it."""
    return folder == "." or path == folder or path.startswith(folder + "/")
