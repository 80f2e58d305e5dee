"""Tells failures with one cause from others, whatever their values, paths and line numbers."""

import re
from collections.abc import Sequence
from zlib import crc32

_VALUES = re.compile(
    r"""(?<!\w)b?(?:'[^']*'|"[^"]*")|0x[0-9a-fA-F]+|(?<![\w.~-])(?:[\w.~-]*/)+[\w.-]+"""
    r"""|(?<!\w)-?[0-9a-f-]*\d[\w.-]*"""
)
_COLLECTIONS = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\)|<[^<>\s][^<>]*>")
_ASSERTION = re.compile(r"(?:AssertionError: )?assert\b")
_DEF = re.compile(r"\s*(?:async\s+)?def\s+(\w+)")


def headline(message: str) -> str:
    """The message's first line, with "_" in place of each value."""
    text = _VALUES.sub("_", message.strip().partition("\n")[0][:300])
    for _ in range(3):
        text = _COLLECTIONS.sub("_", text)
    return " ".join(text.split())


def of_failure(message: str, source: Sequence[str]) -> str:
    """`source` ends with the line where it arose.

    Assertions are told apart by their place, since the rest of their message is values. The place
    has the function's name, as many tests end in `assert result == expected`.
    """
    said = "assert" if _ASSERTION.match(message) else headline(message)
    function = next((found[1] for each in reversed(source) if (found := _DEF.match(each))), "")
    place = function + ":" + "".join("".join(source[-1:]).split())
    return f"{said} @{crc32(place.encode(errors='replace')):08x}"
