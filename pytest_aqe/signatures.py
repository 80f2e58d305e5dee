"""Tells failures with one cause from others, whatever their values, paths and line numbers."""

import re

_VALUES = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")|0x[0-9a-fA-F]+|(?:[\w.~-]*/)+[\w.-]+|\d+(?:\.\d+)?"""
)


def headline(message: str) -> str:
    """The message's first line, with "_" in place of each value."""
    return " ".join(_VALUES.sub("_", message.strip().partition("\n")[0][:300]).split())
