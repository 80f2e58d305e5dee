"""Remembers where an audit found secrets, and never what they are, so that output masks them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from pytest_aqe import masking

FILENAME = "secrets.json"


class Spot(NamedTuple):
    """It holds while lines move."""

    column: int
    size: int
    before: int
    """A hash of what stands before it on its line."""

    @classmethod
    def of(cls, source: bytes, start: int, end: int) -> "Spot":
        line = source.rfind(b"\n", 0, start) + 1
        return cls(start - line, end - start, crc32(source[line:start]))


def plain(source: bytes) -> bytes:
    """As it is scanned. With a byte-order mark or CRLF, semgrep misses faults and says nothing."""
    return source.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode()


def hide(source: bytes, spots: Iterable[Spot]) -> None:
    """From now on, in this process."""
    wanted: dict[tuple[int, int], list[int]] = defaultdict(list)
    for each in spots:
        wanted[each.column, each.before].append(each.size)
    start = 0
    for line in source.split(b"\n") if wanted else ():
        for (column, before), sizes in wanted.items():
            if crc32(line[:column]) == before:
                for size in sizes:
                    text = source[start + column : start + column + size].decode(errors="replace")
                    secret = text.strip("\"'")
                    masking.IN_CODE.update((secret, *map(str.strip, secret.splitlines())))
        start += len(line) + 1


def recall(root: Path, state: Path) -> None:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        for name, spots in json.loads((state / FILENAME).read_bytes()).items():
            with suppress(OSError):
                hide(plain((root / name).read_bytes()), (Spot(*each) for each in spots))
