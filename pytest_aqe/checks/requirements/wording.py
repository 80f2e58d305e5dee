"""Wording in English that no test could pass or fail, and outlines for what has no test."""

import re
from collections.abc import Iterable, Iterator

from pytest_aqe.checks.requirements.reading import Requirement

_NEEDS_A_NUMBER = "names no figure to measure against"
_VAGUE = {
    r"fast|quick(ly)?|slow(ly)?|prompt(ly)?|timely|efficient(ly)?|scalable|responsive|many|few|several"
    r"|large|minimal|minimi[sz]e|maximi[sz]e|real.time": _NEEDS_A_NUMBER,
    r"user.friendly|easy|easily|intuitive(ly)?|seamless(ly)?|robust|flexible|nice|modern"
    r"|adequate(ly)?|appropriate(ly)?|reasonabl[ey]"
    r"|sufficient(ly)?|proper(ly)?|gracefully": "is a matter of opinion",
    r"(if|where|when) (possible|practical|necessary)|as (needed|required)|ideally|might|try to"
    r"|normally|usually": "lets any behaviour pass",
    r"etc|and so on|not limited to|and/or": "leaves the list of cases open",
    r"TBD|TBC|to be (decided|determined|defined)": "is not decided yet",
}


def faults(text: str) -> Iterator[tuple[str, str]]:
    """The words, and what is wrong with them. What is in quotes is only being named."""
    own = re.sub(r'"[^"]*"', "", text)
    for pattern, reason in _VAGUE.items():
        found = re.search(rf"\b(?:{pattern})\b", own, re.IGNORECASE)
        if found and not (reason == _NEEDS_A_NUMBER and re.search(r"\d", own)):
            yield found[0], reason


def outlines(requirements: Iterable[Requirement]) -> str:
    lines = ["Feature: Requirements that have no test"]
    for each in requirements:
        text = " ".join(each.text.split())
        lines += (
            "",
            f"  @{each.id}",
            f"  Scenario Outline: {text[:200] or each.id}",
            "    Given <a starting state>",
            "    When <something happens>",
            "    Then <what can be seen>",
            "",
            "    Examples: the usual case, a limit, and one that is refused",
            "      | a starting state | something happens | what can be seen |",
        )
    return "\n".join(lines) + "\n" if lines[1:] else ""
