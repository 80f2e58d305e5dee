"""What the models have used."""

from dataclasses import dataclass

from pytest_aqe.generation.engines import ADVISED, PLAIN
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.phrases import printable
from pytest_aqe.store import work

_FEWEST = 5


@dataclass(frozen=True)
class Usage:
    task: str
    provider: str
    model: str
    kind: str
    """Is spent, cached, or uncounted where the provider gave no count."""
    calls: int
    input: int
    output: int
    cost: float | None
    """By the prices in the settings."""


def _money(cost: float | None) -> str:
    return "not measured" if cost is None else f"{cost:.4f}"


@dataclass(frozen=True)
class Tokens(Result):
    usage: list[Usage]
    saved_by_cache: int
    saved_by_patterns: int | None
    """Going by the tokens for a gap with and without them, which is no experiment."""

    def text(self) -> str:
        if not self.usage:
            return "No model has been asked."
        rows = (
            f"{e.calls:>6,}{e.input:>11,}{e.output:>10,}{_money(e.cost):>14}"
            f"  {e.kind:<10}{e.provider} {e.model}: {e.task}"
            for e in self.usage
        )
        patterns = (
            "not measured"
            if self.saved_by_patterns is None
            else f"about {self.saved_by_patterns:,}"
        )
        saved = f"Tokens saved by the cache: {self.saved_by_cache:,}. By patterns: {patterns}."
        return "\n".join(
            map(printable, (" calls      input    output          cost", *rows, saved))
        )


def tokens(project: Project) -> Tokens:
    """Show tokens and cost by task and provider, and what the cache and the patterns saved."""
    with work.connect(project.state) as db:
        rows = [
            Usage(*each)
            for each in db.execute("SELECT * FROM tokens ORDER BY task, provider, kind")
        ]
    gaps = {each.task: each.calls for each in rows if each.kind == "tasks"}
    usage, saved = [each for each in rows if each.kind != "tasks"], None
    if min(gaps.get(PLAIN, 0), gaps.get(ADVISED, 0)) >= _FEWEST:
        plain, advised = (
            sum(e.input + e.output for e in usage if e.task == t) / gaps[t]
            for t in (PLAIN, ADVISED)
        )
        saved = round((plain - advised) * gaps[ADVISED])
    return Tokens(
        usage, sum(each.input + each.output for each in usage if each.kind == "cached"), saved
    )
