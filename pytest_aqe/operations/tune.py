"""Fits the model to the project's own history."""

import time
from dataclasses import dataclass
from typing import Annotated

from pytest_aqe.errors import AqeError, BadInput, needs_extra
from pytest_aqe.learning.model import Parameters
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.store import database, runs, tunings

_FEWEST = 20


@dataclass(frozen=True)
class Trial:
    """On the later runs, which the search did not see."""

    runs: int
    apfdc_before: float
    apfdc_after: float
    brier_before: float
    brier_after: float


@dataclass(frozen=True)
class Entry:
    time: str
    note: str
    is_undone: bool


@dataclass(frozen=True)
class Tuned(Result):
    action: str
    """Is "adopted", "kept", "would adopt", "undone" or "too little history"."""
    said: str
    trial: Trial | None
    parameters: dict[str, float]
    """Those now in use."""
    log: list[Entry]

    def text(self) -> str:
        log = (f"  {each.time}  {each.note}{' (undone)' * each.is_undone}" for each in self.log)
        return "\n".join((self.said, *(("", "Changes so far:", *log) if self.log else ())))


def tune(
    project: Project,
    *,
    share: Annotated[float, "The share of each run's time that a budget would leave."] = 1.0,
    dry_run: Annotated[bool, "Only say what it would do."] = False,
    undo: Annotated[bool, "Go back to the parameters before the last change."] = False,
) -> Tuned:
    """Search for parameters that find failures sooner, and adopt them if they win on later runs."""
    if not 0 < share <= 1:
        raise BadInput(f"--share must be above 0 and at most 1, but is {share}")
    with project.store() as db:
        trial = None
        if undo:
            if not tunings.undo(db):
                raise AqeError("there is nothing to undo: the defaults are in use")
            action, said = "undone", "The last change is undone."
        else:
            current = Parameters.from_json(tunings.current(db))
            found, trial = _search(runs.all_results(db), current, share)
            action, said = _judge(trial, dry_run)
            if action == "adopted":
                with database.transaction(db):
                    tunings.add(db, time.time(), found.to_json(), said)
        log = [
            Entry(time.strftime("%Y-%m-%d %H:%M", time.gmtime(created)), note, bool(is_undone))
            for created, note, is_undone in tunings.log(db)
        ]
        return Tuned(action, said, trial, Parameters.from_json(tunings.current(db)).to_json(), log)


def _search(
    rows: list[list[runs.Row]], current: Parameters, share: float
) -> tuple[Parameters, Trial | None]:
    with needs_extra("learn"):
        from pytest_aqe.learning import logistic, tuning

    history = tuning.History(rows, share)
    if len(history.scored) < _FEWEST:
        return current, None
    later = history.later()
    found, seen = tuning.search(history, current, later[0]), history.seen(current, later[0], None)
    scores = (history.score(each, start=later[0]) for each in (current, found))
    errors = (logistic.brier(each.chance(seen[0]), seen[1]) for each in (current, found))
    return found, Trial(len(later), *(round(each, 4) for each in (*scores, *errors)))


def _judge(trial: Trial | None, dry_run: bool) -> tuple[str, str]:
    if trial is None:
        return "too little history", (
            f"Nothing was changed: it takes {_FEWEST} runs with both passes and failures."
            " `aqe history import` can add old ones."
        )
    figures = f"APFDc {trial.apfdc_before} to {trial.apfdc_after} on the last {trial.runs} red runs"
    if trial.apfdc_after <= trial.apfdc_before:
        return "kept", f"Nothing was changed, as the best that was found does not win: {figures}."
    return (
        ("would adopt", f"It would adopt: {figures}.")
        if dry_run
        else ("adopted", f"Adopted: {figures}.")
    )
