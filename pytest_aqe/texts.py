"""Changes each text in a result, as to mask it."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """A copy of a result, or of a part of one, with each text changed."""
    found: Any = value
    if isinstance(value, str):
        found = change(value)
    elif isinstance(value, list):
        found = [with_texts(each, change) for each in value]
    elif isinstance(value, dict):
        found = {key: with_texts(each, change) for key, each in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        texts = {f.name: getattr(value, f.name) for f in fields(value) if f.name not in _NAMES}
        found = replace(value, **with_texts(texts, change))
    return found  # type: ignore[no-any-return]


# Our own words and the repository's paths, which a password such as "postgres" must not spoil.
_NAMES = frozenset(("decision", "status", "level", "path", "folder", "commit", "base", "reproduce"))
