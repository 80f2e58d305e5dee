"""Finds the requirements in Markdown and Gherkin."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from pytest_aqe.errors import BadInput, needs_extra

_MOST_TAGS = 100
LINKS = "PYTEST_AQE_LINKS"
ID = r"[A-Z][A-Z0-9]*(?:-[A-Z]+)*-\d+(?:\.\d+)*"


class Requirement(NamedTuple):
    id: str
    text: str
    path: str
    line: int
    last: int
    scenarios: tuple[str, ...] = ()
    """The names of those in its file that show it."""


def markdown(name: str, text: str, pattern: str) -> Iterator[Requirement]:
    """A heading, a paragraph, a list item or a table row that starts with an id."""
    with needs_extra("requirements"):
        from markdown_it import MarkdownIt

    start = re.compile(
        rf"(?:\[[ xX]\]\s)?[\[(]?({pattern})(?![\w-]|\.\d)[\])]?[\s:.\N{{EN DASH}}\N{{EM DASH}}-]*"
    )
    tokens, found, is_open = MarkdownIt("commonmark").enable("table").parse(text), None, ""
    for before, token in pairwise(tokens):
        if token.type == "tr_close" or (token.type == "heading_open" and is_open):
            is_open = ""
        if token.type != "inline" or not token.map:
            continue
        own = "".join(
            each.content or " " * each.type.endswith("break") for each in token.children or ()
        )
        if (named := start.match(own)) and is_open != "td_open":
            yield from filter(None, [found])
            found = Requirement(named[1], own[named.end() :], name, token.map[0] + 1, token.map[1])
            is_open = before.type if before.type in ("heading_open", "td_open") else ""
        elif found and is_open:  # a section's text, or a row's other cells
            found = found._replace(text=f"{found.text} {own}".strip(), last=token.map[1])
    yield from filter(None, [found])


def gherkin(name: str, text: str, pattern: str) -> Iterator[Requirement]:
    """A scenario is one under each id among its tags. With none, its name is its id."""
    with needs_extra("requirements"):
        from gherkin.errors import ParserError
        from gherkin.parser import Parser

    try:
        feature: Any = Parser().parse(re.sub(r"\r\n?", "\n", text)).get("feature")
    except ParserError as error:
        raise BadInput(f"{name} is not Gherkin: {' '.join(str(error).split())[:300]}") from error
    for scenario, tags in _scenarios(feature, []) if feature else ():
        line, steps = scenario["location"]["line"], scenario["steps"]
        rows = (row for each in scenario["examples"] for row in each["tableBody"])
        last = max(each["location"]["line"] for each in (scenario, *steps, *rows))
        said = ". ".join((scenario["name"], *(each["text"] for each in steps)))
        for own in [each for each in tags if re.fullmatch(pattern, each)] or [scenario["name"]]:
            yield Requirement(own, said, name, line, last, (scenario["name"],))


def _scenarios(holder: Any, tags: list[str]) -> Iterator[tuple[Any, list[str]]]:
    tags = tags + [each["name"][1:] for each in holder["tags"]]
    if len(tags) > _MOST_TAGS:
        raise BadInput(f"a scenario may have {_MOST_TAGS} tags, with those above it")
    if "steps" in holder:
        yield holder, tags
    for child in holder.get("children", ()):
        if inner := child.get("scenario") or child.get("rule"):
            yield from _scenarios(inner, tags)
