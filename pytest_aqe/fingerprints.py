"""Hashes of the things that tests read."""

import os
import stat
from collections.abc import Iterable, Mapping
from hashlib import blake2b, file_digest
from io import FileIO
from typing import Any

from pytest_aqe import masking
from pytest_aqe.places import CACHES

ABSENT = "absent"
# These differ from one shell or CI job to the next, and say nothing about the code.
_VOLATILE = (
    "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_AQE_", "PYTEST_VERSION", "COV_CORE_",
)  # fmt: skip
_SHELL = frozenset(("_", "OLDPWD", "PWD", "SHLVL", "TERM_SESSION_ID", "TMUX_PANE", "WINDOWID"))
# Bound now, because tests patch the os module and fake the file system.
_REAL: dict[str, Any] = {"stat": os.stat, "listdir": os.listdir, "open": FileIO}


def of_bytes(data: bytes) -> str:
    return blake2b(data, digest_size=10).hexdigest()


def of_text(text: str) -> str:
    return of_bytes(text.encode(errors="backslashreplace"))


def of_file(path: str) -> str:
    """Raises OSError."""
    with _REAL["open"](path) as file:
        return file_digest(file, lambda: blake2b(digest_size=10)).hexdigest()


def status(path: str) -> os.stat_result:
    return _REAL["stat"](path)  # type: ignore[no-any-return]


def of_existence(path: str) -> str:
    try:
        mode = status(path).st_mode
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(mode):
        return "folder" if stat.S_ISDIR(mode) else "special"
    return "program" if mode & stat.S_IXUSR else "file"


def of_content(path: str) -> str:
    """For a path that need not be a file."""
    found = of_existence(path)
    try:
        return of_file(path) if found in ("file", "program") else found
    except OSError:
        return "unreadable"


def of_folder(path: str) -> str:
    try:
        names: Iterable[str] = _REAL["listdir"](path)
    except (OSError, ValueError):
        return ABSENT
    return of_text("\0".join(sorted(set(names) - CACHES)))


def is_volatile(variable: str) -> bool:
    return variable.startswith(_VOLATILE)


def of_variable(name: str, environment: Mapping[str, str]) -> str:
    """A weak secret can be guessed from its hash, so only its presence counts."""
    if name.endswith("*"):
        names = (each for each in environment if each.startswith(name[:-1]) and each[-1:] != "*")
        kept = sorted(each for each in names if each not in _SHELL and not is_volatile(each))
        return of_text("\0".join(each + of_variable(each, environment) for each in kept))
    if (value := environment.get(name)) is None:
        return ABSENT
    return "set" if masking.is_secret(name) else of_text(masking.without_passwords(value))
