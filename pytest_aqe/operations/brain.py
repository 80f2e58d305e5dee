"""Searches the ReasoningBank."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pytest_aqe import bits, signatures
from pytest_aqe.bank import patterns, words
from pytest_aqe.bank.feeding import gap_text
from pytest_aqe.coverage.gaps import regions
from pytest_aqe.errors import BadInput, needs_extra
from pytest_aqe.operations.base import Project, Result, Use, at_least
from pytest_aqe.operations.last_run import last_run
from pytest_aqe.phrases import printable, some

Domain = Literal["failures", "flakes", "coverage"]
# The vectors are short, so more are fetched than are wanted, and then compared exactly.
_FETCHED, _UNLIKE = 200, 0.25


@dataclass(frozen=True)
class Memory:
    id: str
    domain: str
    type: str
    text: str
    likeness: float
    tier: str
    quality: float
    uses: int
    data: dict[str, Any]

    def lines(self) -> list[str]:
        data, fix = self.data, self.data.get("fix")
        said = [f"found to be {data['diagnosis']}"] if "diagnosis" in data else []
        said += (
            [f"fixed by a change to {some(fix['symbols'])} ({(fix['commit'] or 'no commit')[:10]})"]
            if fix
            else []
        )
        said += [f"closed by {some(data['tests'])}"] if "tests" in data else []
        about = f"{self.likeness:.2f}  {self.type}, {self.tier}: {data.get('place', self.text)}"
        return [about, *(f"      {each}" for each in said)]


@dataclass(frozen=True)
class OpenGap:
    place: str
    likeness: float


@dataclass(frozen=True)
class Found(Result):
    patterns: list[Memory]
    gaps: list[OpenGap]
    """For a gap, the others that are like it and still open."""

    def text(self) -> str:
        lines = [line for each in self.patterns for line in each.lines()]
        lines += (f"{each.likeness:.2f}  open gap: {each.place}" for each in self.gaps)
        return "\n".join(map(printable, lines)) or "The bank has nothing like it."


def search(
    project: Project,
    text: Annotated[str, "An error message, or any words."] = "",
    *,
    gap: Annotated[str, "FILE:LINE of a coverage gap, to find open and closed ones like it."] = "",
    domain: Annotated[Domain | None, "Only patterns of this domain."] = None,
    embedding: Annotated[
        Literal["words", "minilm"], "minilm is downloaded on first use.", Use.PEOPLE
    ] = "words",
    limit: Annotated[int, "How many to list."] = 10,
) -> Found:
    """Find the failures, flaky fixes and closed gaps most like a text, with what helped."""
    at_least(1, limit=limit)
    if bool(text.strip()) == bool(gap):
        raise BadInput("give either a text or --gap")
    with needs_extra("learn"):
        from pytest_aqe.bank import index

    embed = index.by_minilm() if embedding == "minilm" else index.by_words
    text, others = _gap_and_others(project, gap) if gap else (signatures.headline(text), {})

    def likeness(texts: list[str]) -> list[float]:
        if embedding == "words":
            return [round(words.likeness(words.of(text), words.of(each)), 3) for each in texts]
        return [round(float(each), 3) for each in embed(texts) @ embed([text])[0]]

    with project.store() as db:
        rows = index.Index(db, project.state, embed).search(text, max(_FETCHED, limit))
        found = list(
            patterns.select(db, "row IN (SELECT value FROM json_each(?))", json.dumps(rows))
        )
    found = [
        each for each in found if each.domain == (domain or ("coverage" if gap else each.domain))
    ]
    memories = [
        Memory(e.id, e.domain, e.type, e.text, own, e.tier, round(e.quality, 3), e.uses, e.data)
        for e, own in zip(found, likeness([each.text for each in found]), strict=True)
    ]
    gaps = list(map(OpenGap, others, likeness(list(others.values()))))
    return Found(
        sorted(
            (m for m in memories if m.likeness >= _UNLIKE), key=lambda m: (-m.likeness, -m.quality)
        )[:limit],
        sorted((g for g in gaps if g.likeness >= _UNLIKE), key=lambda g: -g.likeness)[:limit],
    )


def _gap_and_others(project: Project, given: str) -> tuple[str, dict[str, str]]:
    path, _, line = given.rpartition(":")
    own, others = "", {}
    with last_run(project) as run:
        for name, file in run.files.items():
            outline = run.world.outline(name) if file.missing else None
            for each in regions(name, file, outline):
                text = gap_text(name, outline, bits.span(each.first, each.last))
                if (
                    name == project.name(path)
                    and line.isdecimal()
                    and each.first <= int(line) <= each.last
                ):
                    own = text
                else:
                    others[f"{name}:{each.first}"] = text
    if not own:
        raise BadInput(f"{given} is not in a gap: `aqe coverage gaps` lists them")
    return own, others
