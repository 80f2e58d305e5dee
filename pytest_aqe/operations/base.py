"""What all operations have in common.

An operation is a function. Its first parameter is a Project. Its other positional parameters are
arguments, and its keyword-only ones are options, each annotated with its help text.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pytest_aqe import durations, found_secrets
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.masking import IN_CODE, Masker
from pytest_aqe.store import database
from pytest_aqe.texts import with_texts

if TYPE_CHECKING:
    from pytest_aqe.findings import CheckRequest

_ROOT_FILES = (
    "pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini",
    "setup.cfg", "setup.py",
)  # fmt: skip


class Use(Enum):
    """Follows the help text of a parameter whose value must be guarded when an agent gives it."""

    PATH = auto()
    PAGE = auto()
    """A URL, or a path."""
    PEOPLE = auto()
    """An agent may not give it, as it reaches an outside service or replaces a baseline."""
    PYTEST = auto()
    """Arguments for pytest."""


Base = Annotated[str | None, "The branch or commit that the change is meant for, such as main."]


def at_least(lowest: float, **options: float) -> None:
    for name, value in options.items():
        if not value >= lowest:
            raise BadInput(f"--{name.replace('_', '-')} must be at least {lowest}, but is {value}")


def seconds_in(**option: str) -> float:
    ((name, text),) = option.items()
    if (seconds := durations.parse(text)) is None:
        raise BadInput(f"--{name} must be a time such as 90s, 5m or 1h30m, not {text!r}")
    return seconds


class Result:
    """Subclasses are dataclasses, whose fields are the JSON form."""

    def text(self) -> str:
        raise NotImplementedError

    def is_bad(self) -> bool:
        """Whether the thing that was checked is bad."""
        return False

    def shell_code(self) -> int:
        """The command's exit code."""
        return int(self.is_bad())

    def data(self) -> dict[str, Any]:
        """The JSON form."""
        found = asdict(self)  # type: ignore[call-overload]
        return with_texts(found, Masker()) if IN_CODE else dict(found)


@dataclass(frozen=True)
class Project:
    root: Path
    """pytest's rootdir."""
    state: Path
    start: Path
    """The folder from which the user's relative paths count."""
    progress: Callable[[str], None] = lambda text: None
    """Is told what a long operation is doing."""
    hosts: Sequence[str] | None = None
    """If given, the only hosts beside loopback that may be reached. An agent's has them."""
    ask: Callable[[str], str] | None = None
    """Puts a prompt to the model of the MCP client, if it offers that."""

    @classmethod
    def find(cls, start: Path | None = None, state: Path | None = None) -> "Project":
        """The nearest folder, going up, that has state or settings for pytest."""
        start = (start or Path.cwd()).absolute()
        marks = (".aqe", *_ROOT_FILES)
        folders = (start, *start.parents)
        root = next((f for f in folders if any((f / each).exists() for each in marks)), start)
        project = cls(root, start / state if state else root / ".aqe", start)
        found_secrets.recall(root, project.state)
        return project

    @classmethod
    def of(cls, request: "CheckRequest") -> "Project":
        return cls(request.root, request.state, request.root, request.progress, request.hosts)

    def name(self, given: str | Path) -> str:
        """A path that the user gave, as the store names it."""
        return Path(os.path.relpath(self.start / given, self.root)).as_posix()

    @contextmanager
    def store(self) -> Iterator[sqlite3.Connection]:
        if not (self.state / database.FILENAME).is_file():
            raise AqeError(f"nothing is recorded in {self.state}: run `pytest --aqe` first")
        try:
            with closing(database.connect(self.state)) as db:
                yield db
        except Exception as error:
            if isinstance(error, sqlite3.Error) or database.is_damage(error):
                raise AqeError(f"the store in {self.state} cannot be read: {error}") from error
            raise


def now_and_then(progress: Callable[[str], None]) -> Callable[[str], None]:
    """For a loop that would else say how far it is too often."""
    said = time.monotonic()

    def say(text: str) -> None:
        nonlocal said
        if time.monotonic() > said + 2:
            said = time.monotonic()
            progress(text)

    return say
