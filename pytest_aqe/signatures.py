"""Tells failures with one cause from others, whatever their values, paths and line numbers."""

import re
from zlib import crc32

_VALUES = re.compile(
    r"""(?<!\w)b?(?:'[^']*'|"[^"]*")|0x[0-9a-fA-F]+|(?<![\w.~-])(?:[\w.~-]*/)+[\w.-]+"""
    r"""|(?<!\w)-?[0-9a-f-]*\d[\w.-]*"""
)
_COLLECTIONS = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\)|<[^<>\s][^<>]*>")
_ASSERTION = re.compile(r"(?:AssertionError: )?assert\b")


def headline(message: str) -> str:
    """The message's first line, with "_" in place of each value."""
    text = _VALUES.sub("_", message.strip().partition("\n")[0][:300])
    for _ in range(3):
        text = _COLLECTIONS.sub("_", text)
    return " ".join(text.split())


def of_failure(message: str, statement: str) -> str:
    """Assertions are told apart by their statements, since the rest of their message is values."""
    said = "assert" if _ASSERTION.match(message) else headline(message)
    return f"{said} @{crc32(''.join(statement.split()).encode(errors='replace')):08x}"
