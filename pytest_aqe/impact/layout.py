"""What the last collection found: which folders hold which files, and which files which tests."""

import json
from functools import cached_property
from typing import NamedTuple

from pytest_aqe.evidence import Evidence, path_of

Position = tuple[list[str], int]
_KEPT_FILTERS = 4


class Listing(NamedTuple):
    members: list[str]
    """For a file, its test ids without the path. For a folder, the paths in it."""
    is_folder: bool
    deselected: dict[str, list[int]]
    """For each set of filters that it was collected under, the members that they left out."""

    @classmethod
    def of(cls, evidence: Evidence) -> "Listing":
        return cls(*json.loads(evidence.detail))

    def tests(self, path: str) -> list[str]:
        return [] if self.is_folder else [path + each for each in self.members]

    def selected(self, path: str, filters: str) -> list[str]:
        left_out = set(self.deselected[filters])
        return [each for place, each in enumerate(self.tests(path)) if place not in left_out]

    def remembering(self, earlier: "Listing") -> "Listing":
        if self.is_folder or self.members != earlier.members:
            return self
        filters = [*(earlier.deselected | self.deselected).items()]
        return self._replace(deselected=dict(filters[-_KEPT_FILTERS:]) | self.deselected)


class Layout:
    def __init__(self, listings: dict[str, Listing]) -> None:
        self.listings = listings
        self._places: dict[str, dict[str, int]] = {}

    @cached_property
    def files(self) -> set[str]:
        return {path for path, listing in self.listings.items() if not listing.is_folder}

    def position(self, nodeid: str) -> Position:
        """Sorts as pytest collects. The empty id, which stands for imports, comes first."""
        if not nodeid:
            return [], 0
        path = path_of(nodeid)
        if path not in self._places:
            tests = self.listings[path].tests(path) if path in self.listings else []
            self._places[path] = {each: place for place, each in enumerate(tests)}
        return path.split("/"), self._places[path].get(nodeid, 1 << 30)
