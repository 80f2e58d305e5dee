"""The risk of the change in the working tree."""

from collections.abc import Mapping
from dataclasses import dataclass

from pytest_aqe.git.edits import Change
from pytest_aqe.risk.knowledge import Knowledge
from pytest_aqe.risk.model import with_coverage


@dataclass(frozen=True)
class Risk:
    path: str
    chance: float
    reasons: list[str]


def assess(knowledge: Knowledge, change: Change, patch: Mapping[str, tuple[int, int]]) -> Risk:
    """`patch`: where it is known, how many statements of a file changed and are covered."""
    names = [each.after or each.before for each in change.edits]
    if not names:
        return Risk("", 0.0, [])
    measures = knowledge.past.measure(change)
    chance, reasons = knowledge.model.chance(measures), knowledge.model.reasons(measures)
    lines, covered = (sum(patch[n][side] for n in names if n in patch) for side in (0, 1))
    if covered < lines:
        chance = with_coverage(chance, 1 - covered / lines)
        reasons.append(f"no test runs {lines - covered:,} of its {lines:,} changed statements")
    return Risk("" if names[1:] else names[0], round(chance, 3), reasons)
