"""Learns from a repository's history, and uses what did best on its latest changes."""

from collections import Counter
from importlib.util import find_spec
from math import prod
from typing import NamedTuple

from pytest_aqe.git import edits
from pytest_aqe.git.repository import Repository
from pytest_aqe.risk.knowledge import Knowledge
from pytest_aqe.risk.model import Model, default
from pytest_aqe.risk.past import DAY, Replay

MOST_CHANGES, _FEWEST, _FEWEST_DEFECTS = 3000, 300, 10
# Nobody has had the time to find the defects of the latest changes.
_RIPE_DAYS, _HALF_LIFE_DAYS = 180, 365


class Trial(NamedTuple):
    """On the latest fifth of the labelled changes, of a model fitted to the rest."""

    changes: int
    defects: int
    auc: float
    auc_of_size: float
    auc_of_default: float
    is_better: bool


def replay(repository: Repository, commit: str) -> Replay:
    changes = edits.history(repository, commit, MOST_CHANGES)
    before = repository.commit(changes[0].commit + "^") if changes else ""
    changes = [each for each in changes if each.edits]
    return Replay(changes, edits.line_counts(repository, before) if before else {})


def labelled(past: Replay) -> int:
    return sum(each.time < past.changes[-1].time - _RIPE_DAYS * DAY for each in past.changes)


def trial(past: Replay) -> Trial | None:
    """None if there is too little to go by."""
    total = labelled(past)
    cut = total * 4 // 5
    early, late = past.labels[:cut], past.labels[cut:total]
    if total < _FEWEST or min(sum(early), sum(late), late.count(False)) < _FEWEST_DEFECTS:
        return None
    from pytest_aqe.learning.logistic import brier
    from pytest_aqe.risk.fitting import auc, fit

    later = past.measures[cut:total]
    own, usual = (
        [*map(each.chance, later)] for each in (fit(past.measures[:cut], early), default())
    )
    scores = [round(auc(each, late), 3) for each in (own, [m["added"] for m in later], usual)]
    is_better = scores[0] > scores[1] and brier(own, late) < brier(usual, late)
    return Trial(total, sum(past.labels[:total]), scores[0], scores[1], scores[2], is_better)


def learn(repository: Repository, commit: str) -> Knowledge:
    if repository.line("rev-parse", "--is-shallow-repository") == "true":
        return Knowledge(about="the default model, as this clone is shallow", commit=commit)
    past, model = replay(repository, commit), None
    if labelled(past) >= _FEWEST and not find_spec("numpy"):
        about = "the default model: learning needs the learn extra"
    elif not (found := trial(past)):
        about = "the default model, as the history has too few changes or fixes"
    else:
        figures = f"AUC {found.auc} on the latest fifth; lines added alone give {found.auc_of_size}"
        about = f"the default model, as one fitted to this history did no better ({figures})"
        if found.is_better or found.auc_of_size > found.auc_of_default:
            from pytest_aqe.risk.fitting import fit

            ripe = past.measures[: found.changes]
            about = f"a model of {found.changes:,} changes here, labelled by later fixes"
            if not found.is_better:
                ripe = [{"added": each["added"]} for each in ripe]
                about = "lines added alone, as no model did better on this history"
            model, about = fit(ripe, past.labels[: found.changes]), f"{about} ({figures})"
    return Knowledge(model, about, commit, past.past, _by_file(past, model or default()))


def _by_file(past: Replay, model: Model) -> dict[str, float]:
    """Each change passes its chance on to its lines that still stand. It fades as they age."""
    per_line = [
        model.chance(measures)
        * 0.5 ** (max(past.changes[-1].time - change.time, 0) / DAY / _HALF_LIFE_DAYS)
        / max(measures["added"], 1)
        for change, measures in zip(past.changes, past.measures, strict=True)
    ]
    return {
        name: round(1 - prod(1 - per_line[w] * n for w, n in Counter(lines).items() if w >= 0), 3)
        for name, lines in past.writers.items()
    }
