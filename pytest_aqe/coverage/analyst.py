"""A process that parses source files while the tests run, so that nobody waits for it.

It reads requests, one JSON value to a line, until an empty line, and then prints one answer.
Being apart also keeps coverage.py and its warnings out of the user's process.
"""

import json
import os
import sys
from base64 import b64encode
from pathlib import Path
from typing import Any

from pytest_aqe import fingerprints
from pytest_aqe.places import Places
from pytest_aqe.source.parse import outline_of


class _Work:
    def __init__(self, request: dict[str, Any]) -> None:
        self._places = Places(Path.cwd(), request["local_packages"])
        self._known_files: dict[str, str] = request["files"]
        self._seen: set[str] = set()
        self.answer: dict[str, Any] = {"outlines": {}, "shapes": {}, "found": [], "error": ""}
        self._analysis = None
        try:
            from pytest_aqe.coverage.analysis import Analysis

            self._analysis = Analysis(self._places, request["roots"])
            self.answer["follows_children"] = self._analysis.follows_children
            self.answer["found"] = self._analysis.discover()
        except Exception as error:  # such as a fault in the user's coverage settings
            self._analysis, self.answer["error"] = None, str(error).partition("\n")[0]

    def read(self, names: dict[str, bool]) -> None:
        """Each name says whether its outline is wanted too."""
        for name, is_outlined in names.items():
            try:
                source = (self._places.root / name).read_bytes()
            except OSError:
                continue
            digest = fingerprints.of_bytes(source)
            if self._analysis and name not in self._seen and self._known_files.get(name) != digest:
                self._seen.add(name)
                shape, home = self._analysis.shape(name), self._analysis.home(name)
                self.answer["shapes"][name] = digest, shape, home
            if is_outlined and digest not in self.answer["outlines"]:
                if outline := outline_of(source):
                    units = b64encode(outline.packed_units).decode()
                    self.answer["outlines"][digest] = outline.summary, units


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(5)  # the tests come first
    work = _Work(json.loads(sys.stdin.readline()))
    work.read(dict.fromkeys(work.answer["found"], False))
    while line := sys.stdin.readline().strip():
        work.read(json.loads(line))
    sys.stdout.write(json.dumps(work.answer))
    sys.stdout.flush()
    os._exit(0)  # freeing the syntax trees would take a while


if __name__ == "__main__":
    main()
