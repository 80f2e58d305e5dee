"""Keeps one comment for each project up to date on a pull or merge request."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from pytest_aqe import fingerprints
from pytest_aqe.reports.markdown import Linker, linker, to_markdown
from pytest_aqe.verdict import Verdict

_FROM_A_FORK = "\n_Reported by this pull request's own code. The job's status is what counts._\n"


class Comment(NamedTuple):
    id: int
    author: object
    body: str


class Thread(Protocol):
    is_second_hand: bool
    """The verdict was made by code that we do not trust."""

    def links(self, verdict: Verdict) -> Linker: ...

    def comments(self) -> Iterator[Comment]: ...

    def myself(self) -> object: ...

    def create(self, body: str) -> None: ...

    def edit(self, comment: int, body: str) -> None: ...


def links_to(blobs: str, verdict: Verdict, range_mark: str) -> Linker:
    is_hash = re.fullmatch("[0-9a-f]{40,64}", verdict.commit or "")
    return linker(f"{blobs}/{verdict.commit}" if is_hash else "", verdict, range_mark)


def post(thread: Thread, verdict: Verdict, name: str) -> str:
    """Returns "created", "updated" or "unchanged"."""
    marker = f"<!-- pytest-aqe {fingerprints.of_text(name)} -->\n"
    body = marker + to_markdown(verdict, thread.links(verdict), "" if name == "." else name)
    body = (body + _FROM_A_FORK * thread.is_second_hand).strip()
    myself = None
    for each in thread.comments():
        # Anyone can copy the marker.
        if each.body.startswith(marker.strip()) and each.author == (
            myself := myself or thread.myself()
        ):
            if each.body == body:
                return "unchanged"
            thread.edit(each.id, body)
            return "updated"
    thread.create(body)
    return "created"
