"""What differs between a commit and the files as they are now, committed or not."""

import codecs
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pytest_aqe import bits
from pytest_aqe.git.repository import Repository

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_NEW_NAME = re.compile(rb"^\+\+\+ (.*?)\t?$", re.MULTILINE)
# Spelled out, since the user's git settings can change each of them.
PLAIN_PATCH = (
    "--unified=0", "--inter-hunk-context=0", "--find-renames", "--text", "--ignore-cr-at-eol",
    "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--src-prefix=a/",
    "--dst-prefix=b/", "--diff-algorithm=myers",
)  # fmt: skip


class Patch(NamedTuple):
    """Sets of today's line numbers, as bits."""

    added: int
    cuts: int
    """The lines after which others were only removed."""


def changed_files(repository: Repository, commit: str) -> dict[str, str | None]:
    """Each file's name at the commit, or None if it is new. Deleted files are there too."""
    listed = repository.run(
        "diff", "--name-status", "-z", "--find-renames", "--no-relative", commit
    )
    fields = iter(listed.split(b"\0")[:-1])
    found: dict[str, str | None] = {}
    for status in fields:
        before = repository.name(next(fields))
        now = repository.name(next(fields)) if status[:1] in b"RC" else before
        found[now] = None if status[:1] == b"A" else before
    return found | dict.fromkeys(repository.untracked())


def changed_lines(repository: Repository, commit: str, names: Collection[str]) -> dict[str, Patch]:
    """For those of the files that have changed. A renamed one counts only where it differs."""
    text = patch_text(repository, commit, {Path(name).suffix for name in names}) if names else b""
    found = {}
    for section in text.split(b"\ndiff --git "):
        if header := _NEW_NAME.search(section.partition(b"\n@@ ")[0]):
            name = repository.name(unquoted(header[1])[2:])
            if name in names and header[1] != b"/dev/null":
                found[name] = _patch(section)
    return found


def patch_text(repository: Repository, commit: str, suffixes: Collection[str]) -> bytes:
    """Of the files of those kinds, the untracked ones too."""
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        untracked = [name for name in repository.untracked() if Path(name).suffix in suffixes]
        environment = _index_with(repository, untracked, scratch) if untracked else {}
        kinds = ("*" + each for each in suffixes)
        return repository.run("diff", *PLAIN_PATCH, commit, "--", *kinds, environment=environment)


def unquoted(name: bytes) -> bytes:
    return codecs.escape_decode(name[1:-1])[0] if name[:1] == b'"' else name


def _patch(section: bytes) -> Patch:
    added = cuts = 0
    for start, size in ((int(a), int(b or 1)) for a, b in _HUNK.findall(section)):
        if size:
            added |= bits.span(start, start + size - 1)
        else:
            cuts |= 1 << start
    return Patch(added, cuts)


def _index_with(repository: Repository, untracked: list[str], scratch: str) -> dict[str, str]:
    """A private copy of the index that knows of these files, so that git sees their renames."""
    paths = repository.line("rev-parse", "--git-path", "index", "--git-path", "objects")
    index, objects = (repository.top / each for each in paths.splitlines())
    shutil.copy2(index, Path(scratch, "index"))
    environment = {
        "GIT_INDEX_FILE": os.path.join(scratch, "index"),
        "GIT_OBJECT_DIRECTORY": scratch,
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(objects),
    }
    repository.run(
        *("add", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul"),
        given=b"".join(os.fsencode(f":(literal){repository.from_top(n)}\0") for n in untracked),
        environment=environment,
    )
    return environment
