"""Errors that a user can act on. Each carries the exit code of the `aqe` command."""

from collections.abc import Iterator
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
