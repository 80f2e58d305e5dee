"""What the repository's history says about its files."""

import re
from collections import Counter
from collections.abc import Iterator

from pytest_aqe.git.repository import Repository

_FIX = re.compile(rb"\b(fix(e[sd])?|bug(fix)?|hotfix|regression|crash|revert)\b", re.IGNORECASE)
_NOT_CODE = re.compile(
    rb"\b(typos?|docs?|docstrings?|lint|format(ting)?|spelling)\b", re.IGNORECASE
)
_COMMITS, _SWEEPING = 500, 20


def is_fix(subject: bytes) -> bool:
    return bool(_FIX.search(subject)) and not _NOT_CODE.search(subject)


def recent_commits(repository: Repository) -> Iterator[tuple[bytes, list[str]]]:
    """The subject and the files of each, but for those that sweep through many."""
    options = ("--no-merges", "--no-renames", "--no-show-signature", "--name-only", "-z")
    for entry in repository.run("log", f"-{_COMMITS}", *options, "--format=%x01%s").split(b"\x01"):
        subject, *paths = entry.rstrip(b"\0").split(b"\0")
        if len(paths) <= _SWEEPING:
            yield subject, [repository.name(path.lstrip(b"\n")) for path in paths]


def fixes_by_file(repository: Repository) -> Counter[str]:
    """How many of the latest commits that call themselves fixes touched each file."""
    return Counter(
        n for subject, names in recent_commits(repository) if is_fix(subject) for n in names
    )


def commit_before(repository: Repository, days: int) -> str:
    """The last commit that is that old, or else the first of all."""
    walk = ("rev-list", "--first-parent", "-1")
    return repository.line(*walk, f"--before={days}.days.ago", "HEAD") or repository.line(
        *walk, "--max-parents=0", "HEAD"
    )
