"""The edits to Python files in each commit, and in the working tree."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_aqe.git.changes import PLAIN_PATCH, patch_text, unquoted
from pytest_aqe.git.log import is_fix
from pytest_aqe.git.repository import Repository

_HUNK = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NAME = re.compile(rb"^(?:(---|\+\+\+)|rename (from|to)) (.*?)\t?$", re.MULTILINE)
_DECISION = re.compile(rb"\n\+[ \t]*(?:if|elif|for|while|except|case)\b")


class Edit(NamedTuple):
    before: str
    """The file's name. Empty if it is new."""
    after: str
    hunks: list[tuple[int, int, int]]
    """How many old lines stand before each, how many it removes and how many it adds."""
    decisions: int

    @property
    def added(self) -> int:
        return sum(each[2] for each in self.hunks)

    @property
    def deleted(self) -> int:
        return sum(each[1] for each in self.hunks)


class Change(NamedTuple):
    time: float
    author: str
    is_fix: bool
    edits: list[Edit]
    commit: str = ""


def _edits(repository: Repository, patch: bytes) -> Iterator[Edit]:
    for section in (b"\n" + patch).split(b"\ndiff --git ")[1:]:
        names = [
            "" if name == b"/dev/null" else repository.name(unquoted(name)[2 if sign else 0 :])
            for sign, _, name in _NAME.findall(section.partition(b"\n@@ ")[0])
        ]
        hunks = [
            (int(a) - (b != b"0"), int(b or 1), int(c or 1)) for a, b, c in _HUNK.findall(section)
        ]
        if names:
            yield Edit(names[-2], names[-1], hunks, len(_DECISION.findall(section)))


def working(repository: Repository, base: str, now: float) -> Change:
    """All that differs from the base, as one change."""
    edits = list(_edits(repository, patch_text(repository, base, [".py"])))
    commits = repository.run(
        "log", "--no-merges", "--no-show-signature", "--format=%aE %s", f"{base}..HEAD"
    )
    authors_and_subjects = [each.partition(b" ")[::2] for each in commits.splitlines()]
    first = (
        authors_and_subjects[-1]
        if authors_and_subjects
        else (repository.line("config", "user.email").encode(), b"")
    )
    return Change(now, first[0].decode(errors="replace").lower(), is_fix(first[1]), edits)


def history(repository: Repository, head: str, most: int) -> list[Change]:
    """The oldest first. A merged branch is one change, by the author of its last commit."""
    plain = "--no-show-signature", f"-{most}"
    rows = repository.line(
        "log", plain[0], f"-{10 * most}", "--format=%H %aE", head, "--"
    ).splitlines()
    authors = dict(each.lower().partition(" ")[::2] for each in rows)
    log = repository.run(
        *("log", *plain, "--first-parent", "-m", "-p", *PLAIN_PATCH),
        *("--format=%x00%x01%H %ct %P%x00%B%x00", head, "--", "*.py"),
    )
    found = []
    for entry in log.split(b"\0\1")[1:]:
        about, message, patch = entry.split(b"\0", 2)
        commit, when, *parents = about.decode().split()
        lines = [each for each in message.splitlines() if each.strip()]
        subject = b" ".join(lines[: 2 if parents[1:] else 1])
        author = authors.get(parents[1] if parents[1:] else commit, "")
        found.append(
            Change(int(when), author, is_fix(subject), list(_edits(repository, patch)), commit)
        )
    return found[::-1]


def line_counts(repository: Repository, commit: str) -> dict[str, int]:
    listed = repository.run(
        "grep", "-cz", "--no-color", "--text", "-e", "", commit, "--", "*.py", may_say_no=True
    )
    rows = re.findall(rb"[0-9a-f]+:([^\0]*)\0(\d+)\n", listed)
    return {repository.name(name): int(lines) for name, lines in rows}
