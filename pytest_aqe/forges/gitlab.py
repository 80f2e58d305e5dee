"""GitLab's API."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.forges.comments import Comment, links_to
from pytest_aqe.reports.markdown import Linker
from pytest_aqe.verdict import Verdict
from pytest_aqe.web.api import Api

TOKEN = "AQE_GITLAB_TOKEN"


def _project(environment: Mapping[str, str]) -> str:
    """A fork's pipeline runs in the fork, but its merge request is in the parent."""
    number = environment.get("CI_MERGE_REQUEST_PROJECT_ID") or environment["CI_PROJECT_ID"]
    return f"/projects/{quote(number, safe='')}"


class MergeRequest:
    is_second_hand = False

    def __init__(self, environment: Mapping[str, str], number: int | None, patience: float) -> None:
        self._environment = environment
        self.number = number or int(environment.get("CI_MERGE_REQUEST_IID") or 0) or None
        if not (token := environment.get(TOKEN, "").strip()) and self.number:
            raise BadInput(f"set {TOKEN} to a token with the api scope: CI_JOB_TOKEN cannot post")
        self._api = Api(environment["CI_API_V4_URL"], {"PRIVATE-TOKEN": token}, patience)
        self._notes = f"{_project(environment)}/merge_requests/{self.number}/notes"

    def links(self, verdict: Verdict) -> Linker:
        return links_to(self._environment.get("CI_PROJECT_URL", "") + "/-/blob", verdict, "-")

    def comments(self) -> Iterator[Comment]:
        for each in self._api.items(self._notes):
            yield Comment(each["id"], each["author"]["id"], each["body"] or "")

    def myself(self) -> object:
        return self._api.call("GET", "/user")["id"]

    def create(self, body: str) -> None:
        self._api.call("POST", self._notes, {"body": body})

    def edit(self, comment: int, body: str) -> None:
        self._api.call("PUT", f"{self._notes}/{comment}", {"body": body})


def download_artifact(
    environment: Mapping[str, str], branch: str, job: str, path: str, target: Path
) -> None:
    """One file of the job, from the branch's last pipeline that passed. Raises AqeError."""
    where = f"{quote(branch, safe='')}/raw/{quote(path)}?job={quote(job, safe='')}"
    url = f"{_project(environment)}/jobs/artifacts/{where}"

    def download(header: str, token: str) -> None:
        api = Api(environment["CI_API_V4_URL"], {header: token}, 60)
        with api.open("GET", url) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)

    try:
        download("JOB-TOKEN", environment.get("CI_JOB_TOKEN", ""))
    except AqeError:  # on the Free tier, a job's token may not do this
        if not (token := environment.get(TOKEN, "").strip()):
            raise
        download("PRIVATE-TOKEN", token)
