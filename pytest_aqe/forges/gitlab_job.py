"""A job of GitLab CI: what it compares with, and which state it starts from."""

import sqlite3
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from pytest_aqe.errors import AqeError
from pytest_aqe.forges import gitlab, history
from pytest_aqe.forges.job import Job
from pytest_aqe.git.repository import Repository
from pytest_aqe.store import baselines, database

REPORTS = "aqe-reports"


def prepare(environment: Mapping[str, str], repository: Repository, label: str) -> Job:
    job, default = Job(), environment["CI_DEFAULT_BRANCH"]
    labels = environment.get("CI_MERGE_REQUEST_LABELS", "").split(",")
    if environment.get("CI_MERGE_REQUEST_IID"):
        job.everything = (
            label in labels or environment.get("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train"
        )
        job.may_comment = bool(environment.get(gitlab.TOKEN))
        if not job.may_comment:
            job.notes.append(f"No note will be posted, as {gitlab.TOKEN} is not set.")
        # In a fork's pipeline, origin is the fork, whose branch of that name may be anything.
        is_fork = environment.get("CI_MERGE_REQUEST_PROJECT_ID") != environment["CI_PROJECT_ID"]
        target = "refs/heads/" + environment["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"]
        base = environment["CI_MERGE_REQUEST_DIFF_BASE_SHA"] if is_fork else target
        job.base = history.reach(repository, base)
    elif environment.get("CI_COMMIT_BRANCH") == default:
        job.everything = True
        if (before := environment.get("CI_COMMIT_BEFORE_SHA", "")).strip("0"):
            with suppress(AqeError):  # it is gone after a forced push
                repository.merge_base(commit := history.reach(repository, before))
                job.base = commit
    else:
        job.base = history.reach(repository, f"refs/heads/{default}")
    return job


def _knows(state: Path, commit: str) -> bool:
    if not (state / database.FILENAME).exists():
        return False
    with suppress(AqeError, sqlite3.Error), closing(database.connect(state)) as db:
        return baselines.has(db, commit)
    return False


def take_trusted_state(
    environment: Mapping[str, str], job: Job, repository: Repository, source_job: str
) -> None:
    """Start from the default branch's state, unless this ref's own has seen the base already.

    It comes from an artifact, since merge requests can write any cache that they can read.
    """
    state, base = Path(job.state), job.base and repository.merge_base(job.base)
    if _knows(state, base):
        return
    database.make_folder(state)
    with tempfile.TemporaryDirectory(dir=state) as scratch:
        file, own = Path(scratch, database.FILENAME), state / database.FILENAME
        try:
            path = own.relative_to(repository.top).as_posix()
            gitlab.download_artifact(
                environment, environment["CI_DEFAULT_BRANCH"], source_job, path, file
            )
        except (AqeError, OSError, ValueError) as error:
            job.notes.append(f"The default branch's state was not fetched: {error}")
            return
        if _knows(file.parent, base) or not own.exists():
            file.replace(own)
