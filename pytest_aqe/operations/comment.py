"""Posts the gate's verdict on a pull or merge request."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.forges import comments
from pytest_aqe.forges.github import PullRequest
from pytest_aqe.forges.gitlab import MergeRequest
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result, at_least
from pytest_aqe.reports import saved
from pytest_aqe.texts import with_texts


@dataclass(frozen=True)
class Posted(Result):
    request: int | None
    action: str
    """Is "created", "updated", "unchanged", or "none" where there is no request."""

    def text(self) -> str:
        if self.request is None:
            return "No comment was posted, as this commit is not the head of an open request."
        return f"The comment on request {self.request} was {self.action}."


def comment(
    project: Project,
    *,
    request: Annotated[int | None, "The request's number. Default: that of the CI job."] = None,
    name: Annotated[str, "Each name has a comment of its own. Default: the project's folder."] = "",
    verdict: Annotated[Path | None, "A gate.json from another job."] = None,
    wait: Annotated[float, "The most seconds to wait for a rate limit."] = 120,
) -> Posted:
    """Post the last verdict of `aqe gate` on the pull or merge request, or update that comment.

    It reads the variables of GitHub Actions or GitLab CI, and GITHUB_TOKEN or AQE_GITLAB_TOKEN.
    """
    at_least(0, wait=wait)
    mask = Masker(os.environ).message
    file = project.start / verdict if verdict else project.state / "reports" / saved.VERDICT
    found = with_texts(saved.load_verdict(file), mask)
    thread: PullRequest | MergeRequest
    try:
        if "GITHUB_REPOSITORY" in os.environ:
            thread = PullRequest(os.environ, request, wait)
        elif "CI_API_V4_URL" in os.environ:
            thread = MergeRequest(os.environ, request, wait)
        else:
            raise BadInput(
                "there is nowhere to post: neither GITHUB_REPOSITORY nor CI_API_V4_URL is set"
            )
        if thread.number is None:
            return Posted(None, "none")
        return Posted(thread.number, comments.post(thread, found, name or found.folder))
    except (LookupError, TypeError) as error:
        raise AqeError(f"the comment was not posted, for lack of {error}") from error
