"""The attributes that templates ask for. Their engines pass over one that is missing."""

import re
from contextlib import suppress
from pathlib import Path

from pytest_aqe.evidence import Kind
from pytest_aqe.impact.marks import Marks
from pytest_aqe.impact.world import World

_ENGINES = ("django", "jinja2")
_TAG = re.compile(rb"\{[{%][^{}]*")
_ATTRIBUTE = re.compile(rb"\.(\w+)")
_MAX_BYTES = 1_000_000


def attributes_in_templates(marks: Marks, world: World) -> set[str]:
    """In the files that tests have read, and in the strings of the source."""
    found: set[bytes] = set()
    if not marks.snapshot.package_users.keys().isdisjoint(_ENGINES):
        for name in (*marks.keys_of(Kind.FILE), *marks.snapshot.sources):
            with suppress(OSError, ValueError):
                if (path := Path(world.path(name))).is_file() and path.stat().st_size < _MAX_BYTES:
                    found.update(_ATTRIBUTE.findall(b" ".join(_TAG.findall(path.read_bytes()))))
    return set(map(bytes.decode, found))
