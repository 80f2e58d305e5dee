"""The slices of each version of each source file."""

import sqlite3
from array import array
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from pytest_aqe.bits import Mover
from pytest_aqe.evidence import Arc, Kind, Slice
from pytest_aqe.store.database import compress, expand


def pack_ids(ids: Iterable[int]) -> bytes:
    return array("i", ids).tobytes()


def unpack_ids(data: bytes) -> "memoryview[int]":
    return memoryview(data).cast("i")


class Version:
    def __init__(self, arcs: list[Arc], slices: dict[int, Slice]) -> None:
        self.arcs, self.slices = arcs, slices
        self.is_changed = False

    @cached_property
    def _ids(self) -> dict[Slice, int]:
        return {each: number for number, each in self.slices.items()}

    def find(self, wanted: Slice) -> int | None:
        return self._ids.get(wanted)

    def put(self, number: int, new: Slice) -> None:
        if number not in self.slices:
            self.slices[number], self._ids[new] = new, number
            self.is_changed = True

    def adopt_arcs(self, table: Iterable[Arc | None]) -> Mover:
        """Add another table's arcs to this one, and return what renumbers sets of them."""
        own = {arc: position for position, arc in enumerate(self.arcs)}
        pairs = [(old, own.setdefault(arc, len(own))) for old, arc in enumerate(table) if arc]
        self.arcs = list(own)
        return Mover(pairs)

    def hit_by(self, lines: int) -> list[int]:
        return [
            number
            for number, each in self.slices.items()
            if (each.lines & lines or each.unsure & lines) and each.kind != Kind.BODY
        ]


class Versions:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._loaded: dict[tuple[str, str], Version] = {}
        self._packed: dict[tuple[str, str], Any] = {}

    def _row(self, key: tuple[str, str]) -> Any:
        query = "SELECT slice_ids, slices FROM versions WHERE path = ? AND digest = ?"
        return self._db.execute(query, key).fetchone()

    def fetch(self, path: str, digest: str) -> None:
        """So that `get` works once the store is closed. Unpacking can wait until then."""
        self._packed[path, digest] = self._row((path, digest))

    def get(self, path: str, digest: str) -> Version:
        if (version := self._loaded.get((path, digest))) is None:
            version = self._loaded[path, digest] = Version([], {})
            key = path, digest
            if row := self._packed.pop(key) if key in self._packed else self._row(key):
                arcs, slices = expand(row[1])
                version.arcs = [(start, end) for start, end in arcs]
                version.slices = {
                    number: Slice(int(lines, 16), int(taken, 16), kind, int(unsure, 16))
                    for number, (lines, taken, kind, unsure) in zip(
                        unpack_ids(row[0]), slices, strict=True
                    )
                }
        return version

    def slice_ids(self) -> dict[tuple[str, str], "memoryview[int]"]:
        rows = self._db.execute("SELECT path, digest, slice_ids FROM versions")
        return {(path, digest): unpack_ids(ids) for path, digest, ids in rows}

    def save(self) -> None:
        for (path, digest), version in self._loaded.items():
            if version.is_changed:
                version.is_changed = False
                slices = [
                    (f"{lines:x}", f"{arcs:x}", kind, f"{unsure:x}")
                    for lines, arcs, kind, unsure in version.slices.values()
                ]
                self._db.execute(
                    "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?)",
                    (path, digest, pack_ids(version.slices), compress((version.arcs, slices))),
                )

    def forget(self) -> None:
        self._loaded, self._packed = {}, {}
