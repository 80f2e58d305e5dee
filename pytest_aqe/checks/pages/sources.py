"""Finds where an element of a page is written."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from html.parser import HTMLParser
from pathlib import Path

from pytest_aqe.listing import project_files

_TEMPLATES = (".html", ".htm", ".xhtml", ".jinja", ".jinja2", ".j2", ".mako", ".vue", ".svelte")
_MAX_BYTES = 2_000_000
Tag = tuple[str, frozenset[tuple[str, str]]]


class _Tags(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[Tag, list[int]] = defaultdict(list)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.lines[tag, frozenset((n, v or "") for n, v in attrs)].append(self.getpos()[0])


class Sources:
    def __init__(self, root: Path) -> None:
        self._root, self._tags = root, cache(self._read)

    def _read(self, name: str) -> dict[Tag, list[int]]:
        tags = _Tags()
        if (self._root / name).stat().st_size <= _MAX_BYTES:
            tags.feed((self._root / name).read_text(encoding="utf-8-sig", errors="replace"))
        return tags.lines

    @cached_property
    def _templates(self) -> list[str]:
        return [each for each in project_files(self._root) if each.lower().endswith(_TEMPLATES)]

    def find(
        self, file: str, name: str, attributes: Mapping[str, str], place: int, alike: int
    ) -> tuple[str, int]:
        """The element is at `place` among `alike` in the page. Where unsure, no line is given."""
        tag = name, frozenset(attributes.items())
        files = [file] if file else self._templates if attributes else []
        found = [(each, lines) for each in files if (lines := self._tags(each).get(tag))]
        if len(found) == 1 and len(rows := found[0][1]) in (1, alike):
            return found[0][0], rows[min(place, len(rows) - 1)]
        return file, 0
