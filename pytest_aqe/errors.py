"""Errors that a user can act on. Each carries the exit code of the `aqe` command."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class AqeError(Exception):
    """aqe could not do the job."""

    exit_code = 3


class BadInput(AqeError):
    """The arguments, the settings or a file that the user gave are wrong."""

    exit_code = 2


def described(error: Exception) -> str:
    return str(error) if isinstance(error, AqeError) else f"{type(error).__name__}: {error}"


def hint(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message about a name that is not known."""
    from difflib import get_close_matches

    near = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f": did you mean {near[0]!r}?" if near else ""


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AqeError(f"cannot write {path}: {error.strerror or error}") from error


def require_fork() -> None:
    if not hasattr(os, "fork"):
        raise AqeError("this needs a system that can fork")


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around the imports of what only an extra installs."""
    try:
        yield
    except ImportError as error:
        how = f"pip install '/path/to/the/clone[{name}]'"
        raise AqeError(
            f"this needs {error.name}, from the {name} extra of pytest-aqe: {how}"
        ) from error


def require(extra: str, module: str) -> None:
    """For a module that is imported later, or by another process."""
    with needs_extra(extra):
        if not find_spec(module):
            raise ImportError(name=module)
